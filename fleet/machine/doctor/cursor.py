"""What Cursor itself shows: its version, and whether its hook log says that it loaded our file."""

import json
import re
from pathlib import Path

from fleet.agents.cursor.diagnosis import APPS, USER_DATA, hooks_loaded, oldest_version
from fleet.formats.fault import FaultCode
from fleet.formats.messages import Check
from fleet.formats.release import Release
from fleet.machine.cursor_log import last_load
from fleet.machine.doctor.check import fail, note, ok
from fleet.machine.files import content_of
from fleet.machine.layout import Layout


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
    needed = oldest_version(release.events)
    if (int(numbers[1]), int(numbers[2])) < needed:
        detail = f"Cursor {version} may not know all our events, and then discards hooks.json."
        return fail("cursor", FaultCode.CURSOR_TOO_OLD, detail, fix="Update Cursor to {}.{} or later.".format(*needed))
    return ok("cursor", f"Cursor {version} knows every event that we register.")


def log_check(layout: Layout, home: Path) -> Check:
    if load := last_load(layout, [home]):
        if load.is_stale:
            detail = "Cursor has logged nothing since hooks.json last changed."
            return note("cursor log", detail, FaultCode.HOOKS_NOT_LOADED.local_fix)
        if count := hooks_loaded(load.message):
            return ok("cursor log", f"Cursor loaded {count} {layout.scope} hook(s).")
        detail = f'Cursor did not load our hooks: "{load.message}" in {load.log}.'
        return fail("cursor log", FaultCode.HOOKS_NOT_LOADED, detail)
    detail = f"No hook log under {home / USER_DATA[layout.os]} says whether Cursor loaded the file."
    return note("cursor log", detail, "Start Cursor as this user, then run `fleet doctor` again.")
