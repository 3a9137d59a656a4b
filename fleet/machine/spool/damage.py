"""A damaged spool is set aside, never deleted, and what can still be read of it is carried over."""

import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from fleet.machine.spool.database import BATCH_RECORDS, SPOOL_NAME, Row, Spool, checked_row, read_totals

SET_ASIDE = "damaged-"


def is_damage(error: Exception) -> bool:
    """Whether the file is corrupt. A full disk, a lock or an I/O error is an OperationalError, and may pass."""
    return type(error) is sqlite3.DatabaseError or str(error).startswith(("no such table", "unsupported file format"))


def set_aside(folder: Path) -> Path:
    """Move the closed spool, with its log, into a folder of its own."""
    aside = Path(tempfile.mkdtemp(prefix=time.strftime(f"{SET_ASIDE}%Y%m%d-%H%M%S-"), dir=folder))
    # The file goes first: SQLite discards a log that has no file, but would trust a file that has lost its log.
    for path in sorted(folder.glob(f"{SPOOL_NAME}*")):
        path.rename(aside / path.name)
    return aside


def carry_over(aside: Path, spool: Spool) -> int:
    """Copy the readable records of a damaged spool into a new one. Returns how many."""
    saved = 0
    uri = f"{(aside / SPOOL_NAME).absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, uri=True)) as db:
        # Without this, SQLite reads nothing of a file that was cut short.
        db.execute("PRAGMA writable_schema = ON")
        with suppress(sqlite3.DatabaseError):
            spool.adopt_counts(read_totals(db))
        for table in ("sealed", "keyless"):
            rows = _readable_rows(db, table)
            while batch := list(islice(rows, BATCH_RECORDS)):
                spool.adopt(batch, is_sealed=table == "sealed")
                saved += len(batch)
    return saved


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[Row]:
    """The rows in order. It skips damaged ones, in larger steps the more of them there are."""
    after, failures = 0, 0
    while after < 1 << 40:
        try:
            # One at a time, because the module reads a row ahead and loses the last good one.
            found = db.execute(f"SELECT * FROM {table} WHERE position > ? ORDER BY position LIMIT 1", (after,))
            if (values := found.fetchone()) is None:
                return
            row = checked_row(values)
        except sqlite3.DatabaseError:
            failures += 1
            after += 1 << failures // 1000
        else:
            after, failures = max(after + 1, row.position), 0
            yield row
