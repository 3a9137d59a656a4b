"""What the agent is about to do, in one shape whichever event reports it."""

import json
from typing import Any, Literal

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.payload import Payload
from fleet.policy.decision import Caller
from fleet.policy.findings import Access, Findings, Verb
from fleet.policy.paths import place_of, resolve

Kind = Literal["command", "read", "write", "delete", "prompt", "mcp", "tool"]
TOOL_KINDS: frozenset[Kind] = frozenset({"command", "read", "write", "delete", "mcp", "tool"})

KIND_OF_TOOL: dict[str, Kind] = {
    "Shell": "command",
    "WriteShellStdin": "command",
    "Read": "read",
    "TabRead": "read",
    "ReadFile": "read",
    "Grep": "read",
    "Write": "write",
    "Edit": "write",
    "StrReplace": "write",
    "EditNotebook": "write",
    "Delete": "delete",
}
# An MCP tool with a path among its arguments is taken at its name.
_MCP_VERBS: dict[Verb, tuple[str, ...]] = {
    "read": ("read", "get_file"),
    "write": ("write", "edit"),
    "delete": ("delete", "remove"),
}
_MOVE_KEYS: dict[str, Verb] = {"source": "move", "destination": "write"}
_PATH_KEYS = ("file_path", "path", "target_file", "target_notebook")
_COMMAND_KEYS = ("command", "chars", "input", "text", "data")
_MAX_ROOTS = _MAX_CHOICES = 100


def is_guarded(event: str) -> bool:
    return event in EVENTS and bool(EVENTS[event].enforces)


class Attempt:
    def __init__(self, payload: Payload, caller: Caller) -> None:
        self.payload = payload
        self.caller = caller
        self.arguments = _arguments_of(payload)
        self.tool = payload.tool
        self.kind = _kind_of(payload.event, self.tool)
        cwd = _first_text(self.arguments, ("working_directory", "cwd")) if self.kind == "command" else ""
        roots = payload.workspace_roots[:_MAX_ROOTS]
        self.place = place_of(caller.os, caller.user, caller.home, roots, cwd or payload.text("cwd"))
        self.command = _first_text(self.arguments, _COMMAND_KEYS) if self.kind == "command" else ""
        self.findings = Findings()
        # The admin's regexes that matched, by field. Each field is searched once for all of them.
        self.regex_hits: dict[str, set[int]] = {}
        # The arguments of each call, by its id, as all the admin's rules compare them.
        self.spellings: dict[int, set[str]] = {}
        self._verbs = [verb for verb, words in _MCP_VERBS.items() if self.kind == verb or self._is_mcp_tool_to(words)]
        for verb in self._verbs:
            self._note_paths(verb)
        for key, verb in _MOVE_KEYS.items() if self._is_mcp_tool_to(("move", "rename")) else ():
            if written := _first_text(self.arguments, (key,)):
                self._note(verb, written)

    def _is_mcp_tool_to(self, words: tuple[str, ...]) -> bool:
        return self.kind == "mcp" and any(word in self.tool.lower() for word in words)

    def lost_fields(self) -> frozenset[str]:
        """What corruption took from the payload, under each name by which a rule may need it."""
        payload, lost = self.payload, set(self.payload.lost)
        if lost & {"command", "file_path", "tool_input"}:
            lost.add("tool_input")
            lost.update(["command"] * (self.kind == "command"), ["file_path"] * bool(self._verbs))
        is_corrupt = "broken-json" in payload.oddities or "empty" in payload.oddities
        if is_corrupt and payload.event == "beforeMCPExecution" and not self.mcp_server_names:
            lost.add("mcp_server_name")
        return frozenset(lost)

    @property
    def mcp_server_names(self) -> list[str]:
        """All that the server goes by: its name in mcp.json, and its URL or command."""
        return [name for key in ("mcp_server_name", "url", "command") if (name := self.payload.text(key))]

    def field(self, name: str) -> str:
        """The text that a regex rule sees."""
        if name == "command":
            return self.command
        if name == "file_path":
            return _first_text(self.arguments, _PATH_KEYS).replace("\\", "/")
        if name == "tool_name":
            return self.tool
        if name in ("prompt", "mcp_server_name"):
            return self.payload.text(name)
        value: Any = self.arguments or self.payload.text("tool_input")
        for key in ["url"] if name == "url" else name.split(".")[1:]:
            value = value.get(key) if isinstance(value, dict) else None
        if value is None or isinstance(value, str):
            return value or ""
        try:
            return json.dumps(value, ensure_ascii=False)
        except RecursionError:
            return self.payload.text("tool_input")

    def _note_paths(self, verb: Verb) -> None:
        path = _first_text(self.arguments, _PATH_KEYS)
        paths = [path] if path else []
        if isinstance(listed := self.arguments.get("paths"), list):
            paths += [item for item in listed if item and isinstance(item, str)]
        if self.tool == "Grep" and (glob := _first_text(self.arguments, ("glob",))) and not glob.startswith("!"):
            start, _, rest = glob.partition("{")
            choices, _, end = rest.partition("}")
            paths += [f"{path or '.'}/{start}{choice}{end}" for choice in choices.split(",", _MAX_CHOICES)]
        for written in paths:
            self._note(verb, written)

    def _note(self, verb: Verb, written: str) -> None:
        written = written.removeprefix("file://")
        expanded = self.place.home + written[1:] if written[:2] in ("~", "~/", "~\\") else written
        resolved = resolve(expanded, self.place.cwd, self.place.os)
        self.findings.accesses.append(Access(verb, resolved, written, recursive=verb in ("delete", "move")))


def _arguments_of(payload: Payload) -> dict[str, Any]:
    """An event that stands for one tool has that tool's argument among its own fields."""
    fields = EVENTS[payload.event].fields if payload.event in EVENTS else ()
    if payload.tool and fields and "tool_name" not in fields:
        return {name: payload.text(name) for name in fields}
    return payload.tool_input


def _kind_of(event: str, tool: str) -> Kind:
    if event == "beforeSubmitPrompt":
        return "prompt"
    return "mcp" if event == "beforeMCPExecution" or tool.startswith("MCP:") else KIND_OF_TOOL.get(tool, "tool")


def _first_text(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        if (value := arguments.get(key)) and isinstance(value, str):
            return value
    return ""
