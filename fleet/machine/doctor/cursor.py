"""What Cursor itself shows: its version, and whether its hook log says that it loaded our file."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from fleet.formats.fault import FaultCode
from fleet.formats.install_paths import OsName
from fleet.formats.messages import Check
from fleet.formats.release import Release
from fleet.machine.doctor.check import fail, note, ok
from fleet.machine.files import content_of
from fleet.machine.layout import Layout

# An event that a build does not know makes it discard the whole file.
OLDEST_CURSOR = (2, 4)
OLDEST_WITH_WORKSPACE_OPEN = (3, 6)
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


def installed_version(layout: Layout, home: Path) -> str:
    system = Path(home.anchor) if layout.scope == "user" else layout.root
    for place in APPS[layout.os]:
        folder = system / place[1:] if place.startswith("/") else home / place
        try:
            return str(json.loads(content_of(folder / "app/package.json") or b"")["version"])
        except (ValueError, KeyError, TypeError):
            continue
    return ""


def version_check(version: str, release: Release) -> Check:
    if not (numbers := re.match(r"(\d{1,9})\.(\d{1,9})", version)):
        return note("cursor", "Cursor's version is not known: it is not in a usual place, and has sent no event yet.")
    needed = OLDEST_WITH_WORKSPACE_OPEN if "workspaceOpen" in release.events else OLDEST_CURSOR
    if (int(numbers[1]), int(numbers[2])) < needed:
        detail = f"Cursor {version} may not know all our events, and then discards hooks.json."
        return fail("cursor", FaultCode.CURSOR_TOO_OLD, detail, fix="Update Cursor to {}.{} or later.".format(*needed))
    return ok("cursor", f"Cursor {version} knows every event that we register.")


def _hook_logs(os_name: OsName, home: Path) -> list[Path]:
    """The newest first."""
    logs = (home / USER_DATA[os_name]).glob("logs/*/window*/output_*/cursor.hooks*.log")
    return sorted(filter(os.path.isfile, logs), key=os.path.getmtime, reverse=True)


def _verdicts(log: Path, level: str) -> Iterator[str]:
    """From the start of a line only: the log also quotes payloads, in which anything can stand."""
    verdict = re.compile(
        rf"(?:\[[^]]*\] *|\d[\d:.TZ-]* +)*"
        rf"(Loaded \d+ {level} hook|No {level} hooks configuration found|ERROR: Invalid {level} config)",
        re.IGNORECASE,
    )
    with log.open(encoding="utf-8", errors="replace") as lines:
        yield from (found[1] for line in lines if (found := verdict.match(line[:300])))


def log_check(layout: Layout, home: Path) -> Check:
    for log in _hook_logs(layout.os, home)[:20]:
        if not (verdicts := list(_verdicts(log, layout.scope))):
            continue
        last = verdicts[-1]
        if layout.hooks_file.exists() and log.stat().st_mtime < layout.hooks_file.stat().st_mtime:
            detail = "Cursor has logged nothing since hooks.json last changed."
            return note("cursor log", detail, FaultCode.HOOKS_NOT_LOADED.local_fix)
        if last.lower().startswith("loaded") and int(last.split()[1]):
            return ok("cursor log", f"Cursor loaded {last.split()[1]} {layout.scope} hook(s).")
        return fail("cursor log", FaultCode.HOOKS_NOT_LOADED, f'Cursor did not load our hooks: "{last}" in {log}.')
    detail = f"No hook log under {home / USER_DATA[layout.os]} says whether Cursor loaded the file."
    return note("cursor log", detail, "Start Cursor as this user, then run `fleet doctor` again.")
