"""Trying the admin's hooks as the agent would start them, so that one that blocks everything stops at the canary."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from fleet.agents.cursor.commands import powershell_quote
from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.replies import BLOCKING_STATUS
from fleet.agents.cursor.trials import Trial, hook_variables, stops_action, trial_for
from fleet.errors import FleetError
from fleet.formats.release import AdminHook, Release
from fleet.machine.admin_hooks.process import CURSOR_TIMEOUT_S
from fleet.machine.entries import hook_entries
from fleet.machine.installer.step import Run
from fleet.machine.layout import Layout
from fleet.machine.pause import paused_until
from fleet.machine.platforms.interface import has_plain_user, run_hook

# A developer has a home to write to, and more on PATH than the account that we try hooks as.
_AS_A_DEVELOPER = (
    'fleet_home=$(mktemp -d) && trap \'rm -rf "$fleet_home"\' EXIT; export HOME="$fleet_home"'
    ' PATH="/usr/local/bin:/opt/homebrew/bin:$PATH:/usr/sbin:/sbin" USER="$(id -un)" LOGNAME="$(id -un)"\n'
)
_REPAIR_FIX = "Correct the hook. If it works only in a developer's own account, give it `self_test: false`."


def try_hooks(run: Run, release: Release) -> None:
    """Raises FleetError for a hook that would block an everyday action."""
    layout = run.layout
    hooks = [
        (hook, entry["command"])
        for hook in release.hooks
        if hook.kind in ("script", "command") and EVENTS[hook.event].gate and not hook.skip_self_test
        for entry in hook_entries(layout.os, str(layout.code), replace(release, events=[], hooks=[hook])).get(
            hook.event, ()
        )
    ]
    if not hooks:
        return
    if not has_plain_user(layout):
        run.notice("Your own hooks were not tried: here they would have run with an administrator's rights.")
        return
    if paused_until(layout):
        run.notice("Your own hooks were not tried: fleet is paused on this machine.")
        return
    with _scratch_file() as file:
        _try_our_entries(layout, release, file)
        variables = hook_variables(release, file.parent)
        for hook, command in hooks:
            if trial := trial_for(hook.event, hook.entry.matcher, file):
                _try_hook(run, hook, in_agents_environment(layout, command, variables), trial)
            else:
                run.notice(f"The hook {hook.name} on {hook.event} was not tried: its matcher takes no harmless action.")


def in_agents_environment(layout: Layout, command: str, variables: Mapping[str, str]) -> str:
    """`command` with these variables, in the folder of hooks.json, where the agent starts a hook."""
    folder = str(layout.hooks_file.parent)
    if layout.os == "windows":
        steps = [
            f"Set-Item -LiteralPath {powershell_quote('Env:' + name)} -Value {powershell_quote(value)}"
            for name, value in variables.items()
        ]
        steps.append(f"Set-Location -LiteralPath {powershell_quote(folder)} -ErrorAction Ignore")
        return f"& {{ {'; '.join(steps)}; $input | {command} }}"
    words = ["env", *(f"{name}={value}" for name, value in variables.items()), "/bin/sh", "-c", command]
    # Before a first install the folder may not be there.
    return f"{_AS_A_DEVELOPER}cd {shlex.quote(folder)} 2>/dev/null; {shlex.join(words)}"


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    """A file in a workspace of its own, which every user can read. Root's own temp folder may be closed to them."""
    folder = Path(tempfile.gettempdir() if os.name == "nt" else "/tmp", f"fleet-self-test-{os.urandom(8).hex()}")
    folder.mkdir(0o755)
    try:
        file = folder / "README.md"
        file.write_text("An example.\n")
        file.chmod(0o644)
        folder.chmod(0o755)
        yield file
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _try_our_entries(layout: Layout, release: Release, file: Path) -> None:
    """Each must answer. What the rules decide was tried before the release was sent."""
    for event, (entry,) in hook_entries(layout.os, str(layout.code), replace(release, hooks=[])).items():
        if EVENTS[event].enforces and (trial := trial_for(event, entry.get("matcher"), file)):
            try:
                stops_action(event, run_hook(layout, entry["command"], trial.stdin).stdout)
            except (OSError, ValueError, subprocess.TimeoutExpired) as error:
                cause = f"The self-test failed: fleet's hook on {event} gave no valid reply ({error})."
                raise FleetError(cause, "Run `fleet doctor` on the machine.") from error


def _try_hook(run: Run, hook: AdminHook, command: str, trial: Trial) -> None:
    try:
        done = _run_to_success(run.layout, hook, command, trial)
    except _HookFailed as failure:
        if hook.entry.fail_closed:
            raise _refusal(hook, f"fails, and with `fail_closed` that blocks {trial.action}: {failure}") from None
        run.notice(f"Your hook {hook.name} on {hook.event} fails on {trial.action}, and so guards nothing: {failure}")
        return
    output = _end_of(done.stdout)
    try:
        stops = done.returncode == BLOCKING_STATUS or (output and stops_action(hook.event, done.stdout))
    except ValueError:
        raise _refusal(hook, f"prints something that is not a reply, which blocks {trial.action}: {output}") from None
    if stops and trial.is_everyday and not hook.blocks_everyday_actions:
        fix = "Correct the hook, or give it `blocks_everyday_actions: true` if that is meant."
        raise _refusal(hook, f"blocks {trial.action}, an everyday action: {output or _end_of(done.stderr)}", fix)


class _HookFailed(Exception):
    """The hook gave no answer. The agent then goes on, or with `fail_closed` blocks the action."""


def _run_to_success(layout: Layout, hook: AdminHook, command: str, trial: Trial) -> subprocess.CompletedProcess[bytes]:
    started = time.monotonic()
    try:
        done = run_hook(layout, command, trial.stdin)
    except subprocess.TimeoutExpired:
        raise _HookFailed("It ran out of time.") from None
    said = _end_of(done.stderr) or _end_of(done.stdout) or f"Exit status {done.returncode}, and no output."
    is_silent = not done.returncode and not done.stdout.strip()
    if done.returncode not in (0, BLOCKING_STATUS) or (is_silent and hook.entry.fail_closed):
        raise _HookFailed(said)
    if hook.kind == "script" and _reports_failure(done.stdout):
        raise _HookFailed(said)
    if hook.kind == "command" and time.monotonic() - started > (hook.entry.timeout or CURSOR_TIMEOUT_S):
        raise _HookFailed("It ran out of time.")
    return done


def _reports_failure(stdout: bytes) -> bool:
    """Whether our launcher's reply says that the script failed."""
    with contextlib.suppress(ValueError):
        match json.loads(stdout):
            case {"fleet": {"failure": str()}}:
                return True
    return False


def _end_of(output: bytes) -> str:
    return output.decode(errors="replace").strip()[-1000:]


def _refusal(hook: AdminHook, what: str, fix: str = _REPAIR_FIX) -> FleetError:
    return FleetError(f"The self-test failed: your hook {hook.name} on {hook.event} {what}", fix)
