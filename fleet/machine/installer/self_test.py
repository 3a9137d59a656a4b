"""Running the real hook command as a plain user, before hooks.json names it."""

import json
import subprocess
from typing import Any

from fleet.errors import FleetError
from fleet.formats.release import Release
from fleet.machine.entries import hook_command
from fleet.machine.layout import Layout
from fleet.machine.pause import paused_until
from fleet.machine.platforms.interface import platform_of

EVENT = "beforeShellExecution"
RULE = "git-force-push"
# These are only ever data for the hook.
HARMLESS = "git status"
FORCE_PUSH = "git push --force origin main"
FIX = "Run `fleet doctor` on the machine. Every user must be able to run programs in {code}: check your EDR tool."


def denies_force_push(layout: Layout, release: Release) -> bool:
    """A rule with exempt users may exempt whoever runs the test, and then proves nothing."""
    policy = release["policy"]
    rules = [rule for rule in policy["rules"] if rule.get("use") == RULE and rule["action"] == "deny"]
    return (
        policy["mode"] == "enforce" and any(not rule.get("exempt_users") for rule in rules) and not paused_until(layout)
    )


def _failure(layout: Layout, what: str) -> FleetError:
    return FleetError(f"The self-test failed: {what}.", FIX.format(code=layout.code))


def _fire(layout: Layout, release: Release, command: str) -> dict[str, Any]:
    payload = {"hook_event_name": EVENT, "command": command, "cwd": "", "workspace_roots": [], "fleet_self_test": True}
    line = hook_command(layout.os, str(layout.code), EVENT)
    try:
        done = platform_of(layout).run_hook(layout, line, json.dumps(payload).encode())
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _failure(layout, f"the hook did not run ({error})") from error
    try:
        reply: dict[str, Any] = json.loads(done.stdout)
        valid = done.returncode == 0 and reply["permission"] in ("allow", "ask", "deny")
        via, used = reply["fleet"]["via"], reply["fleet"]["release"]
    except (ValueError, KeyError, TypeError):
        valid = False
    if not valid:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-300:]
        raise _failure(layout, f"the hook gave no valid reply (exit status {done.returncode}: {said})")
    if via != "service":
        raise _failure(layout, "the hook could not reach the service")
    if used != release["id"]:
        raise _failure(layout, f"the service decides by release {used}, not {release['id']}")
    return reply


def self_test(layout: Layout, release: Release) -> str:
    """The id of the probe's record. Raises FleetError."""
    reply = _fire(layout, release, HARMLESS)
    if denies_force_push(layout, release) and _fire(layout, release, FORCE_PUSH)["permission"] != "deny":
        raise _failure(layout, f"a force push was not denied, although {RULE} is enforced")
    return str(reply["fleet"]["record"])
