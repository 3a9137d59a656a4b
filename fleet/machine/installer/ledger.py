"""The installer's own copy of what is installed, in the private folder. It and the public copy mend each other.

The public copy changes when a release is switched in. This one changes only when that release has passed its
self-test, so a repair after an interrupted install returns to the earlier state.
"""

import os
import sys
from pathlib import Path

from fleet.errors import FleetError
from fleet.formats.codec import to_json
from fleet.formats.messages import MachineFacts
from fleet.formats.release import Release
from fleet.machine.files import content_of, write_atomically
from fleet.machine.installed import Installed, installed_in, release_in
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import files_of


def as_json(value: object) -> bytes:
    return to_json(value, sort_keys=True) + b"\n"


def save_private(path: Path, content: bytes) -> None:
    if content_of(path) != content:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, content)


def _trusted(layout: Layout, path: Path) -> bool:
    return os.path.exists(path) and not files_of(layout).why_untrusted(path)


def read_ledger(layout: Layout) -> Installed:
    copies = (layout.private / "installed.json", layout.installed_file)
    return installed_in(*(path for path in copies if _trusted(layout, path))) or Installed()


def write_ledger(layout: Layout, installed: Installed) -> None:
    save_private(layout.private / "installed.json", as_json(installed))


def kept_releases(layout: Layout) -> Path:
    return layout.private / "releases"


def keep_release(layout: Layout, release: Release) -> None:
    save_private(kept_releases(layout) / f"{release.id}.json", as_json(release))


def kept_release(layout: Layout, wanted: str) -> Release:
    for path in (kept_releases(layout) / f"{wanted}.json", layout.release_file):
        if (release := release_in(path)) and release.id == wanted:
            return release
    raise FleetError(f"No sound copy of release {wanted} is left on this machine.", "Deploy or install it again.")


def facts_of(layout: Layout, installed: Installed) -> MachineFacts:
    import socket

    if sys.platform == "win32":
        cpu = os.environ.get("PROCESSOR_ARCHITECTURE", "")
    else:
        cpu = os.uname().machine
    return MachineFacts(
        id=installed.machine,
        public_key=installed.public_key,
        epoch=installed.epoch,
        hostname=socket.gethostname(),
        os=layout.os,
        arch={"amd64": "x86_64", "aarch64": "arm64"}.get(cpu.lower(), cpu.lower()),
        account=installed.account,
        release=installed.release,
        runtime=installed.runtime,
    )
