"""The last resort for a hook that cannot be repaired and blocks every action: taking our entries out of hooks.json.

The supervisor does this in its own process, since the rest of the runtime may be gone.
"""

import json
import os
from contextlib import nullcontext

from fleet.agents.cursor.hooksfile import our_entries, with_entries
from fleet.errors import FleetError
from fleet.machine.files import content_of, write_atomically
from fleet.machine.installer.lock import installer_lock
from fleet.machine.layout import Layout
from fleet.machine.pause import paused_until
from fleet.machine.platforms.interface import files_of
from fleet.machine.probe import Probe, fire

# In the private folder: the entries that were taken out.
WITHDRAWN = "hooks.withdrawn.json"
# True with a pause and without: verify shows the last check-in, which may be older than the pause's start or end.
BLOCKED = "`fail_closed` blocks every action, except during a `fleet pause`."


def _blocks(layout: Layout, probe: Probe | None, *, fail_closed: bool) -> bool:
    """Whether the hook is gone, or fails in a way that Cursor takes for a denial."""
    if not all(map(os.path.isfile, (layout.current / "hook.py", layout.python))):
        return True
    if probe is None:
        return False
    try:
        done = fire(layout, probe)
    except FleetError:
        return fail_closed
    if done.returncode or not done.stdout.strip():
        return fail_closed or done.returncode == 2
    try:
        json.loads(done.stdout)
    except ValueError:
        return True
    return False


def withdraw_if_blocking(layout: Layout, probe: Probe | None) -> str:
    """Take our entries out if the hook blocks everything. Returns what to tell the admin, or "".

    With `fail_closed` they are out only during a pause. Otherwise the first repair that passes its self-test puts
    them back. Raises InstallerBusy, OSError, or ValueError for a hooks.json that cannot be read.
    """
    path, saved = layout.hooks_file, layout.private / WITHDRAWN
    with installer_lock(layout, wait_s=0) if layout.code.is_dir() else nullcontext():
        if (content := content_of(path)) is None or files_of(layout).why_untrusted(path):
            return ""
        present = our_entries(content)
        entries = present or json.loads(content_of(saved) or b"{}")
        fail_closed = any(
            entry.get("failClosed") and "hook.py" in str(entry.get("command"))
            for listed in entries.values()
            for entry in listed
        )
        if not entries or (present and not _blocks(layout, probe, fail_closed=fail_closed)):
            return ""
        if fail_closed and not paused_until(layout):
            if not present:
                files_of(layout).publish(path, with_entries(content, entries))
            return f"{BLOCKED} During one, nothing is guarded or recorded."
        if present:
            write_atomically(saved, json.dumps(present).encode())
            files_of(layout).publish(path, with_entries(content, {}))
        outcome = f"Our entries were taken out of {path} so that work can go on. Nothing is guarded or recorded."
        return f"{outcome} {BLOCKED}" if fail_closed else outcome
