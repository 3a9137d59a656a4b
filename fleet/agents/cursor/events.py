"""The table of Cursor's 21 hook events, and which of them we register."""

from typing import Literal, NamedTuple

from fleet.agents.cursor.tools import SEARCH_TOOLS, kind_of_tool
from fleet.formats.action import EventMeaning, Kind, Phase
from fleet.formats.outcome import Permission


class Event(NamedTuple):
    name: str
    # None: a generic event, which fires for every tool and has that tool's kind.
    kind: Kind | None
    phase: Phase
    # The field of the reply that can stop the action, if any.
    gate: Literal["permission", "continue"] | None = None
    # The answers that Cursor acts on. It accepts others on some events, and ignores them.
    enforces: tuple[Permission, ...] = ()
    # Fields that every payload of this event has; one that lacks any has a shape we do not know.
    fields: tuple[str, ...] = ()
    # The tool that the event stands for, as preToolUse names it. `fields` are then its arguments.
    tool: str = ""
    # The field that has the prompt, response, thought, task or summary.
    text: str = ""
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
        Event(
            "preToolUse",
            None,
            "before",
            "permission",
            ("deny",),
            _TOOL,
            skipped_tools=("Shell", "Read", "Task", "MCP:.*"),
        ),
        Event("postToolUse", None, "after", fields=_TOOL, skipped_tools=("Read", "Write", "Task")),
        Event("postToolUseFailure", None, "failed", fields=("tool_name",), skipped_tools=("Task",)),
        Event("beforeShellExecution", "command", "before", "permission", ("deny", "ask"), ("command",), "Shell"),
        Event("afterShellExecution", "command", "after", fields=("command",), tool="Shell", use="covered"),
        Event("beforeMCPExecution", "mcp", "before", "permission", ("deny",), _TOOL),
        Event("afterMCPExecution", "mcp", "after", fields=("tool_name",), use="covered"),
        Event("beforeReadFile", "read", "before", "permission", ("deny",), ("file_path",), "Read"),
        Event("afterFileEdit", "write", "after", fields=("file_path",), tool="Write"),
        Event("beforeSubmitPrompt", "prompt", "before", "continue", ("deny",), ("prompt",), text="prompt"),
        Event("afterAgentResponse", "response", "after", fields=("text",), text="text"),
        Event("afterAgentThought", "thought", "after", fields=("text",), text="text", use="opt-in"),
        Event("subagentStart", "subagent", "before", "permission", text="task"),
        Event("subagentStop", "subagent", "after", text="summary", loops=True),
        Event("stop", "session", "stop", fields=("status",), loops=True),
        Event("preCompact", "session", "compaction"),
        Event("sessionStart", "session", "start"),
        Event("sessionEnd", "session", "end"),
        Event("beforeTabFileRead", "read", "before", "permission", ("deny",), ("file_path",), "TabRead", use="opt-in"),
        Event("afterTabFileEdit", "write", "after", fields=("file_path",), tool="TabWrite", use="opt-in"),
        Event("workspaceOpen", "other", "none", use="opt-in"),
    )
}

DEFAULT_EVENTS = tuple(name for name, event in EVENTS.items() if event.use == "default")


def events_of(kind: Kind, phase: Phase) -> tuple[str, ...]:
    """The events that report only this."""
    return tuple(name for name, event in EVENTS.items() if (event.kind, event.phase) == (kind, phase))


def meaning_of(event: str, tool: str) -> EventMeaning:
    known = EVENTS.get(event)
    if known is None:
        return EventMeaning(kind_of_tool(tool), is_search=tool in SEARCH_TOOLS)
    return EventMeaning(known.kind or kind_of_tool(tool), known.phase, known.kind is None, tool in SEARCH_TOOLS)
