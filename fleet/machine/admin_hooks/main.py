"""`launch.py run <event> <name>`. Like our own hook, it prints one valid reply and exits 0."""

import json
import sys
from pathlib import Path

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.payload import parse_payload
from fleet.agents.cursor.replies import reply_for
from fleet.formats.release import AdminHook
from fleet.machine.admin_hooks.ready_made import check_work, format_file
from fleet.machine.admin_hooks.scripts import run_script
from fleet.machine.hook.hook_call import read_stdin
from fleet.machine.installed import read_release
from fleet.machine.layout import Layout, load_layout
from fleet.machine.pause import paused_until


def main(code: Path, arguments: list[str]) -> None:
    event, name = [*arguments, "", ""][:2]
    reply, hook = reply_for(event), None
    try:
        layout = load_layout(code)
        release = read_release(layout)
        # A running Cursor may still hold the entry of a hook that the release no longer has.
        hook = next((h for h in release.hooks if (h.event, h.name) == (event, name)), None) if release else None
        if release and hook and not (EVENTS[event].gate and paused_until(layout)):
            reply = _run(layout, release.id, hook)
    except Exception as error:
        message = f"The hook {name} on {event} failed: {error}"
        sys.stderr.write(message + "\n")
        if hook and hook.entry.fail_closed:
            reply = reply_for(event, "deny", message)
    sys.stdout.write(json.dumps(reply) + "\n")


def _run(layout: Layout, release_id: str, hook: AdminHook) -> dict[str, object]:
    if hook.kind == "session":
        given = {"env": hook.options.env, "additional_context": hook.options.context}
        return {key: value for key, value in given.items() if value is not None}
    stdin, oddity = read_stdin()
    if sys.platform == "win32":
        from fleet.machine.hook.fallback import recovered

        stdin = recovered(stdin)
    payload = parse_payload(hook.event, stdin, cut=oddity == "cut")
    what = hook.options.run[layout.os]
    if hook.kind == "script":
        return run_script(layout.scripts(release_id) / what, hook, payload)
    return (format_file if hook.kind == "format" else check_work)(what, hook, payload)
