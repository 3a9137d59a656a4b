"""hooks.json: validating one as Cursor will, and merging our entries into one that other vendors write too.

The idle supervisor loads this module, so the schema is imported only where a file is validated.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fleet.errors import FleetError, UsageError

if TYPE_CHECKING:
    from fleet.agents.adapter import Entries

# Cursor ignores keys that it does not know, so each entry of ours says whose it is.
MARK = {"managed_by": "cursor-fleet"}
MAX_BYTES = 1024 * 1024

# A vendor that rewrites the file may drop the mark. The path in the command still tells.
_OUR_COMMAND = re.compile(r"(cursor-fleet|CursorFleet)[/\\]current[/\\](hook|launch)\.py\b|[/\\]cursor-fleet-hook\b")
_STRING_OR_COMMENT = re.compile(r'("(?>(?:[^"\\\n]++|\\.)*)"?)|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_COMMENT_OPENER = re.compile(r"/(?=[/*])")


def read_file(path: Path) -> bytes:
    """A file that the user named, read to just past the size limit."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def faults(content: bytes, *, allow_unknown_events: bool = False) -> list[str]:
    """Why Cursor would discard this file. One fault is enough to turn off every vendor's hooks."""
    from fleet.agents.cursor.schema import document_faults

    if len(content) > MAX_BYTES:
        return [f"The file is over {MAX_BYTES // 1024} KB, far more than any hooks.json needs."]
    if (encoding := json.detect_encoding(content)) != "utf-8":
        saved_as = "UTF-8 with a byte order mark" if encoding == "utf-8-sig" else encoding.upper()
        return [f"The file is saved as {saved_as}. Save it as UTF-8 with no byte order mark."]
    text = content.decode(errors="replace")
    try:
        return document_faults(_parse(_as_cursor_strips(text)), allow_unknown_events=allow_unknown_events)
    except ValueError as error:
        return _strings_read_as_comments(text) or [str(error)]


def cautions(content: bytes) -> list[str]:
    """What Cursor would silently misread in a file that it loads."""
    text = content.decode(errors="replace")
    found = _strings_read_as_comments(text)
    try:
        _as_written(content)
    except ValueError as error:
        found.append(str(error))
    return found


def is_readable(content: bytes) -> bool:
    """Whether it holds a JSON object, whatever is wrong inside that."""
    try:
        return bool(content.strip()) and isinstance(_as_written(content), dict)
    except ValueError:
        return False


def has_comments(content: bytes) -> bool:
    text = content.decode(json.detect_encoding(content), errors="replace")
    return _without_comments(text) != text


def our_entries(content: bytes) -> "Entries":
    return _select(content, is_ours)


def other_entries(content: bytes) -> "Entries":
    return _select(content, lambda entry: not is_ours(entry))


