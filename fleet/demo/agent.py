"""Plays a story as Cursor would: one payload for each event that fleet registers."""

import json
import random
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fleet.agents.cursor.hooksfile import our_entries
from fleet.demo.stories import Action, Story
from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import run_hook

Reply = dict[str, Any]
# Takes an event and its payload.
Send = Callable[[str, bytes], Reply]
MODELS = ("default", "fast", "reasoning")


def role_of(machine: str) -> str:
    return machine.partition("-")[0]


def through_hooks(layout: Layout) -> Send:
    """Starts the command that the machine's hooks.json names."""
    entries = our_entries(layout.hooks_file.read_bytes())

    def send(event: str, payload: bytes) -> Reply:
        done = run_hook(layout, entries[event][0]["command"], payload)
        if done.returncode:
            raise FleetError(f"The hook for {event} failed: {done.stderr.decode(errors='replace').strip()}")
        return dict(json.loads(done.stdout))

    return send


def play(story: Story, role: str, send: Send, chance: random.Random, *, ends: bool) -> Iterator[tuple[Action, Reply]]:
    """Each action, with the reply that let it happen or stopped it."""
    workspace = f"/home/{role}/{story.project}"
    common = {"conversation_id": str(uuid.uuid4()), "generation_id": str(uuid.uuid4()), "workspace_roots": [workspace]}
    common |= {"user_email": f"{role}@example.com", "cursor_version": "3.28.0", "model": chance.choice(MODELS)}

    def fire(event: str, **fields: object) -> Reply:
        return send(event, json.dumps({**common, "hook_event_name": event, **fields}).encode())

    fire("sessionStart", is_background_agent=False, composer_mode="agent")
    for action in story.actions:
        yield action, _act(fire, action, workspace, chance)
    if ends:
        fire("afterAgentResponse", text="Done. Here is what I changed.")
        tokens = {"input_tokens": chance.randrange(20_000, 400_000), "output_tokens": chance.randrange(500, 9000)}
        fire("stop", status="completed", loop_count=0, **tokens)
        fire("sessionEnd", reason="completed")


def is_stopped(reply: Reply) -> bool:
    return reply.get("permission") == "deny" or reply.get("continue") is False


def _act(fire: Callable[..., Reply], action: Action, workspace: str, chance: random.Random) -> Reply:
    subject, path, took = action.subject, f"{workspace}/{action.subject}", chance.randrange(200, 9000)
    result = partial(fire, "postToolUse", tool_use_id=str(uuid.uuid4()), duration=took)
    if action.kind == "prompt":
        return fire("beforeSubmitPrompt", prompt=subject)
    if action.kind == "read":
        return fire("beforeReadFile", file_path=path, content="." * took)
    if action.kind == "edit":
        reply = fire("preToolUse", tool_name="Write", tool_input={"file_path": path, "content": "." * took})
        after = partial(fire, "afterFileEdit", file_path=path, edits=[{"old_string": "", "new_string": "." * took}])
    elif action.kind == "shell":
        reply = fire("beforeShellExecution", command=subject, cwd=workspace)
        output = json.dumps({"output": "." * took, "exitCode": action.exit_code})
        after = partial(result, tool_name="Shell", tool_input={"command": subject}, tool_output=output)
    elif action.kind == "mcp":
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
