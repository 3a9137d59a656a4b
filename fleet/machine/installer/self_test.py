"""Running the real hook command as a plain user, before hooks.json names it."""

import subprocess

from msgspec import Struct

from fleet.agents.registry import DEFAULT_AGENT
from fleet.errors import FleetError
from fleet.formats.codec import from_json
from fleet.formats.outcome import Permission
from fleet.formats.release import Release
from fleet.machine.entries import hook_command
from fleet.machine.layout import Layout
from fleet.machine.pause import paused_until
from fleet.machine.platforms.interface import run_hook

RULE = "git-force-push"
# These are only ever data for the hook.
HARMLESS = "git status"
FORCE_PUSH = "git push --force origin main"
FIX = "Run `fleet doctor` on the machine. Every user must be able to run programs in {code}: check your EDR tool."


class _Probe(Struct, frozen=True):
    via: str
    release: str
    record: str


class _Reply(Struct, frozen=True):
    """The hook's reply to a self-test."""

    permission: Permission
    fleet: _Probe


def denies_force_push(layout: Layout, release: Release) -> bool:
    """Whether the self-test can expect a denial. A rule with exempt users may exempt whoever runs the test."""
    policy = release.policy
    rules = [rule for rule in policy.rules if rule.use == RULE and rule.action == "deny"]
    return policy.mode == "enforce" and any(not rule.exempt_users for rule in rules) and not paused_until(layout)


def _failure(layout: Layout, what: str) -> FleetError:
    return FleetError(f"The self-test failed: {what}.", FIX.format(code=layout.code))


def _fire(layout: Layout, release: Release, command: str) -> _Reply:
    event, stdin = DEFAULT_AGENT.self_test_payload(command)
    line = hook_command(layout.os, str(layout.code), event)
    try:
        done = run_hook(layout, line, stdin)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _failure(layout, f"the hook did not run ({error})") from error
    try:
        reply = from_json(done.stdout, _Reply)
    except ValueError:
        reply = None
    if reply is None or done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-300:]
        raise _failure(layout, f"the hook gave no valid reply (exit status {done.returncode}: {said})")
    if reply.fleet.via != "service":
        raise _failure(layout, "the hook could not reach the service")
    if reply.fleet.release != release.id:
        raise _failure(layout, f"the service decides by release {reply.fleet.release}, not {release.id}")
    return reply


def self_test(layout: Layout, release: Release) -> str:
    """Run the hook, and return the id of the probe's record. Raises FleetError."""
    reply = _fire(layout, release, HARMLESS)
    if denies_force_push(layout, release) and _fire(layout, release, FORCE_PUSH).permission != "deny":
        raise _failure(layout, f"a force push was not denied, although {RULE} is enforced")
    return reply.fleet.record
