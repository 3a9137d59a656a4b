"""Records on stdout, in each format."""

import sys
from collections.abc import Callable
from datetime import datetime
from enum import StrEnum

from msgspec import UNSET

from fleet.formats.record import moment_of
from fleet.terminal.output import print_table
from fleet.trail.export.csv import csv_header, csv_rows
from fleet.trail.export.jsonl import json_lines
from fleet.trail.export.otlp import otlp_requests
from fleet.trail.timeline import subject_of
from fleet.trail.trust import PASSING, Entry

Sink = Callable[[list[Entry]], None]
COLORS = {"deny": "red", "ask": "yellow", "monitor": "cyan"}
# Enough to know a command by. JSON and CSV have all of it.
DETAIL_LENGTH = 160


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    otlp = "otlp"


def local_time(moment: datetime) -> str:
    return max(moment, moment_of(86_400_000)).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def shortened(text: str, length: int = DETAIL_LENGTH) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def marked(trust: str, text: str) -> str:
    """The mark comes first, where no untrusted text can push it out of sight."""
    return text if trust == "sound" else f"[{trust if trust in PASSING else trust.upper()}] {text}"


def printer(style: Format) -> Sink:
    if style is Format.table:
        return _table_printer()
    if style is Format.jsonl:
        return lambda entries: _write(json_lines(entries))
    if style is Format.csv:
        _write(csv_header())
        return lambda entries: _write(csv_rows(entries))
    return lambda entries: _write(b"".join(otlp_requests(entries)))


def _write(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def _table_printer() -> Sink:
    headers = ("TIME", "MACHINE", "USER", "EVENT", "DECISION", "RULE", "DETAIL")
    widths: list[int] = []

    def show(entries: list[Entry]) -> None:
        if entries:
            widths[:] = print_table(headers, map(_row, entries), COLORS, continuing=widths)

    return show


def _row(entry: Entry) -> list[str]:
    record = entry.record
    result = f"exit {record.exit_code}" if record.exit_code is not UNSET else record.status
    detail = "  ".join(filter(None, (shortened(subject_of(record)), result and f"({shortened(result, 40)})")))
    labels = (entry.name, record.user, record.event, record.outcome, record.rule)
    when = marked(entry.trust, local_time(moment_of(record.time)))
    return [when, *(shortened(label, 64) for label in labels), detail]
