"""Activity in a window of time, counted by the logger."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from fleet.errors import FleetError, UsageError
from fleet.formats.codec import Document
from fleet.formats.record import milliseconds, moment_of
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.reading import read_batches
from fleet.trail.filters import Filter, hint_for, query_for
from fleet.trail.search import NEWEST_FIRST, PATIENCE_MS
from fleet.trail.trust import PASSING, Judge

Period = Literal["day", "hour"]
DEFAULT_WINDOW = timedelta(days=7)
MAX_PERIODS = 4000
# The logger cannot check a signature, so this many of the newest records are fetched to be checked.
CHECKED_RECORDS = 10_000
# The query that leaves them out has a size limit.
MAX_FAILING = 200_000
# Every time zone's days and hours start on one of these.
_SLOT_MS = 15 * 60_000
_TOKENS = ("input", "output", "cache_read", "cache_write")


class Activity(NamedTuple):
    # A user, project, model or rule, or the start of a day or hour in local time. "" where a record has none.
    name: str
    records: int = 0
    sessions: int = 0
    prompts: int = 0
    commands: int = 0
    edits: int = 0
    denied: int = 0
    asked: int = 0
    monitored: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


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
    # Records that are counted although no admin has vouched for their machine, or although nobody checked them.
    unconfirmed: int
    unchecked: int


@driver_errors()
def gather_stats(
    db: Database, wanted: Filter, period: Period = "day", top: int = 10, check: int | None = CHECKED_RECORDS
) -> Stats:
    """`top` bounds each ranking, 0 for no bound. `check` None checks every record's signature."""
    until = wanted.until or datetime.now(UTC) + timedelta(minutes=1)
    since = wanted.since or until - DEFAULT_WINDOW
    query = query_for(db, wanted._replace(since=since, until=until))
    starts = list(_period_starts(since, until, period))
    passing, unconfirmed, failing = _check(db, query, hint_for(wanted), check)
    start_of_slot = {"$max": {"$filter": {"input": starts, "cond": {"$lte": ["$$this", "$_id.slot"]}}}}
    ranked: list[Document] = [{"$sort": {"records": -1, "_id": 1}}, {"$limit": top or 20_000}]
    facets = {
        "total": _totals_by(""),
        "time": _totals_by(start_of_slot),
        **{field: [*_totals_by(f"$_id.{field}"), *ranked] for field in ("user", "project", "model")},
        "rule": [
            *_EACH_RULE,
            *_totals_by(_text("_id.rules")),
            {"$sort": {"denied": -1, "records": -1, "_id": 1}},
            ranked[1],
        ],
    }
    pipeline = [{"$match": {**query, "_id": {"$nin": failing, "$type": "string"}}}, _SUMS, {"$facet": facets}]
    (found,) = db[EVENTS].aggregate(pipeline, allowDiskUse=True, maxTimeMS=5 * PATIENCE_MS, **hint_for(wanted))
    by_start = {row["_id"]: row for row in found["time"]}
    spelling = "%Y-%m-%d" if period == "day" else "%Y-%m-%d %H:00"
    by_time = [_activity(moment_of(at).astimezone().strftime(spelling), by_start.get(at, {})) for at in starts]
    total = _activity("", next(iter(found["total"]), {}))
    users, projects, models, rules = (
        [_activity(row["_id"], row) for row in found[field]] for field in ("user", "project", "model", "rule")
    )
    # Records that arrive while we count are not worth a warning.
    unchecked = max(total.records - passing, 0) if passing + len(failing) == check else 0
    return Stats(since, until, total, by_time, users, projects, models, rules, len(failing), unconfirmed, unchecked)


def _check(db: Database, query: Document, hint: Document, limit: int | None) -> tuple[int, int, list[str]]:
    """How many records pass, how many of those are unconfirmed, and the ids of those that fail."""
    judge, passing, unconfirmed, failing = Judge(db), 0, 0, []
    for batch in read_batches(db[EVENTS], query, sort=NEWEST_FIRST, limit=limit or 0, **hint):
        for entry in judge.entries(batch):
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


def _activity(name: str, row: Document) -> Activity:
    return Activity(name, *(int(row.get(field, 0)) for field in Activity._fields[1:]))


def _count(*conditions: Any) -> Document:
    return {"$sum": {"$cond": [{"$and": list(conditions)}, 1, 0]}}


def _is(field: str, value: str) -> Document:
    return {"$eq": [f"${field}", value]}


def _has_type(expression: str, *types: str) -> Document:
    return {"$in": [{"$type": expression}, list(types)]}


def _text(field: str) -> Document:
    """A record that nobody checked can hold anything."""
    return {"$cond": [_has_type(f"${field}", "string"), {"$substrCP": [f"${field}", 0, 200]}, ""]}


def _tokens(kind: str) -> Document:
    # The response before a stop can repeat its counts.
    counted = {"$and": [{"$in": ["$event", ["stop", "subagentStop"]]}, _has_type(f"$tokens.{kind}", "int", "long")]}
    return {"$sum": {"$cond": [counted, f"$tokens.{kind}", 0]}}


# Each action is counted by the one event that every such action has.
_COUNTERS = {
    "records": {"$sum": 1},
    "prompts": _count(_is("event", "beforeSubmitPrompt")),
    "commands": _count(_is("event", "beforeShellExecution")),
    "edits": _count(_is("event", "afterFileEdit")),
    "denied": _count(_is("decision", "deny")),
    "asked": _count(_is("decision", "ask")),
    "monitored": _count(_is("decision", "allow"), _has_type("$rule", "string")),
    **{f"{kind}_tokens": _tokens(kind) for kind in _TOKENS},
}
_KEYS = {
    **{field: _text(field) for field in ("user", "project", "model", "conversation", "rule")},
    "slot": {"$subtract": ["$at", {"$mod": ["$at", _SLOT_MS]}]},
    "rules": "$rules",
}
# One pass over the records. Every breakdown is made from its much smaller result.
_SUMS = {"$group": {"_id": _KEYS, **_COUNTERS}}
_DECIDED = {"$eq": ["$_id.rules", "$_id.rule"]}
_EACH_RULE: list[Document] = [
    {"$unwind": "$_id.rules"},
    {"$match": {"$expr": _has_type("$_id.rules", "string")}},
    {"$set": {field: {"$cond": [_DECIDED, f"${field}", 0]} for field in ("denied", "asked")}},
]


def _totals_by(key: object) -> list[Document]:
    sums = {field: {"$sum": f"${field}"} for field in _COUNTERS}
    return [
        {"$group": {"_id": {"key": key, "conversation": "$_id.conversation"}, **sums}},
        {"$group": {"_id": "$_id.key", "sessions": _count({"$ne": ["$_id.conversation", ""]}), **sums}},
    ]
