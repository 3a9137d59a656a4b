"""The conditions that select records, and the MongoDB query for them. `fleet.trail.filters` tests them in Python."""

import re
from collections.abc import Sequence

from msgspec import Struct

from fleet.formats.codec import Document
from fleet.store.client.connection import Database
from fleet.store.registry import find_machines


class Equals(Struct, frozen=True):
    field: str
    value: str


class Differs(Struct, frozen=True):
    field: str
    value: str


class Exists(Struct, frozen=True):
    field: str


class HasItem(Struct, frozen=True):
    """The field is a list with this item."""

    field: str
    item: str


class HasText(Struct, frozen=True):
    """The field holds this plain text anywhere, in either case."""

    field: str
    text: str


class Since(Struct, frozen=True):
    """The record's sort time is this or later."""

    time_ms: int


class Before(Struct, frozen=True):
    time_ms: int


class FromMachine(Struct, frozen=True):
    # As `machines_named` takes it.
    name: str


class AnyOf(Struct, frozen=True):
    choices: "Sequence[Condition]"


Condition = Equals | Differs | Exists | HasItem | HasText | Since | Before | FromMachine | AnyOf
# A record must meet all of them.
Conditions = Sequence[Condition]


def query_for(db: Database, conditions: Conditions) -> Document:
    return {"$and": [_clause(db, condition) for condition in conditions]} if conditions else {}


def hint_for(conditions: Conditions) -> Document:
    """Force the time index where no condition has an index of its own. MongoDB would waste time trying the others."""
    return {} if any(map(_has_index, conditions)) else {"hint": "time"}


def _clause(db: Database, condition: Condition) -> Document:
    match condition:
        case Equals(field, value) | HasItem(field, value):
            return {field: value}
        case Differs(field, value):
            return {field: {"$ne": value}}
        case Exists(field):
            return {field: {"$exists": True}}
        case HasText(field, text):
            return {field: {"$regex": re.escape(text), "$options": "i"}}
        case Since(time_ms):
            return {"at": {"$gte": time_ms}}
        case Before(time_ms):
            return {"at": {"$lt": time_ms}}
        case FromMachine(name):
            return {"machine": {"$in": [machine.id for machine in find_machines(db, name)]}}
        case AnyOf(choices):
            return {"$or": [_clause(db, choice) for choice in choices]}


def _has_index(condition: Condition) -> bool:
    if isinstance(condition, AnyOf):
        return all(map(_has_index, condition.choices))
    # The index of decisions leaves out what was allowed with no rule, which is nearly every record.
    return isinstance(condition, Equals | Exists | HasItem | FromMachine) and condition != Equals("decision", "allow")
