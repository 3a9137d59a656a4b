"""The table of Cursor's 21 hook events, and which of them we register."""

from typing import Literal, NamedTuple

from fleet.formats.outcome import Permission


class Event(NamedTuple):
    name: str
    # The field of the reply that can stop the action, if any.
    gate: Literal["permission", "continue"] | None = None
    # The answers that Cursor acts on. It accepts others on some events, and ignores them.
    enforces: tuple[Permission, ...] = ()
    # Fields that every payload of this event has; one that lacks any has a shape we do not know.
    fields: tuple[str, ...] = ()
    # default: part of a full trail. opt-in: costly or new. covered: another default event reports the same action.
    use: Literal["default", "opt-in", "covered"] = "default"
    # Tools that a more specific event reports, left out so that one action costs at most two launches.
    skipped_tools: tuple[str, ...] = ()
    # Cursor stops running the hook at its `loop_limit`.
    loops: bool = False


_TOOL = ("tool_name", "tool_input")

EVENTS = {
    event.name: event
    for event in (
        Event("preToolUse", "permission", ("deny",), _TOOL, skipped_tools=("Shell", "Read", "Task", "MCP:.*")),
        Event("postToolUse", fields=_TOOL, skipped_tools=("Read", "Write", "Task")),
        Event("postToolUseFailure", fields=("tool_name",), skipped_tools=("Task",)),
        Event("beforeShellExecution", "permission", ("deny", "ask"), ("command",)),
        Event("afterShellExecution", fields=("command",), use="covered"),
        Event("beforeMCPExecution", "permission", ("deny",), _TOOL),
        Event("afterMCPExecution", fields=("tool_name",), use="covered"),
        Event("beforeReadFile", "permission", ("deny",), ("file_path",)),
        Event("afterFileEdit", fields=("file_path",)),
        Event("beforeSubmitPrompt", "continue", ("deny",), ("prompt",)),
        Event("afterAgentResponse", fields=("text",)),
        Event("afterAgentThought", fields=("text",), use="opt-in"),
        Event("subagentStart", "permission"),
        Event("subagentStop", loops=True),
        Event("stop", fields=("status",), loops=True),
        Event("preCompact"),
        Event("sessionStart"),
        Event("sessionEnd"),
        Event("beforeTabFileRead", "permission", ("deny",), ("file_path",), use="opt-in"),
        Event("afterTabFileEdit", fields=("file_path",), use="opt-in"),
        Event("workspaceOpen", use="opt-in"),
    )
}

DEFAULT_EVENTS = tuple(name for name, event in EVENTS.items() if event.use == "default")
