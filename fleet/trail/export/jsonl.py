"""Records as JSON lines."""

import io
from collections.abc import Iterable

import orjson

from fleet.formats.codec import Document
from fleet.formats.record import moment_of
from fleet.trail.export.escaping import escape_json
from fleet.trail.trust import Entry

_OPTIONS = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE


def exported_fields(entry: Entry) -> Document:
    """The record with its time as a date, and with the fields that a reader adds."""
    fields = entry.shown_fields()
    fields["time"], fields["trust"], fields["name"] = moment_of(entry.record.time), entry.trust, entry.name
    fields.pop("arrived", None)
    fields.pop("at", None)
    return fields


def json_lines(entries: Iterable[Entry]) -> bytes:
    # Not a list to join: orjson gives each line a buffer of several kilobytes, which is quick only if it is reused.
    lines = io.BytesIO()
    lines.writelines(orjson.dumps(exported_fields(entry), repr, _OPTIONS) for entry in entries)
    return escape_json(lines.getvalue())
