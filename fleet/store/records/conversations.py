"""Finding conversations, and reading the records of one."""

import re
from collections.abc import Iterator

from fleet.errors import UsageError
from fleet.formats.codec import Document
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.reading import read_batches, read_documents
from fleet.store.records.conditions import Conditions, hint_for, query_for
from fleet.store.records.search import NEWEST_FIRST, PAGE_TIMEOUT_MS


def recent_conversations(db: Database, conditions: Conditions) -> Iterator[str]:
    """The ids of the conversations with a matching record, each once, by their newest such record."""
    query, seen = {"conversation": {"$exists": True}, **query_for(db, conditions)}, set()
    options = {"projection": {"_id": False, "conversation": True}, "batch_size": 500, "max_time_ms": PAGE_TIMEOUT_MS}
    for document in read_documents(db[EVENTS], query, sort=NEWEST_FIRST, **options, **hint_for(conditions)):
        conversation = document.get("conversation")
        if type(conversation) is str and conversation not in seen:
            seen.add(conversation)
            yield conversation


@driver_errors()
def find_conversation(db: Database, prefix: str) -> str | None:
    """The id that is `prefix`, or else the only one that starts with it."""
    if db[EVENTS].count_documents({"conversation": prefix}, limit=1):
        return prefix
    query = {"conversation": {"$exists": True, "$regex": f"^{re.escape(prefix)}"}}
    first, last = (
        next(read_documents(db[EVENTS], query, sort=[("conversation", order)], limit=1), {}).get("conversation")
        for order in (1, -1)
    )
    if first != last:
        raise UsageError(f'Several conversations start with "{prefix}".', "Give more of the id.")
    return first if type(first) is str else None


def read_conversation(db: Database, conversation: str) -> Iterator[list[Document]]:
    """Its records and those of its subagents, newest first."""
    query = {"$or": [{"conversation": conversation}, {"parent_conversation": conversation}]}
    return read_batches(db[EVENTS], query, sort=NEWEST_FIRST, max_time_ms=PAGE_TIMEOUT_MS)
