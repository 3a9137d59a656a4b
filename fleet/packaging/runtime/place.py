"""Puts a runtime on this machine, as the playbook and the MDM packages do on others."""

import secrets
import shutil
from pathlib import Path

from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.packaging.runtime.archives import files_in, mode_of
from fleet.packaging.runtime.build import Runtime


def place_runtime(runtime: Runtime, layout: Layout, folder_name: str = "") -> Path:
    """Copy the runtime into the install. No links: what root runs must not share its bytes with somebody's cache."""
    destination = layout.runtimes / (folder_name or runtime.id)
    if destination.is_dir():
        return destination
    # Not tempfile's folder: on Windows the files would inherit its owner-only rights.
    staging = layout.runtimes / f".place-{secrets.token_hex(4)}"
    try:
        for name in files_in(runtime.tree):
            _make_readable_folder((staging / name).parent)
            shutil.copyfile(runtime.tree / name, staging / name)
            (staging / name).chmod(mode_of(name))
        staging.rename(destination)
    except OSError as error:
        # Another install may have got there first.
        if not destination.is_dir():
            raise FleetError(
                f"Could not put the runtime in {layout.runtimes}: {error.strerror}.",
                "Check that the disk has room and that you may write there.",
            ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return destination


def _make_readable_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_readable_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
