"""What `fleet doctor` knows of Cursor: where it is installed, which versions fit, its log, and others' hooks."""

import io
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from fleet.agents.cursor.events import EVENTS
from fleet.formats.install_paths import OsName

MAX_LOG_BYTES = 32 << 20
USER_DATA: dict[OsName, str] = {
    "linux": ".config/Cursor",
    "macos": "Library/Application Support/Cursor",
    "windows": "AppData/Roaming/Cursor",
}
# Under the user's home, or under the system's root where they start with a slash.
APPS: dict[OsName, tuple[str, ...]] = {
    "linux": (
        "/usr/share/cursor/resources",
        "/usr/lib/cursor/resources",
        "/opt/cursor/resources",
        "/opt/Cursor/resources",
    ),
    "macos": ("/Applications/Cursor.app/Contents/Resources", "Applications/Cursor.app/Contents/Resources"),
    "windows": ("AppData/Local/Programs/cursor/resources", "/Program Files/cursor/resources"),
}


def oldest_version(events: Collection[str]) -> tuple[int, int]:
    """The first version that knows all these events. An earlier one discards the whole hooks.json."""
    return (3, 6) if "workspaceOpen" in events else (2, 4)


def hook_logs(os_name: OsName, home: Path) -> list[Path]:
    """The newest first."""
    logs = (home / USER_DATA[os_name]).glob("logs/*/window*/output_*/cursor.hooks*.log")
    return sorted(filter(os.path.isfile, logs), key=os.path.getmtime, reverse=True)


def load_messages(log: Path, level: str) -> Iterator[str]:
    """What the log says each time that Cursor loads this level's hooks, or fails to."""
    # From the start of a line only: the log also quotes payloads, which can hold any text.
    message = re.compile(
        rf"(?:\[[^]]*\] *|\d[\d:.TZ-]* +)*"
        rf"(Loaded \d+ {level} hook|No {level} hooks configuration found|ERROR: Invalid {level} config)",
        re.IGNORECASE,
    )
    # The service reads this as root, and the user could swap it for a pipe or an endless file.
    with open(log, "rb", opener=lambda path, flags: os.open(path, flags | getattr(os, "O_NONBLOCK", 0))) as file:
        lines = io.BytesIO(file.read(MAX_LOG_BYTES) or b"")
    yield from (found[1] for line in lines if (found := message.match(line[:300].decode(errors="replace"))))


def hooks_loaded(message: str) -> int:
    """How many hooks one of `load_messages` reports."""
    return int(message.split()[1]) if message.lower().startswith("loaded") else 0


def interference(event: str, entry: dict[str, Any]) -> str | None:
    """How another's hook on this event can change what our rules decided."""
    if event == "preToolUse":
        return "can block a tool, or rewrite its input after our rules have seen it"
    if event in EVENTS and EVENTS[event].enforces:
        return "blocks the agent whenever it fails" if entry.get("failClosed") else "can block what our rules allow"
    return None