def is_ours(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    return MARK.items() <= entry.items() or bool(_OUR_COMMAND.search(str(entry.get("command", ""))))


def merge(existing: bytes | None, entries: "Entries", *, allow_unknown_events: bool = False) -> bytes:
    """`existing` with our entries replaced by `entries`, and every other entry and key kept.

    What only concerns how the file was saved (its encoding, a missing version, an unescaped `//`) is put right.
    """
    from fleet.agents.cursor.schema import document_faults

    try:
        document = _as_written(existing or b"")
    except ValueError as error:
        raise FleetError(f"hooks.json cannot be read. {error}", "Correct the file, or move it aside.") from error
    if (
        existing
        and not faults(existing, allow_unknown_events=allow_unknown_events)
        and our_entries(existing) == entries
    ):
        return existing
    if isinstance(document, dict):
        document = {"version": 1, **document} if "version" not in document else document
        if isinstance(document.setdefault("hooks", {}), dict):
            document["hooks"] = _replace_ours(document["hooks"], entries)
    # Taking our entries out must work whatever state the others are in.
    found = document_faults(document, allow_unknown_events=allow_unknown_events)
    if found and (entries or not isinstance(document, dict)):
        raise FleetError(
            f"Cursor would discard hooks.json, and every vendor's hooks with it. {' '.join(found)}",
            "Correct or remove what is named. Nothing was written.",
        )
    return render(document)


class Rejected(NamedTuple):
    """Other vendors' parts of a file that no Cursor accepts."""

    reasons: list[str]
    # Both are in the form of a hooks.json. Neither has our entries.
    parts: bytes
    rest: bytes


def rejected_in(content: bytes) -> Rejected | None:
    from fleet.agents.cursor.schema import document_faults, split_rejected

    if not is_readable(content):
        return None
    document = {"version": 1, "hooks": {}, **_as_written(content)}
    if isinstance(document["hooks"], dict):
        document["hooks"] = _replace_ours(document["hooks"], {})
    rest, parts = split_rejected(document)
    return (
        Rejected(document_faults(document, allow_unknown_events=True), render(parts), render(rest)) if parts else None
    )


def unknown_events(content: bytes) -> list[str]:
    """The events in a file that we do not know. A newer Cursor may."""
    from fleet.agents.cursor.events import EVENTS

    hooks = _as_written(content).get("hooks") if is_readable(content) else None
    return [event for event in hooks if event not in EVENTS] if isinstance(hooks, dict) else []


def with_entries(existing: bytes, entries: "Entries") -> bytes:
    """As `merge`, but with no check of the result, which needs a library. Raises ValueError."""
    document = _as_written(existing)
    if not isinstance(document, dict) or not isinstance(document.get("hooks"), dict):
        raise ValueError("The file has no hooks.")
    return render({**document, "hooks": _replace_ours(document["hooks"], entries)})


def render(document: object) -> bytes:
    # Cursor strips comments without regard to strings, but leaves an escaped slash alone.
    return _COMMENT_OPENER.sub(r"\\u002f", json.dumps(document, indent=2)).encode() + b"\n"


def _replace_ours(hooks: dict[str, Any], entries: "Entries") -> dict[str, Any]:
    merged = {}
    for event in {**hooks, **entries}:
        present = hooks.get(event, [])
        if not isinstance(present, list):
            merged[event] = present
        elif kept := [entry for entry in present if not is_ours(entry)] + entries.get(event, []):
            merged[event] = kept
        elif not present:
            merged[event] = []
    return merged


def _select(content: bytes, wanted: Callable[[object], bool]) -> "Entries":
    try:
        document = _as_written(content)
    except ValueError:
        return {}
    hooks = document.get("hooks") if isinstance(document, dict) else None
    if not isinstance(hooks, dict):
        return {}
    chosen = {
        event: [entry for entry in listed if isinstance(entry, dict) and wanted(entry)]
        for event, listed in hooks.items()
        if isinstance(listed, list)
    }
    return {event: listed for event, listed in chosen.items() if listed}


def _as_written(content: bytes) -> Any:
    """The document that its author meant. ValueError where writing it back would lose something."""
    if len(content) > MAX_BYTES:
        raise ValueError(faults(content)[0])
    try:
        text = _without_comments(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Line {line} is not UTF-8. Save the file as UTF-8.") from error
    return _parse(text, _unique_keys) if text.strip() else {}


def _parse(text: str, make_object: Callable[[list[tuple[str, Any]]], Any] = dict) -> Any:
    try:
        return json.loads(text, object_pairs_hook=make_object, parse_float=_number, parse_constant=_number)
    except json.JSONDecodeError as error:
        trailing_comma = re.search(r",\s*[]}]", text[: error.pos + 1].rstrip()[-200:] + text[error.pos + 1 :][:200])
        cause = "a comma before a closing bracket" if trailing_comma else error.msg.removesuffix(" at").lower()
        raise ValueError(f"Line {error.lineno}, column {error.colno} is not JSON: {cause}.") from error
    except RecursionError as error:
        raise ValueError("The file is nested too deeply.") from error


def _number(text: str) -> float:
    """JavaScript has one kind of number, so 1.0 is an integer there."""
    value = float(text)
    if value - value != 0:
        raise ValueError(f"{text} is not a JSON number.")
    return int(value) if value.is_integer() else value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{json.dumps(key)} is given twice in one object, and Cursor reads only the last.")
    return dict(pairs)


def _as_cursor_strips(text: str) -> str:
    text = re.sub(r"//[^\r\n\u2028\u2029]*", "", text)
    return re.sub(r"/\*.*?(\*/|\Z)", lambda found: _blank(found[0]) if found[1] else found[0], text, flags=re.DOTALL)


def _without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or _blank(found[0]), text)


def _blank(comment: str) -> str:
    """Keep its line breaks, so that a later fault is reported on the right line."""
    return "\n" * comment.count("\n")


def _strings_read_as_comments(text: str) -> list[str]:
    last_closer = text.rfind("*/")
    for found in _STRING_OR_COMMENT.finditer(text):
        string = found[1] or ""
        if "//" in string or ("/*" in string and last_closer >= found.start() + string.index("/*") + 2):
            line = text.count("\n", 0, found.start()) + 1
            return [f"Line {line}: Cursor takes the // or /* in {string[:80]} for a comment. Write the / as \\u002f."]
    return []
