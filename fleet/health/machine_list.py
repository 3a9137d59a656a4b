"""Reading a list of machines from a file: an MDM's CSV export, or one name a line."""

import csv
import io
import json
import re
from pathlib import Path

from fleet.errors import UsageError

MAX_BYTES = 64 * 1024 * 1024

# The best column first, spelled without case, spaces or punctuation. Intune says "Device name", Jamf "Computer Name".
_NAME_COLUMNS = ("machineid", "hostname", "host", "computername", "devicename", "machine", "name")
_DELIMITERS = ",;\t"


def read_names(path: Path, column: str | None = None) -> list[str]:
    """The names or ids in the file, each once."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MB.", "Export only the column of names.")
        content = path.read_bytes()
        names = parse_names(content.decode(json.detect_encoding(content)), column)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise UsageError(f"{path} is not a list in UTF-8: {error}.", 'Save it as "CSV UTF-8".') from error
    if not names:
        raise UsageError(f"{path} names no machine.", "Give a CSV export, or one host name or machine id a line.")
    return names


def parse_names(text: str, column: str | None = None) -> list[str]:
    # Windows PowerShell's Export-Csv starts with "#TYPE", and "sep=;" is a hint for Excel.
    lines = [line for line in io.StringIO(text, newline=None) if line.strip() and not re.match(r"\s*(#|sep=)", line)]
    if not lines:
        return []
    header, *rows = csv.reader(lines, delimiter=max(_DELIMITERS, key=lines[0].count), skipinitialspace=True)
    index = _column_of_names(header, column)
    cells = [row[0] for row in (header, *rows)] if index is None else [row[index] for row in rows if len(row) > index]
    return list(dict.fromkeys(filter(None, map(str.strip, cells))))


def _column_of_names(header: list[str], column: str | None) -> int | None:
    """The column's index, or None for plain lines. Only one counts, as a machine could take an OS's or user's name."""
    titles = [_simplified(title) for title in header]
    for wanted in _NAME_COLUMNS if column is None else [_simplified(column)]:
        if wanted in titles:
            return titles.index(wanted)
    if column is None and len(header) == 1:
        return None
    missing = "column of host names" if column is None else f'column "{column}"'
    raise UsageError(f"The list has no {missing}.", f"Choose one with --column: {', '.join(header)}.")


def _simplified(title: str) -> str:
    return re.sub(r"[\W_]", "", title).casefold()
