"""Records in the order in which the logger received them, from a position that can be saved and resumed.

The logger stamps a record a moment before it becomes visible, so "everything after the last stamp I saw" can miss
one. A position therefore also holds how many records each of the last seconds had. A second that has gained some is
read again: a record can come twice, with the same id, but none is missed.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fleet.errors import FleetError
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.records.arrivals import count_arrived, count_by_second, read_arrived
from fleet.trail.filters import Filter, conditions_of
from fleet.trail.trust import Entry, Verifier

# Longer than an insert can stall, or the clocks of two shards can sensibly differ.
WATCH_S = 600
# An insert that is under way at the end of a second is over by then, unless the logger stalls.
_SETTLE_S = 0.25
_REMEMBERED_IDS = 100_000


_Second = Annotated[int, Meta(ge=0, lt=2**32)]


class Position(Struct, frozen=True):
    # Seconds since 1970 by the logger's clock: the first one not yet read, and the first that may still gain records.
    start: _Second
    watched: _Second
    # Second -> how many records it had, from `watched` up to `start`.
    counts: dict[_Second, int] = {}


def position_at(moment: datetime | None) -> Position:
    """Where a new reader starts: at that time of arrival, or at the oldest record."""
    second = min(max(int(moment.timestamp()), 0), 2**32 - 1) if moment else 0
    return Position(second, second, {})


def read_arrivals(
    db: Database, wanted: Filter, position: Position, *, verify: bool = True
) -> Iterator[tuple[list[Entry], Position]]:
    """All that has arrived up to now. Save each batch's position only once the batch is safely written.

    The filter's times are not applied: a laptop that was offline sends records from any time.
    """
    conditions, verifier = conditions_of(wanted._replace(since=None, until=None)), Verifier(db, verify=verify)
    end = max(_wait_for_next_second(db), position.start)
    watched = max(position.watched, end - WATCH_S)
    # Counted before anything is read, so that whatever the reading misses shows as a gain next time.
    earlier = _recount(db, position)
    counts = {second: count for second, count in earlier.items() if second >= watched}
    counts.update(count_by_second(db, max(watched, position.start), end))
    for second in sorted(earlier):
        if earlier[second] > position.counts.get(second, 0):
            for batch in read_arrived(db, conditions, second, second + 1):
                yield verifier.entries(batch), position
    for entries in map(verifier.entries, read_arrived(db, conditions, position.start, end)):
        stamp = entries[-1].record.arrived if entries else None
        yield entries, Position(stamp.time, watched, counts) if stamp else position
    yield [], Position(end, watched, counts)


def follow_arrivals(
    db: Database,
    wanted: Filter,
    position: Position,
    shown: Iterable[str],
    on_error: Callable[[FleetError], None],
    *,
    verify: bool = True,
) -> Iterator[list[Entry]]:
    """Records as they arrive, for ever. It skips those whose ids are in `shown`, and those that it yielded lately."""
    recent = OrderedDict.fromkeys(shown)
    while True:
        try:
            for entries, reached in read_arrivals(db, wanted, position, verify=verify):
                yield [entry for entry in entries if entry.record.id not in recent]
                position = reached
                recent.update(dict.fromkeys(entry.record.id for entry in entries))
                while len(recent) > _REMEMBERED_IDS:
                    recent.popitem(last=False)
        except FleetError as error:
            on_error(error)


@driver_errors()
def _wait_for_next_second(db: Database) -> int:
    """Wait until the logger's current second is over, and return the next one."""
    now = logger_time(db).timestamp()
    time.sleep(1 - now % 1 + _SETTLE_S)
    return int(now) + 1


def _recount(db: Database, position: Position) -> dict[int, int]:
    """How many records each of the watched seconds has now."""
    if position.watched >= position.start:
        return {}
    counts = {second: count for second, count in position.counts.items() if second < position.start}
    # One total is much cheaper than a count for each second, and nearly always shows that nothing came late.
    if count_arrived(db, position.watched, position.start) == sum(counts.values()):
        return counts
    return count_by_second(db, position.watched, position.start)
