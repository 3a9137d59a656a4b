"""Cursor's four levels of hooks, in its order, and the hooks of a user or a project that clash with ours."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypedDict

from fleet.agents.adapter import Entries
from fleet.agents.cursor.diagnosis import interference
from fleet.agents.cursor.hooksfile import faults, other_entries, our_entries
from fleet.formats.install_paths import LOCAL_HOOKS_FILE
from fleet.formats.messages import Check
from fleet.machine.cursor_log import check_unknown_events
from fleet.machine.doctor.check import note
from fleet.machine.files import content_of
from fleet.machine.layout import Layout
from fleet.policy.redaction.redact import redact

CLASH = "clash"


class Level(TypedDict):
    level: Literal["enterprise", "team", "project", "user"]
    path: str
    # unknown: team hooks live in Cursor's dashboard, or Cursor has not yet tried an event that we do not know.
    state: Literal["valid", "invalid", "absent", "unknown"]
    ours: int
    others: int


def _project_file(folder: Path, home: Path) -> Path:
    """The hooks.json of the repository that `folder` is in."""
    for parent in (folder, *folder.parents):
        if parent != home and (os.path.exists(parent / LOCAL_HOOKS_FILE) or os.path.exists(parent / ".git")):
            return parent / LOCAL_HOOKS_FILE
    return folder / LOCAL_HOOKS_FILE


def _level(name: Literal["enterprise", "project", "user"], path: Path | None) -> Level:
    if path is None or (content := content_of(path)) is None:
        return Level(level=name, path=str(path or ""), state="absent", ours=0, others=0)
    ours, others = (sum(map(len, select(content).values())) for select in (our_entries, other_entries))
    return Level(level=name, path=str(path), state="invalid" if faults(content) else "valid", ours=ours, others=others)


def find_levels(enterprise_file: Path, home: Path, folder: Path) -> list[Level]:
    project, user = _project_file(folder, home), home / LOCAL_HOOKS_FILE
    return [
        _level("enterprise", enterprise_file),
        Level(level="team", path="Cursor's dashboard", state="unknown", ours=0, others=0),
        _level("project", None if project == user else project),
        _level("user", user),
    ]


def apply_cursors_verdict(levels: list[Level], layout: Layout) -> None:
    """Where an unknown event is the only fault of an install's file, go by Cursor's log, as its check does."""
    unknown = check_unknown_events(layout)
    if unknown is None or unknown.state == "rejected":
        return
    for level in levels:
        if level["path"] == str(layout.hooks_file) and not faults(
            content_of(layout.hooks_file) or b"", allow_unknown_events=True
        ):
            level["state"] = "valid" if unknown.state == "loaded" else "unknown"


def _missing_file(command: str) -> str | None:
    """The command's program or script, if it is an absolute path that does not exist."""
    try:
        words = shlex.split(command, posix=os.name != "nt")
    except ValueError:
        return None
    return next((word for word in words[:2] if os.path.isabs(word) and not os.path.exists(word)), None)


def _clash(event: str, entry: dict[str, Any], enterprise: Entries) -> str | None:
    command = entry.get("command")
    if command and any(command == other.get("command") for other in enterprise.get(event, [])):
        return "is in the enterprise file too, so it runs twice"
    if isinstance(command, str) and (missing := _missing_file(command)):
        return f"names {missing}, which is missing, and so may block the agent"
    return interference(event, entry)


def clash_checks(levels: list[Level]) -> Iterator[Check]:
    """A note for each of the user's and the project's hooks that may get in the way.

    None is a failure: a lower level cannot lift a deny, and people may have hooks of their own.
    """
    enterprise = other_entries(content_of(Path(levels[0]["path"])) or b"")
    for level in levels[2:]:
        content = content_of(Path(level["path"])) or b""
        if level["state"] == "invalid":
            fix = f"Correct {level['path']}."
            yield note(CLASH, redact(f"Cursor discards the {level['level']} hooks. {faults(content)[0]}"), fix)
            continue
        for event, entries in other_entries(content).items():
            for entry in entries:
                if clash := _clash(event, entry, enterprise):
                    name = redact(str(entry.get("command") or entry.get("prompt")))[:200]
                    detail = f"The {level['level']} hook `{name}` on {event} {clash}."
                    yield note(CLASH, detail, f"If that is not wanted, remove it from {level['path']}.")
