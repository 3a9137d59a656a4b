"""From a conversation's records to its steps. Cursor sends up to four events for one action."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from fleet.formats.record import Record, moment_of
from fleet.trail.trust import PASSING, Entry, Trust

_BEFORE = frozenset({"preToolUse", "beforeShellExecution", "beforeMCPExecution", "beforeReadFile", "subagentStart"})
_RESULTS = frozenset({"postToolUse", "postToolUseFailure"})
_AFTER = _RESULTS | {"afterShellExecution", "afterMCPExecution", "afterFileEdit", "subagentStop"}
_KIND_OF_EVENT = {
    "beforeSubmitPrompt": "prompt",
    "afterAgentResponse": "response",
    "afterAgentThought": "thought",
    "subagentStart": "subagent",
    "subagentStop": "subagent",
    "preCompact": "compaction",
    "sessionStart": "start",
    "sessionEnd": "end",
    "stop": "stop",
}
_KIND_OF_TOOL = {
    "Shell": "command",
    "WriteShellStdin": "command",
    "Read": "read",
    "TabRead": "read",
    "Write": "edit",
    "TabWrite": "edit",
    "Delete": "delete",
    "Task": "subagent",
}
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
# How many actions of one tool can be under way at once.
_OPEN_ACTIONS = 64


@dataclass
class Step:
    """One action, prompt or turn of a conversation, with every record that Cursor sent for it."""

    entries: list[Entry]

    @property
    def time(self) -> datetime:
        return moment_of(self.entries[0].record.time)

    @property
    def kind(self) -> str:
        """prompt, command, read, edit, delete, tool, subagent, response, thought, compaction, start, stop or end."""
        return kind_of(self.entries[0].record)

    @property
    def trust(self) -> Trust:
        return self.entries[0].trust

    @property
    def subject(self) -> str:
        return next(filter(None, (subject_of(entry.record) for entry in self.entries)), "")

    @property
    def decisive(self) -> Record:
        """The record with the strictest decision, and so with the rule to name."""
        records = (entry.record for entry in self.entries)
        return max(records, key=lambda record: (_STRICTNESS.get(record.decision, 0), bool(record.rule)))

    @property
    def decision(self) -> str:
        return self.decisive.outcome

    @property
    def rule(self) -> str:
        return self.decisive.rule

    def field(self, name: str) -> object:
        """The last value that a record gave for it, such as `exit_code`, `status` or `duration_ms`. Else None."""
        return next((entry.document[name] for entry in reversed(self.entries) if name in entry.document), None)

    def text(self, name: str) -> str:
        """The same for a field of text. Else ""."""
        return str(self.field(name) or "")


def kind_of(record: Record) -> str:
    if record.tool and record.event not in _KIND_OF_EVENT:
        return _KIND_OF_TOOL.get(record.tool, "tool")
    return _KIND_OF_EVENT.get(record.event, record.event)


def subject_of(record: Record) -> str:
    """What a record is about, in one piece of untrusted text."""
    if kind_of(record) == "tool":
        return f"{record.tool} {record.input or record.path}".rstrip()
    said = record.command or record.text or record.path or record.input
    return ": ".join(filter(None, (record.subagent_type, said)))


def steps_of(entries: Iterable[Entry]) -> list[Step]:
    """`entries` are oldest first. A record that failed a check is a step of its own, and changes no other."""
    steps: list[Step] = []
    under_way: dict[tuple[str, ...], deque[Step]] = defaultdict(lambda: deque(maxlen=_OPEN_ACTIONS))
    for entry in entries:
        record = entry.record
        if entry.trust not in PASSING or (record.event not in _BEFORE and record.event not in _AFTER):
            steps.append(Step([entry]))
            continue
        tool = "Task" if kind_of(record) == "subagent" else record.tool
        actions = under_way[record.machine, record.user, tool]
        if step := _action_of(record, actions):
            step.entries.append(entry)
        else:
            steps.append(Step([entry]))
            actions.append(steps[-1])
    return steps


def _action_of(record: Record, actions: deque[Step]) -> Step | None:
    """Only the generic events carry the call's id, so the others are paired by what they name, newest first."""
    if record.tool_use_id:
        for step in reversed(actions):
            if step.field("tool_use_id") == record.tool_use_id and _has_room(step, record.event):
                return step
    if record.event == "preToolUse":
        return None
    fallback = None
    for step in reversed(actions):
        if _has_room(step, record.event) and _agrees(step, record):
            if step.text("input") == record.input:
                return step
            # Two events can spell a tool's arguments differently.
            fallback = fallback or step
    return fallback


def _has_room(step: Step, event: str) -> bool:
    events = {entry.record.event for entry in step.entries}
    if event in events or (event in _RESULTS and events & _RESULTS) or (event in _BEFORE and events & _AFTER):
        return False
    # A denied action never ran, but Cursor can report the denial as a failure.
    return step.decision != "deny" or event == "postToolUseFailure"


def _agrees(step: Step, record: Record) -> bool:
    for name in ("command", "tool_use_id", "generation", "subagent_id", "subagent_type"):
        if (value := getattr(record, name)) and step.field(name) not in (None, value):
            return False
    # A tool can name a file by its path in the workspace, where the specific event gives the whole path.
    paths = (step.text("path"), record.path)
    shorter, longer = sorted((path.replace("\\", "/").removeprefix("./") for path in paths), key=len)
    return not shorter or f"/{longer}".endswith(f"/{shorter.removeprefix('/')}")
