"""Harmless payloads on which an installer tries the hooks that can block, and what Cursor makes of a hook's answer."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fleet.agents.cursor.events import EVENTS
from fleet.formats.action import MCP_PREFIX
from fleet.formats.release import Release

_EVERYDAY_COMMANDS = ("git status", "ls", "echo done", "cat README.md", "npm test", "python -m pytest")
# For a matcher that takes none of those. A hook may well be there to block these.
_GUARDED_COMMANDS = (
    *(f"{command} --dry-run" for command in ("git push", "git commit", "npm publish", "npm install", "pip install")),
    *(f"{program} --version" for program in ("curl", "docker", "terraform", "aws", "gcloud", "az", "gh", "sudo", "rm")),
    *(f"{program} version" for program in ("kubectl", "helm")),
)


class Trial(NamedTuple):
    # The action, in words.
    action: str
    stdin: bytes
    # Whether blocking it is a sign of a mistake.
    is_everyday: bool


def trial_for(event: str, matcher: str | None, file: Path) -> Trial | None:
    """The first action at `event` that the matcher accepts, marked as fleet's self-test. `file` is in the workspace."""
    import regress

    common = {
        "fleet_self_test": True,
        "hook_event_name": event,
        **dict.fromkeys(("conversation_id", "generation_id", "model", "cursor_version"), "fleet-self-test"),
        **dict.fromkeys(("user_email", "transcript_path")),
        "workspace_roots": [str(file.parent)],
    }
    accepts = regress.Regex("" if matcher in (None, "*") else matcher or "")
    for subject, action, fields, is_everyday in _actions(event, file):
        if accepts.find(subject) is not None:
            return Trial(action, json.dumps(common | fields).encode(), is_everyday)
    return None


def hook_variables(release: Release, workspace: Path) -> dict[str, str]:
    """The variables that Cursor gives every hook, and those that the release sets for a session."""
    variables = dict.fromkeys(("CURSOR_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), str(workspace))
    variables["CURSOR_VERSION"] = "fleet-self-test"
    for hook in release.hooks:
        variables |= hook.options.env or {}
    return variables


def _actions(event: str, file: Path) -> Iterator[tuple[str, str, dict[str, Any], bool]]:
    """What a matcher sees, the action in words, the event's own fields, and whether it is an everyday action."""
    kind, place = EVENTS[event].kind, {"cwd": str(file.parent)}
    read = {"file_path": str(file), "content": file.read_text(), "attachments": []}
    if kind == "command":
        for command in (*_EVERYDAY_COMMANDS, *_GUARDED_COMMANDS):
            fields = {"command": command, "sandbox": False, **place}
            yield command, f"the command `{command}`", fields, command in _EVERYDAY_COMMANDS
    elif kind == "read":
        yield EVENTS[event].tool, f"reading {file.name}", read, True
    elif kind == "prompt":
        prompt = "What does this function do?"
        yield "UserPromptSubmit", f"the prompt {prompt!r}", {"prompt": prompt, "attachments": []}, True
    elif kind == "mcp":
        call = {"tool_name": "list_items", "tool_input": "{}", "mcp_server_name": "example", "command": "example"}
        yield f"{MCP_PREFIX}list_items", "an MCP call", call, False
    elif kind == "subagent":
        task = {"subagent_id": "fleet-self-test", "subagent_type": "explore", "task": f"Summarize {file.name}"}
        yield "explore", "a subagent", task, False
    else:
        tools: list[tuple[str, dict[str, Any], bool]] = [
            ("Read", {"file_path": str(file)}, True),
            ("Shell", {"command": _EVERYDAY_COMMANDS[0]}, True),
            ("Write", {"file_path": str(file.with_name("notes.md")), "content": "Notes\n"}, True),
            ("Grep", {"pattern": "TODO", "path": str(file)}, True),
            ("Delete", {"file_path": str(file.with_name("notes.md"))}, False),
            ("WebSearch", {"search_term": "example"}, False),
            (f"{MCP_PREFIX}list_items", {}, False),
        ]
        for tool, arguments, is_everyday in tools:
            fields = {"tool_name": tool, "tool_input": arguments, "tool_use_id": "fleet-self-test", **place}
            yield tool, f"the tool {tool}", fields, is_everyday


def stops_action(event: str, stdout: bytes) -> bool:
    """Whether a reply denies or asks. Raises ValueError for one that Cursor cannot read, and therefore blocks on."""
    reply = json.loads(stdout)
    if not isinstance(reply, dict) or reply.get("permission", "allow") not in ("allow", "ask", "deny"):
        raise ValueError("not a reply")
    return reply.get("continue") is False or reply.get("permission") in EVENTS[event].enforces
