"""Reading and counting records by their arrival stamps. Times are seconds since 1970, and `end` is left out."""

from collections.abc import Iterator

from bson import Timestamp

from fleet.formats.codec import Document
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.reading import read_ahead, read_batches
from fleet.store.records.conditions import Conditions, query_for


def read_arrived(db: Database, conditions: Conditions, start: int, end: int) -> Iterator[list[Document]]:
    """The matching records that arrived between these seconds, in order of arrival."""
    query = {**query_for(db, conditions), **_between(start, end)}
    return read_ahead(read_batches(db[EVENTS], query, sort=[("arrived", 1)], hint="arrived"))


@driver_errors()
def count_arrived(db: Database, start: int, end: int) -> int:
    return db[EVENTS].count_documents(_between(start, end), hint="arrived")


@driver_errors()
def count_by_second(db: Database, start: int, end: int) -> dict[int, int]:
    stamped = {"$match": {"arrived": {"$type": "timestamp"}}}
    by_second = {"$group": {"_id": {"$tsSecond": "$arrived"}, "count": {"$sum": 1}}}
    rows = db[EVENTS].aggregate([{"$match": _between(start, end)}, stamped, by_second], hint="arrived")
    return {int(row["_id"]): row["count"] for row in rows}


def _between(start: int, end: int) -> Document:
    return {"arrived": {"$gte": Timestamp(start, 0), "$lt": Timestamp(end, 0)}}
