"""What is installed on this machine, as every user may read it."""

import json
from pathlib import Path
from typing import Any, TypedDict, cast

from fleet.errors import FleetError
from fleet.formats.release import RELEASE_FORMAT, Release, release_id
from fleet.machine.files import content_of
from fleet.machine.layout import Layout

INSTALLED_FORMAT = 1
REPAIR = "Run `fleet doctor --fix` as an administrator, or deploy to this machine again."


class Version(TypedDict):
    release: str
    runtime: str
    # The policy groups that the release was compiled for.
    groups: list[str]


class Installed(Version):
    """`release` and `runtime` are "" until a first install has passed its self-test, and once an uninstall began."""

    format: int
    machine: str
    public_key: str
    epoch: str
    label: str
    # The user name of the logger account, and a hash of the logger address that it was stored for.
    account: str
    account_for: str
    # When the newest release that this machine was given had been chosen, in seconds since 1970. Every deploy
    # moves it on, so the public copy has it only as of the last real change.
    issued: int
    previous: Version | None


def read_versioned(path: Path, newest: int) -> dict[str, Any] | None:
    """A JSON file of ours, or None if it is missing or damaged. One from a newer fleet is refused."""
    try:
        saved = json.loads(content_of(path) or b"")
    except (ValueError, RecursionError):
        return None
    if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
        return None
    if saved["format"] > newest:
        raise FleetError(
            f"{path} has format {saved['format']}, and this fleet knows formats up to {newest}.",
            "Use the newer fleet that wrote it.",
        )
    return saved


def installed_in(path: Path) -> Installed | None:
    saved = read_versioned(path, INSTALLED_FORMAT)
    return cast(Installed, saved) if saved and saved.keys() >= Installed.__required_keys__ else None


def release_in(path: Path) -> Release | None:
    """None also where the content does not match its id."""
    saved = read_versioned(path, RELEASE_FORMAT)
    return cast(Release, saved) if saved and saved.get("id") == release_id(saved) else None


def read_installed(layout: Layout) -> Installed:
    if installed := installed_in(layout.installed_file):
        return installed
    raise FleetError(f"{layout.installed_file} is missing or damaged.", REPAIR)


def read_release(layout: Layout) -> Release:
    if release := release_in(layout.release_file):
        return release
    raise FleetError(f"{layout.release_file} is missing or was changed.", REPAIR)
