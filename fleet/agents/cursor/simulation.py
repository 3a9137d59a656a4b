"""The payloads of a made-up session, for the demo: one for each event that fleet registers. Nothing is run."""

import json
import random
import uuid
from collections.abc import Callable
from functools import partial
from typing import Literal

from fleet.agents.adapter import Reply

# Takes an event and its payload.
Send = Callable[[str, bytes], Reply]
SimulatedKind = Literal["prompt", "read", "edit", "shell", "mcp", "subagent"]
MODELS = ("default", "fast", "reasoning")


def is_stopped(reply: Reply) -> bool:
    return reply.get("permission") == "deny" or reply.get("continue") is False


class SimulatedSession:
    def __init__(self, send: Send, workspace: str, email: str, chance: random.Random) -> None:
        self._send, self._workspace, self._chance = send, workspace, chance
        self._common = {
            "conversation_id": str(uuid.uuid4()),
            "generation_id": str(uuid.uuid4()),
            "workspace_roots": [workspace],
            "user_email": email,
            "cursor_version": "3.28.0",
            "model": chance.choice(MODELS),
        }

    def start(self) -> None:
        self._fire("sessionStart", is_background_agent=False, composer_mode="agent")

    def act(self, kind: SimulatedKind, subject: str, exit_code: int) -> Reply:
        """Announce an action, and report its result unless the reply stops it."""
        fire, path, took = self._fire, f"{self._workspace}/{subject}", self._chance.randrange(200, 9000)
        result = partial(fire, "postToolUse", tool_use_id=str(uuid.uuid4()), duration=took)
        if kind == "prompt":
            return fire("beforeSubmitPrompt", prompt=subject)
        if kind == "read":
            return fire("beforeReadFile", file_path=path, content="." * took)
        if kind == "edit":
            reply = fire("preToolUse", tool_name="Write", tool_input={"file_path": path, "content": "." * took})
            after = partial(fire, "afterFileEdit", file_path=path, edits=[{"old_string": "", "new_string": "." * took}])
        elif kind == "shell":
            reply = fire("beforeShellExecution", command=subject, cwd=self._workspace)
            output = json.dumps({"output": "." * took, "exitCode": exit_code})
            after = partial(result, tool_name="Shell", tool_input={"command": subject}, tool_output=output)
        elif kind == "mcp":
            server, tool = subject.split()
            reply = fire("beforeMCPExecution", mcp_server_name=server, tool_name=tool, tool_input="{}")
            after = partial(result, tool_name=f"MCP:{tool}", tool_input={}, tool_output="{}")
        else:
            subagent = {"subagent_id": str(uuid.uuid4()), "subagent_type": "explore"}
            reply = fire("subagentStart", task=subject, **subagent)
            after = partial(fire, "subagentStop", status="completed", duration_ms=took, **subagent)
        if not is_stopped(reply):
            after()
        return reply

    def end(self) -> None:
        self._fire("afterAgentResponse", text="Done. Here is what I changed.")
        read, written = self._chance.randrange(20_000, 400_000), self._chance.randrange(500, 9000)
        self._fire("stop", status="completed", loop_count=0, input_tokens=read, output_tokens=written)
        self._fire("sessionEnd", reason="completed")

    def _fire(self, event: str, **fields: object) -> Reply:
        return self._send(event, json.dumps({**self._common, "hook_event_name": event, **fields}).encode())
