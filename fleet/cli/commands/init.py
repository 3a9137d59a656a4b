"""`fleet init`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fleet.config.schema import json_schema
from fleet.errors import UsageError
from fleet.resources import TEMPLATES
from fleet.terminal.output import say
from fleet.wording import plain


def run(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write a commented fleet.yaml, an inventory, and the JSON Schema that editors use. Yours are never replaced."""
    if (folder / "fleet.yaml").exists():
        raise UsageError(
            f"{folder / 'fleet.yaml'} exists already.",
            "Edit it, or name another folder. `fleet validate --schema` prints the current JSON Schema.",
        )
    files = {name: (TEMPLATES / "starter" / name).read_bytes() for name in ("fleet.yaml", "inventory.yml")}
    files["fleet.schema.json"] = json.dumps(json_schema(), indent=2).encode() + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        if path.exists():
            say(f"Kept  {plain(path)}")
        else:
            path.write_bytes(content)
            say(f"Wrote {plain(path)}")
    say("\nNext: set logger.uri in fleet.yaml and list your machines in inventory.yml. Then run")
    say("  fleet logger setup\n  fleet deploy\n  fleet verify")
