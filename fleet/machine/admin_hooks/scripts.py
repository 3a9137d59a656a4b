"""A script that the admin shipped. It gets a clean payload, and Cursor gets only a reply that it can read."""

import json
import sys
from pathlib import Path

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.payload import Payload
from fleet.agents.cursor.replies import BLOCKING_STATUS, reply_for
from fleet.errors import FleetError
from fleet.formats.release import AdminHook
from fleet.machine.admin_hooks.process import powershell, run_program, time_allowed


def run_script(script: Path, hook: AdminHook, payload: Payload) -> dict[str, object]:
    # Python exits 2 for a missing file, which would read as a block.
    if not script.is_file():
        raise FleetError(f"{script} is missing.", "Run `fleet doctor --fix`.")
    workspace = next((root for root in payload.workspace_roots if Path(root).is_dir()), None)
    stdin = json.dumps(payload.fields).encode()
    done = run_program(_interpreter(script), time_allowed(hook), folder=workspace, variables={}, stdin=stdin)
    if done.status == BLOCKING_STATUS:
        # Said in the reply, since PowerShell loses a hook's exit status.
        return reply_for(payload.event, "deny", done.output.strip()[-1000:] or "Blocked by your administrator's hook.")
    if done.status != 0:
        raise FleetError("It ran out of time." if done.status is None else f"It exited with status {done.status}.")
    return _checked_reply(payload.event, done.output) if done.output.strip() else reply_for(payload.event)


def _interpreter(script: Path) -> list[str]:
    if script.suffix == ".py":
        return [sys.executable, "-I", "-X", "utf8", str(script)]
    if script.suffix == ".ps1":
        return [*powershell(), "-File", str(script)]
    if sys.platform == "win32":
        return [str(script)]
    first_line = script.read_bytes().partition(b"\n")[0].decode(errors="replace")
    return [*(first_line[2:].split() if first_line.startswith("#!") else ["/bin/sh"]), str(script)]


def _checked_reply(event: str, output: str) -> dict[str, object]:
    """A script's output as a valid reply. Cursor blocks on a stray line, a null message or a misplaced `ask`."""
    for candidate in (output, output.strip().rpartition("\n")[2]):
        try:
            printed = json.loads(candidate)
        except ValueError:
            continue
        if not isinstance(printed, dict):
            break
        reply = reply_for(event) | {key: value for key, value in printed.items() if value is not None}
        if reply.get("permission", "allow") not in ("allow", *EVENTS[event].enforces):
            raise FleetError(f"Cursor does not act on the permission {json.dumps(reply['permission'])} there.")
        return reply
    raise FleetError("What it printed is not a JSON object.")
