"""What Cursor demands of the document in a hooks.json."""

import json
from collections.abc import Iterator
from typing import Any

from fleet.agents.cursor.events import EVENTS
from fleet.spelling import suggestion


def document_faults(document: object, *, allow_unknown_events: bool = False) -> list[str]:
    """`allow_unknown_events`: only what every Cursor rejects, including one that is newer than we are."""
    if not isinstance(document, dict):
        return ['The file must be an object with "version" and "hooks".']
    found = []
    if not _is_positive_integer(document.get("version")):
        found.append('"version" must be a positive integer: write "version": 1.')
    hooks = document.get("hooks")
    if not isinstance(hooks, dict):
        return [*found, '"hooks" must be an object that maps events to lists of entries.']
    for event, entries in hooks.items():
        if event not in EVENTS and not allow_unknown_events:
            found.append(f"hooks.{event}: Cursor has no such event.{suggestion(event, EVENTS)}")
        elif not isinstance(entries, list):
            found.append(f"hooks.{event}: must be a list of entries, in [ ].")
        else:
            found += [
                f"hooks.{event}[{index}]{_name(entry)}: {fault}"
                for index, entry in enumerate(entries)
                for fault in _entry_faults(entry)
            ]
    return found


def split_rejected(document: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The document without the parts that no Cursor accepts, and those parts."""
    kept, rejected = {**document, "hooks": {}}, {}
    if not _is_positive_integer(document["version"]):
        kept["version"], rejected["version"] = 1, document["version"]
    if not isinstance(document["hooks"], dict):
        return kept, {**rejected, "hooks": document["hooks"]}
    for event, entries in document["hooks"].items():
        if not isinstance(entries, list):
            rejected.setdefault("hooks", {})[event] = entries
            continue
        if not entries:
            kept["hooks"][event] = []
        for entry in entries:
            part = rejected if any(_entry_faults(entry)) else kept
            part.setdefault("hooks", {}).setdefault(event, []).append(entry)
    return kept, rejected


def matcher_fault(matcher: str) -> str | None:
    if matcher in ("", "*"):
        return None
    import regress

    try:
        regress.Regex(matcher)
    except (regress.RegressError, UnicodeError) as error:
        return f"{json.dumps(matcher)} is not a JavaScript regex ({error})."
    return None


def _entry_faults(entry: object) -> Iterator[str]:
    if not isinstance(entry, dict):
        yield 'must be an object, such as {"command": "..."}.'
        return
    kind = entry.get("type", "command")
    if kind not in ("command", "prompt"):
        yield f'"type" is {json.dumps(kind)}; it must be "command" or "prompt", or be left out.'
    elif not isinstance(entry.get(kind), str):
        yield f'"{kind}" must be a string.'
    if entry.get("prompt") == "":
        yield '"prompt" must not be empty.'
    yield from _option_faults(entry)


def _option_faults(entry: dict[str, Any]) -> Iterator[str]:
    timeout, limit, matcher = entry.get("timeout", 60), entry.get("loop_limit"), entry.get("matcher", "")
    if type(timeout) not in (int, float) or timeout <= 0:
        yield f'"timeout" is {json.dumps(timeout)}; it must be a number of seconds above 0.'
    if limit is not None and not _is_positive_integer(limit):
        yield f'"loop_limit" is {json.dumps(limit)}; it must be a positive integer or null.'
    if not isinstance(entry.get("failClosed", False), bool):
        yield '"failClosed" must be true or false.'
    if not isinstance(matcher, str):
        yield '"matcher" must be a string.'
    elif fault := matcher_fault(matcher):
        yield f'"matcher" {fault}'


def _is_positive_integer(value: object) -> bool:
    return type(value) is int and value > 0


def _name(entry: object) -> str:
    """The command tells an admin which vendor to ask."""
    command = entry.get("command") if isinstance(entry, dict) else None
    return f" ({command[:80]})" if isinstance(command, str) and command else ""
