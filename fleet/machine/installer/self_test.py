"""Running the real hook command as a plain user, before hooks.json names it."""

import os
import shlex
from pathlib import Path

from fleet.agents.registry import DEFAULT_AGENT
from fleet.errors import FleetError
from fleet.formats.release import Release
from fleet.machine.entries import hook_command
from fleet.machine.layout import Layout
from fleet.machine.pause import paused_until
from fleet.machine.probe import RULE, Probe, run_probe
from fleet.machine.wire import as_routine_test

# These are only ever data for the hook.
HARMLESS = "git status"
FORCE_PUSH = "git push --force origin main"
TIMEOUT_S = 60
# The service has a minute to find a fault, try a repair and report it.
ROUTINE_TIMEOUT_S = 10


class FolderClosed(FleetError):
    """Users cannot enter a folder above ours. It is not ours to change."""


def denies_force_push(layout: Layout, release: Release) -> bool:
    """Whether the self-test can expect a denial. A rule with exempt users may exempt whoever runs the test."""
    policy = release.policy
    rules = [rule for rule in policy.rules if rule.use == RULE and rule.action == "deny"]
    return policy.mode == "enforce" and any(not rule.exempt_users for rule in rules) and not paused_until(layout)


def require_open_folders(layout: Layout) -> None:
    """Raise FolderClosed unless every user can get to hooks.json, our code and the inbox."""
    if layout.os == "windows" or layout.scope == "user":  # On Windows, users may pass through any folder.
        return
    places, root = (layout.hooks_file.parent, layout.code, layout.state), layout.root.resolve()
    above = {parent.resolve() for place in places for path in (place, place.resolve()) for parent in path.parents}
    # What is above a sandbox is no part of that machine.
    inside = (folder for folder in above if root == Path("/") or root in folder.parents)
    if closed := sorted(str(path) for path in inside if os.path.isdir(path) and not path.stat().st_mode & 0o001):
        raise FolderClosed(
            f"Users cannot enter {' or '.join(closed)}, so their actions are not guarded or not recorded.",
            f"Run `chmod o+x {shlex.join(closed)}` on the machine, as root.",
        )


def _probe(layout: Layout, release: Release, command: str, *, recorded: bool) -> Probe:
    event, stdin = DEFAULT_AGENT.self_test_payload(command)
    return Probe(
        command=hook_command(layout.os, str(layout.code), event),
        stdin=(stdin if recorded else as_routine_test(stdin)).decode(),
        timeout_s=TIMEOUT_S if recorded else ROUTINE_TIMEOUT_S,
        release=release.id,
        must_deny=command == FORCE_PUSH,
    )


def routine_probe(layout: Layout, release: Release, *, reads_hooks_file: bool) -> Probe:
    """The service's regular test: one launch, which leaves no record."""
    probe = _probe(layout, release, FORCE_PUSH if denies_force_push(layout, release) else HARMLESS, recorded=False)
    if reads_hooks_file and layout.os != "windows":
        path = shlex.quote(str(layout.hooks_file))
        probe["command"] = f"test -r {path} || {{ echo a user cannot read {path}; exit 1; }}; exec {probe['command']}"
    return probe


def self_test(layout: Layout, release: Release, *, recorded: bool = True) -> str:
    """Run the hook, and return the id of the probe's record. Raises FleetError."""
    require_open_folders(layout)
    record = run_probe(layout, _probe(layout, release, HARMLESS, recorded=recorded))
    if denies_force_push(layout, release):
        run_probe(layout, _probe(layout, release, FORCE_PUSH, recorded=recorded))
    return record if recorded else ""
