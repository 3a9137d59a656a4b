"""What Cursor's own log says of our hooks.json. Only it can tell whether Cursor knows an event that we do not."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from fleet.agents.cursor.diagnosis import hook_logs, hooks_loaded, load_messages
from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.hooksfile import unknown_events
from fleet.machine.files import content_of
from fleet.machine.layout import Layout
from fleet.spelling import suggestion

LOGS_READ = 20


class Load(NamedTuple):
    """Cursor's last attempt to load the file."""

    log: Path
    message: str
    # hooks.json has changed since.
    is_stale: bool


class UnknownEvents(NamedTuple):
    state: Literal["loaded", "rejected", "untried"]
    detail: str
    fix: str


def last_load(layout: Layout, homes: Iterable[Path]) -> Load | None:
    logs = []
    for home in homes:
        with suppress(OSError):
            logs += [(log.stat().st_mtime, log) for log in hook_logs(layout.os, home)]
    for written, log in sorted(logs, reverse=True)[:LOGS_READ]:
        with suppress(OSError):
            if messages := list(load_messages(log, layout.scope)):
                is_stale = layout.hooks_file.exists() and written < layout.hooks_file.stat().st_mtime
                return Load(log, messages[-1], is_stale)
    return None


def _homes(layout: Layout) -> list[Path]:
    if layout.scope == "user":
        return [layout.root]
    return [Path.home(), *layout.root.glob("home/*" if layout.os == "linux" else "Users/*")]


def check_unknown_events(layout: Layout) -> UnknownEvents | None:
    """How Cursor takes the events in hooks.json that we do not know. None if there are none."""
    if not (events := unknown_events(content_of(layout.hooks_file) or b"")):
        return None
    names = ", ".join(json.dumps(event[:60]) for event in events[:5])
    found = f"{layout.hooks_file} has an event that fleet does not know: {names}.{suggestion(events[0], EVENTS)}"
    fix = "Correct or remove that event in the file, or update Cursor if it is a new one. Then restart Cursor."
    load = last_load(layout, _homes(layout))
    if load and not load.is_stale and hooks_loaded(load.message):
        return UnknownEvents("loaded", f"{found} Cursor loads the file.", "")
    if load and not load.is_stale and "invalid" in load.message.lower():
        return UnknownEvents("rejected", f"{found} Cursor's log says that it discards the file, so no hook runs.", fix)
    return UnknownEvents("untried", f"{found} A Cursor that does not know it either runs no hook.", fix)
