"""Records as JSON lines and as CSV. Both reach terminals and spreadsheets, where their text must stay text."""

import io
import re
from collections.abc import Iterable
from itertools import repeat

import orjson

from fleet.formats.codec import Document
from fleet.formats.record import moment_of
from fleet.trail.trust import Entry

CSV_COLUMNS = (
    *("time", "trust", "name", "user", "email", "project", "event", "tool", "decision", "rule", "command", "path"),
    *("text", "input", "edits", "output", "error", "status", "exit_code", "duration_ms", "rule_action", "rules"),
    *("workspace", "cwd", "conversation", "generation", "parent_conversation", "model", "mcp_server", "tool_use_id"),
    *("subagent_id", "subagent_type", "tokens", "sizes", "oddities", "cursor_version", "host", "machine", "epoch"),
    *("seq", "release", "scope", "received", "_id"),
)
_JSON = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
# JSON escapes the first 32 control characters only. A terminal also acts on these, or reorders text by them.
_UNSAFE = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_UNSAFE_IN_JSON = re.compile(f"[{_UNSAFE}]")
# Each of those holds one of these in UTF-8, and looking for them is far quicker than the pattern.
_HINTS_OF_UNSAFE = (b"\x7f", b"\xc2", b"\xd8", b"\xe2")
_UNSAFE_IN_CSV = re.compile(f"[\x00-\x08\x0b-\x1f{_UNSAFE}]")
_STARTS_A_FORMULA = re.compile(r"\0(?:[=+\-@＝＋－＠\t\n]|\s+[=+\-@＝＋－＠])")
_NUMBERS = ("exit_code", "duration_ms", "seq")


def shown_fields(entry: Entry) -> Document:
    """What an export holds: the record with its time as a date, and the reader's own `trust` and `name`."""
    fields = entry.document.copy()
    fields["time"], fields["trust"], fields["name"] = moment_of(entry.record.time), entry.trust, entry.name
    fields.pop("arrived", None)
    fields.pop("at", None)
    return fields


def json_lines(entries: Iterable[Entry]) -> bytes:
    # Not a list to join: orjson gives each line a buffer of several kilobytes, which is quick only if it is reused.
    lines = io.BytesIO()
    lines.writelines(orjson.dumps(shown_fields(entry), repr, _JSON) for entry in entries)
    return escape_json(lines.getvalue())


def escape_json(text: bytes) -> bytes:
    if not any(hint in text for hint in _HINTS_OF_UNSAFE):
        return text
    return _UNSAFE_IN_JSON.sub(_escaped, text.decode()).encode()


def csv_header() -> bytes:
    # Without the mark, Excel reads UTF-8 in the system's code page.
    return ("\ufeff" + _quoted("\0".join(CSV_COLUMNS))).encode()


def csv_rows(entries: Iterable[Entry]) -> bytes:
    return "".join(map(_csv_row, entries)).encode()


def _csv_row(entry: Entry) -> str:
    values = map(shown_fields(entry).get, CSV_COLUMNS, repeat(""))
    cells = [
        value if type(value) is str else orjson.dumps(value, repr, orjson.OPT_UTC_Z).decode().strip('"')
        for value in values
    ]
    # One look at the whole row spares most rows a look at each cell.
    whole = "\0" + "\0".join(cells)
    if _STARTS_A_FORMULA.search(whole) or not "".join(cells).isprintable():
        cells = [cell if name in _NUMBERS else _as_text(cell) for name, cell in zip(CSV_COLUMNS, cells, strict=True)]
        whole = "\0" + "\0".join(cells)
    return _quoted(whole[1:])


def _quoted(cells: str) -> str:
    """From cells with NUL between them. Quoted throughout, as the csv module would, in a third of its time."""
    return '"' + cells.replace('"', '""').replace("\0", '","') + '"\r\n'


def _as_text(cell: str) -> str:
    printable = _UNSAFE_IN_CSV.sub(_escaped, cell)
    return f"'{printable}" if _STARTS_A_FORMULA.match(f"\0{printable}") else printable


def _escaped(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"
