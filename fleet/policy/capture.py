"""From a payload and its decision to the record's draft: what `capture` keeps, redacted and cut to size."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from fleet.agents.cursor.payload import BODY_KEYS, Payload, native_path
from fleet.formats.draft import Draft
from fleet.formats.policy import CaptureKind, CaptureLevel, PolicySettings
from fleet.policy.decision import Decision
from fleet.policy.redaction.redact import Redactor, load_redactor, parse_structure, redact, redact_json

MAX_CONTENT = 16_384
MAX_LABEL = 1024
CUT_MARK = " [CUT]"

# What these return is the text of files.
_READING_TOOLS = frozenset({"Read", "TabRead", "Grep", "ReadFile", "SemanticSearch"})
_SHELL_TOOLS = {"Shell": "command", "WriteShellStdin": "chars"}
_TEXT: dict[str, tuple[CaptureKind, str]] = {
    "beforeSubmitPrompt": ("prompts", "prompt"),
    "subagentStart": ("prompts", "task"),
    "subagentStop": ("responses", "summary"),
    "afterAgentResponse": ("responses", "text"),
    "afterAgentThought": ("thoughts", "text"),
}
# The record's field, and the payload's fields that may hold it.
_LABELS = {
    "email": ("user_email",),
    "conversation": ("conversation_id", "session_id"),
    "generation": ("generation_id",),
    "parent_conversation": ("parent_conversation_id",),
    "model": ("model",),
    "cursor_version": ("cursor_version",),
    "tool_use_id": ("tool_use_id",),
    "mcp_server": ("mcp_server_name",),
    "subagent_id": ("subagent_id",),
    "subagent_type": ("subagent_type",),
    "status": ("status", "failure_type", "reason", "final_status", "trigger"),
}
_TOKENS = ("input", "output", "cache_read", "cache_write", "context")


class Capture(NamedTuple):
    levels: dict[CaptureKind, CaptureLevel]
    redactor: Redactor


class _Content(NamedTuple):
    field: str
    # None: only ever its size.
    kind: CaptureKind | None
    value: object


def load_capture(settings: PolicySettings) -> Capture:
    return Capture(settings.capture, load_redactor(tuple(settings.redact)))


def draft_of(capture: Capture, payload: Payload, decision: Decision) -> Draft:
    tool, arguments = payload.tool, payload.tool_input
    result = _result_of(payload)
    draft: dict[str, Any] = {"decision": decision.permission}
    for field, text in _labels(capture, payload, tool, arguments).items():
        if text:
            draft[field] = _cut(redact(text, capture.redactor, MAX_LABEL), len(text) > MAX_LABEL)
    if decision.hits:
        rules = list(dict.fromkeys(hit.rule for hit in decision.hits))
        draft.update(rule=rules[0], rule_action=decision.hits[0].action, rules=rules)
    sizes: dict[str, int] = {}
    for content in _contents(payload, tool, arguments, result):
        _keep(capture, content, draft, sizes)
    numbers = {"duration_ms": payload.fields.get("duration_ms", payload.fields.get("duration"))}
    if tool == "Shell" and isinstance(result, dict) and capture.levels["output"] != "off":
        numbers["exit_code"] = result.get("exitCode", result.get("exit_code"))
    tokens = _integers({name: payload.fields.get(f"{name}_tokens") for name in _TOKENS})
    groups = {"tokens": tokens, "sizes": sizes, "oddities": list(payload.oddities)}
    draft.update(_integers(numbers), **{name: group for name, group in groups.items() if group})
    return Draft(**draft)


def _labels(capture: Capture, payload: Payload, tool: str, arguments: dict[str, Any]) -> dict[str, str]:
    labels = {field: next(filter(None, map(payload.text, names)), "") for field, names in _LABELS.items()}
    labels.update(event=payload.event or "unknown", tool=tool, workspace=next(iter(payload.workspace_roots), ""))
    if capture.levels["commands"] != "off":
        labels["cwd"] = native_path(payload.text("cwd"))
    if capture.levels["edits" if tool.endswith("Write") else "tool_input"] != "off":
        path = payload.text("file_path") or arguments.get("file_path") or arguments.get("path")
        labels["path"] = native_path(path) if isinstance(path, str) else ""
    return labels


def _result_of(payload: Payload) -> object:
    """What a tool returned. Cursor sends it as JSON in a string, or as plain text."""
    result = next(filter(None, map(payload.fields.get, ("tool_output", "result_json", "output", "content"))), None)
    structure = parse_structure(result) if isinstance(result, str) else None
    return result if structure is None else structure


def _contents(payload: Payload, tool: str, arguments: dict[str, Any], result: object) -> Iterator[_Content]:
    if payload.event in _TEXT:
        kind, name = _TEXT[payload.event]
        yield _Content("text", kind, payload.text(name))
    if tool in _SHELL_TOOLS:
        command = payload.text("command") or arguments.get(_SHELL_TOOLS[tool]) or arguments
        yield _Content("command", "commands", command)
    else:
        yield from _arguments(payload, tool, arguments)
    if tool == "Shell" and isinstance(result, dict):
        result = result.get("output", result)
    reads_files = tool in _READING_TOOLS or not tool or _is_mcp_read(tool)
    yield _Content("output", None if reads_files else "output", result)
    yield _Content("error", "output", payload.text("error_message"))
    # Nothing could be read, so the text may be of any kind that this event carries.
    kind_of_broken = {"beforeShellExecution": "commands", "beforeSubmitPrompt": "prompts"}.get(payload.event)
    is_one_kind = '"content"' not in payload.broken_text
    yield _Content("text", cast("CaptureKind | None", kind_of_broken if is_one_kind else None), payload.broken_text)


def _arguments(payload: Payload, tool: str, arguments: dict[str, Any]) -> Iterator[_Content]:
    described, body = _split_body(arguments)
    if edits := payload.fields.get("edits") or body:
        yield _Content("edits", "edits", edits)
    if described.keys() - {"file_path"}:
        yield _Content("input", "prompts" if tool == "Task" else "tool_input", described)
    elif not arguments and (unread := payload.text("tool_input").strip("{} ")):
        # Arguments that are not JSON cannot be told from a file's text.
        yield _Content("input", None if any(f'"{key}"' in unread for key in BODY_KEYS) else "tool_input", unread)


def _split_body(arguments: dict[str, Any], depth: int = 0) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that describe the action, and those that hold files' text, at whatever depth."""
    described, body = {}, {}
    for key, value in arguments.items():
        if key in BODY_KEYS:
            body[key] = value
        elif isinstance(value, dict | list) and depth < 4:
            items = dict(enumerate(value[:MAX_CONTENT])) if isinstance(value, list) else value
            inner, inner_body = _split_body(cast("dict[str, Any]", items), depth + 1)
            described[key] = list(inner.values()) if isinstance(value, list) else inner
            if inner_body:
                body[str(key)] = inner_body
        else:
            described[key] = value
    return described, body


