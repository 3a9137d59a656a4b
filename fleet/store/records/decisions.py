"""Reading what some machines lately allowed and denied."""

from collections.abc import Collection, Iterator

from fleet.formats.codec import Document
from fleet.formats.draft import FLEET_EVENTS
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.reading import read_batches
from fleet.store.records.search import NEWEST_FIRST


def read_agent_records(
    db: Database, machine_ids: Collection[str], since_ms: int, limit: int
) -> Iterator[list[Document]]:
    """Newest first, without probes and fleet's other own events."""
    return read_batches(db[EVENTS], _query(machine_ids, since_ms), sort=NEWEST_FIRST, limit=limit, batch_size=500)


@driver_errors()
def has_denials(db: Database, machine_ids: Collection[str], since_ms: int, count: int) -> bool:
    """Whether at least so many documents claim to be denials. It checks no signature."""
    return db[EVENTS].count_documents({**_query(machine_ids, since_ms), "decision": "deny"}, limit=count) == count


def _query(machine_ids: Collection[str], since_ms: int) -> Document:
    return {"machine": {"$in": [*machine_ids]}, "at": {"$gte": since_ms}, "event": {"$nin": FLEET_EVENTS}}
