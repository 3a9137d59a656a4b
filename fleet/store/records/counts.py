"""Counting activity inside the logger, with one aggregation."""

from typing import Any, NamedTuple

from fleet.agents.registry import ADAPTERS, DEFAULT_AGENT
from fleet.formats.action import Kind
from fleet.formats.codec import Document
from fleet.formats.draft import ACTION_FIELDS
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.records.conditions import Conditions, hint_for, query_for

TIMEOUT_MS = 600_000
MAX_RANKED = 20_000
# The query that leaves them out has a size limit.
MAX_REPEATED_DENIALS = 100_000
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


class Counts(NamedTuple):
    total: Activity
    # By the start of each period that has records, in milliseconds. These have no name.
    by_period: dict[int, Activity]
    by_user: list[Activity]
    by_project: list[Activity]
    by_model: list[Activity]
    by_rule: list[Activity]


@driver_errors()
def count_activity(
    db: Database, conditions: Conditions, excluded_ids: list[str], period_starts: list[int], top: int
) -> Counts:
    """Have MongoDB count the matching records. `top` bounds each ranking, 0 for no bound."""
    period_of_slot = {"$max": {"$filter": {"input": period_starts, "cond": {"$lte": ["$$this", "$_id.slot"]}}}}
    busiest = {"records": -1, "_id": 1}
    limit = {"$limit": top or MAX_RANKED}
    rankings = {
        **{field: [*_totals_by(f"$_id.{field}"), {"$sort": busiest}, limit] for field in ("user", "project", "model")},
        "rule": [*_EACH_RULE, *_totals_by(_text("_id.rules")), {"$sort": {"denied": -1, **busiest}}, limit],
    }
    query = {**query_for(db, conditions), "_id": {"$nin": excluded_ids, "$type": "string"}}
    pipeline: list[Document] = [
        {"$match": query},
        _sums(_repeated_denials(db, query)),
        {"$facet": {"total": _totals_by(""), "time": _totals_by(period_of_slot), **rankings}},
    ]
    (found,) = db[EVENTS].aggregate(pipeline, allowDiskUse=True, maxTimeMS=TIMEOUT_MS, **hint_for(conditions))
    return Counts(
        total=_activity("", next(iter(found["total"]), {})),
        by_period={row["_id"]: _activity("", row) for row in found["time"]},
        **{f"by_{field}": [_activity(row["_id"], row) for row in found[field]] for field in rankings},
    )


def _repeated_denials(db: Database, query: Document) -> list[str]:
    """The ids of the records that deny an action which another record denies too, as when two scripts do.

    Of like actions, each hook denies each at most once. So the hook with the most denials has their number.
    """
    action = {field: f"${field}" for field in ("machine", "user", *ACTION_FIELDS)}
    hook = {"$cond": [_has_type("$denied_by", "string"), ["$denied_by", "$rule"], None]}
    pipeline: list[Document] = [
        {"$match": {**query, "decision": "deny"}},
        {"$group": {"_id": {"action": action, "hook": hook}, "ids": {"$push": "$_id"}, "count": {"$sum": 1}}},
        {"$sort": {"count": -1, "_id.hook": 1}},
        {"$group": {"_id": "$_id.action", "hooks": {"$push": {"ids": "$ids"}}}},
        {"$unwind": {"path": "$hooks", "includeArrayIndex": "place"}},
        {"$match": {"place": {"$gt": 0}}},
        {"$unwind": "$hooks.ids"},
        {"$limit": MAX_REPEATED_DENIALS},
        {"$project": {"_id": "$hooks.ids"}},
    ]
    return [row["_id"] for row in db[EVENTS].aggregate(pipeline, allowDiskUse=True, maxTimeMS=TIMEOUT_MS)]


def _activity(name: str, row: Document) -> Activity:
    return Activity(name, *(int(row.get(field, 0)) for field in Activity._fields[1:]))


def _count(*conditions: Any) -> Document:
    return {"$sum": {"$cond": [{"$and": list(conditions)}, 1, 0]}}


def _is(field: str, value: str) -> Document:
    return {"$eq": [f"${field}", value]}


def _has_type(expression: str, *types: str) -> Document:
    return {"$in": [{"$type": expression}, list(types)]}


def _text(field: str) -> Document:
    """The field as short text, or "". An unchecked record can hold a value of any type and size."""
    return {"$cond": [_has_type(f"${field}", "string"), {"$substrCP": [f"${field}", 0, 200]}, ""]}


def _is_or_lacks(field: str, value: str) -> Document:
    return {"$eq": [{"$ifNull": [f"${field}", value]}, value]}


def _is_event(agent: str, event: str) -> Document:
    is_agents = _is_or_lacks("agent", agent) if agent == DEFAULT_AGENT.name else _is("agent", agent)
    return {"$and": [_is("event", event), is_agents]}


def _actions(kind: Kind) -> Document:
    """An action can have several records, so it is counted by the one event that its adapter names."""
    events = [
        _is_event(agent, adapter.counted_events[kind])
        for agent, adapter in ADAPTERS.items()
        if kind in adapter.counted_events
    ]
    return _count({"$or": events}, _is_or_lacks("kind", kind), _is_or_lacks("denied_by", ""))


def _tokens(name: str) -> Document:
    events = [_is_event(agent, event) for agent, adapter in ADAPTERS.items() for event in adapter.token_events]
    is_counted = {"$and": [_has_type(f"$tokens.{name}", "int", "long"), {"$or": events}]}
    return {"$sum": {"$cond": [is_counted, f"$tokens.{name}", 0]}}


_COUNTERS = {
    "records": {"$sum": 1},
    "prompts": _actions("prompt"),
    "commands": _actions("command"),
    "edits": _actions("write"),
    "denied": _count(_is("decision", "deny")),
    "asked": _count(_is("decision", "ask")),
    "monitored": _count(_is("decision", "allow"), _has_type("$rule", "string")),
    **{f"{name}_tokens": _tokens(name) for name in _TOKENS},
}
_KEYS = {
    **{field: _text(field) for field in ("user", "project", "model", "conversation", "rule")},
    "slot": {"$subtract": ["$at", {"$mod": ["$at", _SLOT_MS]}]},
    "rules": "$rules",
}
_DECIDED = {"$eq": ["$_id.rules", "$_id.rule"]}
_EACH_RULE: list[Document] = [
    {"$unwind": "$_id.rules"},
    {"$match": {"$expr": _has_type("$_id.rules", "string")}},
    {"$set": {field: {"$cond": [_DECIDED, f"${field}", 0]} for field in ("denied", "asked")}},
]


def _sums(repeated_denials: list[str]) -> Document:
    """One pass over the records. Every breakdown is made from its much smaller result."""
    is_first = {"$not": {"$setIsSubset": [["$_id"], {"$literal": repeated_denials}]}}
    return {"$group": {"_id": _KEYS, **_COUNTERS, "denied": _count(_is("decision", "deny"), is_first)}}


def _totals_by(key: object) -> list[Document]:
    sums = {field: {"$sum": f"${field}"} for field in _COUNTERS}
    return [
        {"$group": {"_id": {"key": key, "conversation": "$_id.conversation"}, **sums}},
        {"$group": {"_id": "$_id.key", "sessions": _count({"$ne": ["$_id.conversation", ""]}), **sums}},
    ]
