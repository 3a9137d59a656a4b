"""Hooks that need only configuration: format a file after an edit, and check the work when the agent stops."""

import os
import re
import sys
from fnmatch import fnmatch
from pathlib import Path

from fleet.agents.cursor.payload import Payload, native_path
from fleet.errors import FleetError
from fleet.formats.release import AdminHook
from fleet.machine.admin_hooks.process import Finished, powershell, run_program, time_allowed

SHOWN_OUTPUT = 4000
NOT_FOUND = 127


def format_file(command: str, hook: AdminHook, payload: Payload) -> dict[str, object]:
    file = Path(native_path(payload.text("file_path")))
    workspace = next((root for root in _workspaces(hook, payload) if file.is_relative_to(root)), None)
    if workspace is None or not file.is_file() or not _is_chosen(file.relative_to(workspace), hook):
        return {}
    # Many formatters are batch files on Windows, and cmd would run what follows one of these.
    if sys.platform == "win32" and re.search(r"[&|<>^%!]", str(file)):
        raise FleetError(f"{file} was not formatted: its path has a character that cmd treats as an operator.")
    # The path reaches the command as a variable, so no character of it is ever read as shell.
    variable = "$env:FLEET_FILE" if sys.platform == "win32" else '"$FLEET_FILE"'
    command = re.sub(r"""(["']?)\{file\}\1""", lambda _: variable, command)
    done = _run_in(workspace, command, time_allowed(hook), FLEET_FILE=str(file))
    if done.status != 0:
        raise FleetError(done.output[-SHOWN_OUTPUT:] or "The formatter did not finish.")
    return {}


def check_work(command: str, hook: AdminHook, payload: Payload) -> dict[str, object]:
    """Run the check, and send the agent back if it fails. Cursor stops calling us at the entry's `loop_limit`."""
    from fleet.policy.redaction.redact import redact

    # A developer who stops the agent must not see it start again.
    workspaces = _workspaces(hook, payload) if payload.text("status") == "completed" else []
    for workspace in workspaces:
        done = _run_in(workspace, command, time_allowed(hook) / len(workspaces))
        if done.status in (None, NOT_FOUND):
            # The agent can repair neither, and would be sent back for nothing.
            raise FleetError(f"`{command}` {'ran out of time' if done.status is None else 'was not found'}.")
        if done.status:
            opening = hook.options.message or f"The check `{command}` failed in {workspace}. Fix the cause."
            return {"followup_message": f"{opening}\n\n{redact(done.output)[-SHOWN_OUTPUT:].strip()}".strip()}
    return {}


def _workspaces(hook: AdminHook, payload: Payload) -> list[Path]:
    roots = map(Path, payload.workspace_roots)
    return [root for root in roots if root.is_absolute() and (root / (hook.options.only_if or "")).exists()]


def _is_chosen(file: Path, hook: AdminHook) -> bool:
    globs = hook.options.files or ["*"]
    spellings = (file.name, file.as_posix())
    return any(fnmatch(name, glob.replace("**/", "*")) for glob in globs for name in spellings)


def _run_in(workspace: Path, command: str, seconds: float, **variables: str) -> Finished:
    if sys.platform == "win32":
        script = (
            f"try {{ {command}\n$passed = $? }} catch [Management.Automation.CommandNotFoundException] "
            f"{{ exit {NOT_FOUND} }}; if (-not $passed) {{ exit 1 }}"
        )
        words = [*powershell(), "-Command", "Invoke-Expression $env:FLEET_COMMAND"]
    else:
        # Cursor's PATH is short, so the login shell supplies the developer's. The command itself is always sh.
        script = f'cd "$FLEET_WORKSPACE" || exit {NOT_FOUND}\n{command}'
        words = [os.environ.get("SHELL") or "/bin/sh", "-l", "-c", 'exec /bin/sh -c "$FLEET_COMMAND"']
    variables |= {"FLEET_COMMAND": script, "FLEET_WORKSPACE": str(workspace)}
    return run_program(words, seconds, folder=str(workspace), variables=variables)
