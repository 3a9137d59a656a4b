"""The files that a new project starts with."""

import json
from pathlib import Path

from fleet.config.schema import json_schema
from fleet.errors import UsageError
from fleet.resources import TEMPLATES


def write_starter_files(folder: Path) -> dict[Path, bool]:
    """Write fleet.yaml, an inventory and the JSON Schema. Returns whether each was written: none is ever replaced."""
    if (folder / "fleet.yaml").exists():
        raise UsageError(
            f"{folder / 'fleet.yaml'} exists already.",
            "Edit it, or name another folder. `fleet validate --schema` prints the current JSON Schema.",
        )
    files = {name: (TEMPLATES / "starter" / name).read_bytes() for name in ("fleet.yaml", "inventory.yml")}
    files["fleet.schema.json"] = json.dumps(json_schema(), indent=2).encode() + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in files if not (folder / name).exists()]
    for name in missing:
        (folder / name).write_bytes(files[name])
    return {folder / name: name in missing for name in files}
