"""Activity in a window of time. The logger counts it, once we have checked the newest records' signatures."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from fleet.errors import FleetError, UsageError
from fleet.formats.record import milliseconds, moment_of
from fleet.store.client.connection import Database
from fleet.store.records.conditions import Conditions
from fleet.store.records.counts import Activity, count_activity
from fleet.store.records.search import read_newest_first
from fleet.trail.filters import Filter, conditions_of
from fleet.trail.trust import PASSING, Verifier

Period = Literal["day", "hour"]
DEFAULT_WINDOW = timedelta(days=7)
MAX_PERIODS = 4000
# The logger cannot check a signature, so this many of the newest records are fetched to be checked.
DEFAULT_CHECKED_RECORDS = 10_000
# The query that leaves them out has a size limit.
MAX_FAILING = 200_000


class Stats(NamedTuple):
    since: datetime
    until: datetime
    total: Activity
    # Oldest first, with the quiet ones too.
    by_time: list[Activity]
    # The busiest first.
    by_user: list[Activity]
    by_project: list[Activity]
    by_model: list[Activity]
    # `records` is how often it matched; `denied` and `asked` how often it decided. The one that denies most is first.
    by_rule: list[Activity]
    # Records that failed a check, and are not counted.
    failing: int
    # Records that are counted although no admin has confirmed their machine, or although nobody checked them.
    unconfirmed: int
    unchecked: int


def gather_stats(
    db: Database, wanted: Filter, period: Period = "day", top: int = 10, check: int | None = DEFAULT_CHECKED_RECORDS
) -> Stats:
    """Count the matching records. `top` bounds each ranking (0: no bound), and `check` the signatures (None: all)."""
    until = wanted.until or datetime.now(UTC) + timedelta(minutes=1)
    since = wanted.since or until - DEFAULT_WINDOW
    conditions = conditions_of(wanted._replace(since=since, until=until))
    starts = list(_period_starts(since, until, period))
    passing, unconfirmed, failing = _check_newest(db, conditions, check)
    total, by_period, users, projects, models, rules = count_activity(db, conditions, failing, starts, top)
    time_format = "%Y-%m-%d" if period == "day" else "%Y-%m-%d %H:00"
    by_time = [
        by_period.get(start, Activity(""))._replace(name=moment_of(start).astimezone().strftime(time_format))
        for start in starts
    ]
    # Records that arrive while we count are not worth a warning.
    unchecked = max(total.records - passing, 0) if passing + len(failing) == check else 0
    return Stats(since, until, total, by_time, users, projects, models, rules, len(failing), unconfirmed, unchecked)


def _check_newest(db: Database, conditions: Conditions, limit: int | None) -> tuple[int, int, list[str]]:
    """How many records pass, how many of those are unconfirmed, and the ids of those that fail."""
    verifier, passing, unconfirmed, failing = Verifier(db), 0, 0, []
    for batch in read_newest_first(db, conditions, limit or 0):
        for entry in verifier.entries(batch):
            passing += entry.trust in PASSING
            unconfirmed += entry.trust == "unconfirmed"
            if entry.trust not in PASSING:
                failing.append(entry.record.id)
        if len(failing) > MAX_FAILING:
            raise FleetError(f"More than {MAX_FAILING:,} records in the window fail their check.", "Run `fleet audit`.")
    return passing, unconfirmed, failing


def _period_starts(since: datetime, until: datetime, period: Period) -> Iterator[int]:
    length = timedelta(days=1) if period == "day" else timedelta(hours=1)
    if until - since > MAX_PERIODS * length:
        raise UsageError(f"The window is longer than {MAX_PERIODS:,} {period}s.", "Ask for a shorter one.")
    start = since.astimezone().replace(minute=0, second=0, microsecond=0)
    if period == "day":
        # With no zone attached, a day later is the next midnight even when the clocks change.
        start = start.replace(hour=0, tzinfo=None)
    while start.astimezone() < until:
        yield milliseconds(start.astimezone())
        start += length
