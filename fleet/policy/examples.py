"""Made-up events, for a rule's examples and for `fleet explain`."""

import json
import re
from typing import Any

from fleet.agents.cursor.payload import Payload
from fleet.policy.decision import Caller

CALLERS = {
    "linux": Caller("dev", "/home/dev", "linux"),
    "macos": Caller("dev", "/Users/dev", "macos"),
    "windows": Caller("dev", "C:\\Users\\dev", "windows"),
}


def likely_caller(workspace: str, user: str = "", os: str = "") -> Caller:
    """Neither a payload nor a record names the home, but the workspace is mostly in it."""
    if os not in CALLERS:
        os = "windows" if workspace[1:2] == ":" else "macos" if workspace.startswith("/Users/") else "linux"
    home = re.match(r"(?:[A-Za-z]:)?[/\\](?:home|Users)[/\\]([^/\\]+)|/(root)\b", workspace)
    user = user or (home and (home[1] or home[2])) or CALLERS[os].user
    return CALLERS[os]._replace(user=user, home=home[0] if home else CALLERS[os].home.replace("dev", user))


def example_payload(example: dict[str, Any], workspace: str) -> Payload:
    """The event for one of `command`, `prompt`, `read`, `write`, `delete`, or `tool` with `server` and `input`."""
    event, fields = _event_of(example)
    return Payload(event, {"workspace_roots": [workspace], **fields})


def _event_of(example: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    arguments = example.get("input", {})
    if "command" in example:
        return "beforeShellExecution", {"command": example["command"]}
    if "prompt" in example:
        return "beforeSubmitPrompt", {"prompt": example["prompt"]}
    if "read" in example:
        return "beforeReadFile", {"file_path": example["read"]}
    if "server" in example:
        call = {"tool_name": example.get("tool", "tool"), "tool_input": json.dumps(arguments)}
        return "beforeMCPExecution", {"mcp_server_name": example["server"], **call}
    for verb in ("write", "delete"):
        if verb in example:
            return "preToolUse", {"tool_name": verb.title(), "tool_input": {"file_path": example[verb], **arguments}}
    return "preToolUse", {"tool_name": example["tool"], "tool_input": arguments}
