"""What an agent is about to do or has done, whichever agent it is."""

from typing import Literal, NamedTuple

# write: creates or edits a file. fetch: a web page or a web search. session: the conversation itself, see `Phase`.
# other: a tool of no known kind, or an event that is none of these.
Kind = Literal[
    "command",
    "read",
    "write",
    "delete",
    "mcp",
    "fetch",
    "prompt",
    "response",
    "thought",
    "session",
    "subagent",
    "other",
]
# An action is reported `before` it happens, `after` it, or when it has `failed`. The next four are a session's: it
# starts, its context is compacted, a turn stops, and it ends. none: the event is no part of a conversation, or unknown.
Phase = Literal["before", "after", "failed", "start", "compaction", "stop", "end", "none"]

# The kinds that are calls of a tool. An agent can report one such call with several events.
TOOL_KINDS: frozenset[Kind] = frozenset({"command", "read", "write", "delete", "mcp", "fetch", "subagent", "other"})


class EventMeaning(NamedTuple):
    """What one of an agent's events reports."""

    kind: Kind = "other"
    phase: Phase = "none"
    # The event fires for every tool, rather than for one kind. A call has at most one generic event before it, which
    # is its first, and one after it, which is its result or its failure.
    generic: bool = False
