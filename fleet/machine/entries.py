"""Our entries in hooks.json. Their paths go through `current`, so they stay the same across upgrades."""

from collections.abc import Callable, Sequence
from typing import Any

from fleet.agents.cursor.commands import posix_command, powershell_command
from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.hooksfile import MARK, Entries
from fleet.formats.codec import to_document
from fleet.formats.install_paths import OsName
from fleet.formats.release import AdminHook, Release

# A launch on Windows has taken ten seconds, and a guard that times out lets the action through.
GUARD_TIMEOUT_S = 30
LOG_TIMEOUT_S = 15


def hook_command(os: OsName, code: str, event: str) -> str:
    return _runtime_command(os, code, ["-I", "-S"], "hook.py", [event])


def hook_entries(os: OsName, code: str, release: Release) -> Entries:
    entries = event_entries(release, lambda event: hook_command(os, code, event))
    for hook in release.hooks:
        if entry := _admin_entry(os, code, hook):
            entries.setdefault(hook.event, []).append({**entry, **to_document(hook.entry), **MARK})
    return entries


def event_entries(release: Release, command_for: Callable[[str], str]) -> Entries:
    """One entry for each event that the release guards or logs."""
    entries: Entries = {}
    for name in release.events:
        event = EVENTS[name]
        entry: dict[str, Any] = {"command": command_for(name)}
        guarded = release.guarded_tools if name == "preToolUse" else []
        if skipped := [tool for tool in event.skipped_tools if tool not in guarded]:
            entry["matcher"] = f"^(?!(?:{'|'.join(skipped)})$)"
        entry["timeout"] = GUARD_TIMEOUT_S if event.enforces else LOG_TIMEOUT_S
        if event.enforces and release.fail_closed:
            entry["failClosed"] = True
        if event.loops:
            entry["loop_limit"] = None
        entries[name] = [{**entry, **MARK}]
    return entries


def _admin_entry(os: OsName, code: str, hook: AdminHook) -> dict[str, Any] | None:
    """None for a hook that has nothing to run on this system."""
    options = hook.options
    if hook.kind == "prompt":
        return {"type": "prompt", **to_document(options)}
    if options.run and os not in options.run:
        return None
    if hook.kind == "command":
        return {"command": options.run[os]}
    return {"command": _runtime_command(os, code, ["-I"], "launch.py", ["run", hook.event, hook.name])}


def _runtime_command(os: OsName, code: str, flags: Sequence[str], script: str, arguments: Sequence[str]) -> str:
    if os == "windows":
        current = code.replace("/", "\\") + "\\current"
        return powershell_command([f"{current}\\python.exe", *flags, f"{current}\\{script}", *arguments])
    return posix_command([f"{code}/current/bin/python3", *flags, f"{code}/current/{script}", *arguments])
