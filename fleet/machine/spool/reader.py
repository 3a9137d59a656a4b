"""Reading the spool from outside the service, which may be writing to it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from fleet.errors import FleetError
from fleet.formats.codec import Document, to_document
from fleet.formats.record import project_of, unseal
from fleet.machine.layout import Layout
from fleet.machine.spool.database import BATCH_RECORDS, SPOOL_NAME, Row, checked_row, format_of
from fleet.machine.spool.pending import Pending, unpack


def local_records(layout: Layout) -> Iterator[Document]:
    """What has not been shipped, oldest first. A record that awaits the signing key has no number or signature."""
    path = layout.spool / SPOOL_NAME
    try:
        path.stat()
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            if format_of(db, path) == 0:
                return
            for row in _all_rows(db, "sealed"):
                yield unseal(row.body)
            for row in _all_rows(db, "keyless"):
                yield _unsigned(unpack(row.body, os.fsdecode(row.user)), layout)
    except FileNotFoundError:
        return
    except (sqlite3.Error, OSError, ValueError) as error:
        raise FleetError(f"Cannot read {path}: {error}", "Only the install's owner may. Run `fleet doctor`.") from error


def _all_rows(db: sqlite3.Connection, table: str) -> Iterator[Row]:
    """In short reads, so that a pager left open does not keep the service's log from being folded in."""
    after = 0
    query = f"SELECT * FROM {table} WHERE position > ? ORDER BY position LIMIT {BATCH_RECORDS}"
    while rows := list(map(checked_row, db.execute(query, (after,)))):
        yield from rows
        after = rows[-1].position


def _unsigned(record: Pending, layout: Layout) -> Document:
    envelope = {"_id": record.id, "time": record.time_ms, "user": record.user, "release": record.release}
    project = {"project": project_of(record.draft.workspace)} if record.draft.workspace else {}
    return {**to_document(record.draft), **envelope, **project, "scope": layout.scope}
