"""The entries that a release needs in hooks.json."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any

from fleet.agents.adapter import Entries
from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.hooksfile import MARK
from fleet.formats.codec import to_document
from fleet.formats.install_paths import OsName
from fleet.formats.policy import Rule
from fleet.formats.release import AdminHook, Release, blocks_unchecked

# A launch on Windows has taken ten seconds, and a guard that times out lets the action through.
GUARD_TIMEOUT_S = 30
LOG_TIMEOUT_S = 15


def hook_entries(
    os: OsName, release: Release, command_for: Callable[[str], str], admin_command_for: Callable[[AdminHook], str]
) -> Entries:
    entries = event_entries(release, command_for)
    for hook in release.hooks:
        if entry := _admin_entry(os, hook, admin_command_for):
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
        if event.enforces and blocks_unchecked(release):
            entry["failClosed"] = True
        if event.loops:
            entry["loop_limit"] = None
        entries[name] = [{**entry, **MARK}]
    return entries


def _admin_entry(os: OsName, hook: AdminHook, command_for: Callable[[AdminHook], str]) -> dict[str, Any] | None:
    """None for a hook that has nothing to run on this system."""
    options = hook.options
    if hook.kind == "prompt":
        return {"type": "prompt", **to_document(options)}
    if options.run and os not in options.run:
        return None
    return {"command": options.run[os] if hook.kind == "command" else command_for(hook)}


def guarded_tools(rules: Iterable[Rule]) -> list[str]:
    """The tools that preToolUse skips by default, and whose own event cannot stop them as these rules need."""
    for rule in rules:
        field = rule.regex.field if rule.regex else ""
        is_on_any_tool = field.startswith("tool_") and not (rule.shell or rule.path or rule.tool or rule.mcp)
        if is_on_any_tool or any(fnmatchcase("task", glob.lower()) for glob in rule.tool or ()):
            return ["Task"]
    return []
