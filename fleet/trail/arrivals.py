"""Records in the order in which the logger received them, from a position that can be saved and resumed.

The logger stamps a record a moment before it becomes visible, so "everything after the last stamp I saw" can miss
one. A position therefore also holds how many records each of the last seconds had. A second that has gained some is
read again: a record can come twice, with the same id, but none is missed.
"""

import json
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated

from bson import Timestamp
from msgspec import Meta, Struct
from msgspec.structs import asdict

from fleet.errors import FleetError, UsageError
from fleet.formats.codec import Document, NewerFormatError, from_json, to_json
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.reading import read_ahead, read_batches
from fleet.trail.filters import Filter, query_for
from fleet.trail.trust import Entry, Judge

POSITION_FORMAT = 1
# Longer than an insert can stall, or the clocks of two shards can sensibly differ.
WATCH_S = 600
# An insert that is under way at the end of a second is over by then, unless the logger stalls.
_SETTLE_S = 0.25
_SAVE_EVERY_S = 1
_REMEMBERED_IDS = 100_000


_Second = Annotated[int, Meta(ge=0, lt=2**32)]


class Position(Struct, frozen=True):
    # Seconds since 1970 by the logger's clock: the first one not yet read, and the first that may still gain records.
    start: _Second
    watched: _Second
    # Second -> how many records it had, from `watched` up to `start`.
    counts: dict[_Second, int] = {}


class _PositionFile(Position, frozen=True, kw_only=True, tag_field="format", tag=POSITION_FORMAT):
    # The database and the filters. With others, the position would skip records that they select.
    source: dict[str, str | bool]


def position_at(moment: datetime | None) -> Position:
    """Where a new reader starts: at that time of arrival, or at the oldest record."""
    second = min(max(int(moment.timestamp()), 0), 2**32 - 1) if moment else 0
    return Position(second, second, {})


def read_arrivals(
    db: Database, wanted: Filter, position: Position, *, verify: bool = True
) -> Iterator[tuple[list[Entry], Position]]:
    """All that has arrived up to now. Save each batch's position only once the batch is safely passed on.

    The filter's times are not applied: a laptop that was offline sends records from any time.
    """
    with driver_errors():
        query, judge = query_for(db, wanted._replace(since=None, until=None)), Judge(db, verify=verify)

        def batches(first: int, end: int) -> Iterator[list[Entry]]:
            found = read_batches(db[EVENTS], {**query, **_between(first, end)}, sort=[("arrived", 1)], hint="arrived")
            return map(judge.entries, read_ahead(found))

        end = max(_next_whole_second(db), position.start)
        watched = max(position.watched, end - WATCH_S)
        # Counted before anything is read, so that whatever the reading misses shows as a gain next time.
        earlier = _recount(db, position)
        counts = {second: count for second, count in earlier.items() if second >= watched}
        counts.update(_counts(db, max(watched, position.start), end))
        for second in sorted(earlier):
            if earlier[second] > position.counts.get(second, 0):
                yield from ((entries, position) for entries in batches(second, second + 1))
        for entries in batches(position.start, end):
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
    """Without end, and without the records whose ids are in `shown` or that it gave lately."""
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


def resume_arrivals(
    db: Database, wanted: Filter, path: Path, pass_on: Callable[[list[Entry]], None], *, verify: bool = True
) -> None:
    """Pass on what has arrived since the position in `path`. With no such file, start at the filter's `since`."""
    from filelock import FileLock, Timeout

    chosen = {name: value for name, value in wanted._replace(since=None)._asdict().items() if value}
    source = {"database": db.name, **chosen}
    try:
        with FileLock(f"{path}.lock", timeout=0):
            position = _load_position(path, source) or position_at(wanted.since)
            _save_position(path, source, position)
            saved_at = time.monotonic()
            for entries, reached in read_arrivals(db, wanted, position, verify=verify):
                pass_on(entries)
                if not entries or time.monotonic() - saved_at > _SAVE_EVERY_S:
                    _save_position(path, source, reached)
                    saved_at = time.monotonic()
    except Timeout:
        raise FleetError(f"Another export is using {path}.", "Wait for it to end.") from None


def _next_whole_second(db: Database) -> int:
    now = logger_time(db).timestamp()
    time.sleep(1 - now % 1 + _SETTLE_S)
    return int(now) + 1


def _between(first: int, end: int) -> Document:
    return {"arrived": {"$gte": Timestamp(first, 0), "$lt": Timestamp(end, 0)}}


def _recount(db: Database, position: Position) -> dict[int, int]:
    """One total is much cheaper than a count for each second, and nearly always shows that nothing came late."""
    if position.watched >= position.start:
        return {}
    counts = {second: count for second, count in position.counts.items() if second < position.start}
    if db[EVENTS].count_documents(_between(position.watched, position.start), hint="arrived") == sum(counts.values()):
        return counts
    return _counts(db, position.watched, position.start)


def _counts(db: Database, first: int, end: int) -> dict[int, int]:
    stamped = {"$match": {"arrived": {"$type": "timestamp"}}}
    by_second = {"$group": {"_id": {"$tsSecond": "$arrived"}, "count": {"$sum": 1}}}
    rows = db[EVENTS].aggregate([{"$match": _between(first, end)}, stamped, by_second], hint="arrived")
    return {int(row["_id"]): row["count"] for row in rows}


def _load_position(path: Path, source: Document) -> Position | None:
    try:
        saved = from_json(path.read_bytes(), _PositionFile)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FleetError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    except NewerFormatError as error:
        raise UsageError(f"A newer fleet wrote {path} (format {error.found}).", "Upgrade fleet.") from None
    except ValueError:
        raise UsageError(
            f"{path} is not a position file.", "Name another, or delete it to export from the start."
        ) from None
    if saved.source != source:
        raise UsageError(
            f"{path} belongs to an export of {json.dumps(saved.source)}.",
            "Use the same database and filters, or another position file.",
        )
    return Position(saved.start, saved.watched, saved.counts)


def _save_position(path: Path, source: Document, position: Position) -> None:
    temporary = path.with_name(f".{path.name}.new")
    try:
        with temporary.open("wb") as file:
            file.write(to_json(_PositionFile(**asdict(position), source=source)))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise FleetError(f"Cannot write {path}: {error.strerror}.", "Check the path and the disk.") from None
