"""Records in the order in which they happened: a page of the newest, or a stream of all."""

import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from fleet.errors import UsageError
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.reading import BATCH_SIZE, read_ahead, read_batches
from fleet.store.schema import TIME_ORDER
from fleet.trail.filters import Filter, hint_for, query_for
from fleet.trail.trust import PASSING, Entry, Judge

NEWEST_FIRST = [(field, -1) for field, _ in TIME_ORDER]
# No index finds text inside a field, so a page of a text search looks at this much unless it is told where to start.
TEXT_WINDOW = timedelta(days=7)
# The logger gives up on a page after this long.
PATIENCE_MS = 120_000
_CURSOR = re.compile(r"(-?[0-9]{1,18})\.(-?[0-9]{1,18})\.(.+)")


class Page(NamedTuple):
    # The newest first.
    entries: list[Entry]
    # Give this as `before` for the next page. "" on the last one.
    older: str
    # The start of the window that was searched: the filter's, or the one that a text search was given.
    since: datetime | None


@driver_errors()
def find_events(db: Database, wanted: Filter, limit: int = 50, before: str = "", *, verify: bool = True) -> Page:
    """Records that fail a check do not count toward `limit`, so junk pushes nothing off the page.

    Up to `limit` of them come along, marked. `fleet audit` finds them all.
    """
    if wanted.text and not (wanted.since or wanted.conversation):
        wanted = wanted._replace(since=(wanted.until or datetime.now(UTC)) - TEXT_WINDOW)
    entries: list[Entry] = []
    passing = 0
    with closing(_newest_first(db, wanted, before, limit + 1, verify)) as found:
        for entry in found:
            if entry.trust not in PASSING:
                if len(entries) - passing < limit and passing < limit:
                    entries.append(entry)
            elif passing == limit:
                return Page(entries, _cursor_at(entries[-1]), wanted.since)
            else:
                entries.append(entry)
                passing += 1
    return Page(entries, "", wanted.since)


def stream_events(db: Database, wanted: Filter, *, newest: int = 0, verify: bool = True) -> Iterator[list[Entry]]:
    """Every match, or the `newest` so many, oldest first, in batches and in constant memory."""
    with driver_errors():
        query, judge = query_for(db, wanted), Judge(db, verify=verify)
        if newest and (first := db[EVENTS].find_one(query, ["at", "seq"], sort=NEWEST_FIRST, skip=newest - 1)):
            earlier = {"at": first.get("at"), "seq": {"$lt": first.get("seq")}}
            query = {"$and": [query, {"at": {"$gte": first.get("at")}, "$nor": [earlier]}]}
        # Only the check needs these, and they are slow to decode.
        unused = None if verify else {"arrived": False, "at": False}
        for batch in read_ahead(
            read_batches(db[EVENTS], query, sort=TIME_ORDER, projection=unused, **hint_for(wanted))
        ):
            yield judge.entries(batch)


@driver_errors()
def sound_ids(db: Database, record_ids: Collection[str]) -> set[str]:
    """Those of these records that have arrived, signed by a confirmed machine."""
    judge = Judge(db)
    batches = read_batches(db[EVENTS], {"_id": {"$in": [*record_ids]}})
    return {entry.record.id for batch in batches for entry in judge.entries(batch) if entry.trust == "sound"}


def _newest_first(
    db: Database, wanted: Filter, before: str, batch_size: int, verify: bool
) -> Generator[Entry, None, None]:
    query, shown, last_id = query_for(db, wanted), None, ""
    if before:
        if not (cursor := _CURSOR.fullmatch(before)):
            raise UsageError("That is not a place in a list of records.", "Start again from the first page.")
        shown, last_id = (int(cursor[1]), int(cursor[2])), cursor[3]
        later = {"at": shown[0], "seq": {"$gt": shown[1]}}
        query = {"$and": [query, {"at": {"$lte": shown[0]}, "$nor": [later]}]}
    judge = Judge(db, verify=verify)
    options = {"batch_size": min(batch_size, BATCH_SIZE), "max_time_ms": PATIENCE_MS, **hint_for(wanted)}
    for batch in read_batches(db[EVENTS], query, sort=NEWEST_FIRST, **options):
        for entry in judge.entries(batch):
            # Records of several machines can tie. Those up to the cursor's own were on the page before.
            if (entry.record.at, entry.record.seq) != shown:
                yield entry
            elif entry.record.id == last_id:
                shown = None


def _cursor_at(entry: Entry) -> str:
    return f"{entry.record.at}.{entry.record.seq}.{entry.record.id}"