def _is_mcp_read(tool: str) -> bool:
    name = tool.lower()
    return name.startswith("mcp:") and "file" in name and ("read" in name or "content" in name)


def _keep(capture: Capture, content: _Content, draft: dict[str, Any], sizes: dict[str, int]) -> None:
    level = capture.levels[content.kind] if content.kind else "metadata"
    if not content.value or level == "off":
        return
    size = _size(content.value)
    if level == "full":
        if isinstance(content.value, str):
            text, is_cut = redact(content.value, capture.redactor, MAX_CONTENT), size > MAX_CONTENT
        else:
            text = redact_json(content.value, capture.redactor, MAX_CONTENT)
            text, is_cut = text[:MAX_CONTENT], max(size, len(text)) >= MAX_CONTENT
        draft[content.field] = _cut(text, is_cut)
        if not is_cut:
            return
    sizes[content.field] = size


def _size(value: object) -> int:
    """The characters of text in a value."""
    size, waiting = 0, [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict | list):
            waiting += item.values() if isinstance(item, dict) else item
        else:
            size += len(item) if isinstance(item, str) else 1
    return size


def _cut(text: str, is_cut: bool) -> str:
    return text + CUT_MARK if is_cut else text


def _integers(values: dict[str, Any]) -> dict[str, int]:
    return {name: round(value) for name, value in values.items() if type(value) in (int, float) and abs(value) < 2**53}
