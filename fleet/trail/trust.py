"""How far a stored document can be believed. Every reader gets its records through here."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import chain
from typing import Any, Literal, NamedTuple, get_origin, get_type_hints

from bson import Int64, Timestamp

from fleet.formats.record import RECORD_FORMAT, Record, milliseconds, signature_holds, sort_time
from fleet.store.client.collections import ERASURES
from fleet.store.client.connection import Database, Document
from fleet.store.registry import list_machines

# docs/records.md says what each means.
Trust = Literal["sound", "unconfirmed", "unchecked", "bad-signature", "unknown-key", "malformed", "revoked", "newer"]
# These have not failed a check, and so count in sessions and statistics.
PASSING: frozenset[Trust] = frozenset({"sound", "unconfirmed", "unchecked"})
# These come from the machine that they name, unchanged, and so account for their sequence numbers.
SIGNED: frozenset[Trust] = frozenset({"sound", "unconfirmed", "newer"})

_BLANK: Document = {
    **dict.fromkeys(("_id", "machine", "epoch", "host", "user", "event"), ""),
    **dict.fromkeys(("v", "seq", "time"), 0),
}
_HINTS = get_type_hints(Record, localns={"Timestamp": Timestamp})
_TYPES = {name: str if get_origin(hint) is Literal else get_origin(hint) or hint for name, hint in _HINTS.items()}
_NESTED = frozenset(name for name, kind in _TYPES.items() if kind in (list, dict))
_INTEGERS = frozenset({int, Int64})
_THREADS = min(os.cpu_count() or 1, 8)


class Entry(NamedTuple):
    # Its known fields have the right types, and those of the envelope are there, whatever was stored.
    record: Record
    trust: Trust
    # The machine's name as an admin confirmed it, or else the host name that the record claims.
    name: str


class Key(NamedTuple):
    public_key: str
    # "" until an admin has vouched for it.
    label: str
    revoked: datetime | None = None


class Judge:
    """Remembers the keys that it has looked up, so make a new one for each question put to the logger."""

    def __init__(self, db: Database | None, keys: Mapping[str, Key] | None = None, *, verify: bool = True) -> None:
        self._db = db
        self._verify = verify
        self._keys: dict[str, Key | None] = dict(keys or {})
        # Field names and types that were found right -> those that hold more values. Real records have a few dozen.
        self._layouts: dict[tuple[object, ...], tuple[str, ...]] = {}

    def entries(self, documents: list[Document]) -> list[Entry]:
        self._look_up({machine for document in documents if type(machine := document.get("machine")) is str})
        if not self._verify or len(documents) < 32 * _THREADS:
            return self._entries(documents)
        # Checking a signature lets go of the interpreter's lock.
        share = -(-len(documents) // _THREADS)
        with ThreadPoolExecutor(_THREADS) as pool:
            parts = (documents[start : start + share] for start in range(0, len(documents), share))
            return list(chain.from_iterable(pool.map(self._entries, parts)))

    def _entries(self, documents: Iterable[Document]) -> list[Entry]:
        entries: list[Any] = []
        for document in documents:
            shaped = self._is_shaped(document)
            record = document if shaped else {**_BLANK, **{k: v for k, v in document.items() if _fits(k, v)}}
            key = self._keys.get(record["machine"])
            trust: Trust
            if self._verify:
                trust = _trust_in(document, key, shaped and (self._db is None or _is_stamped(document)))
            else:
                trust = "unknown-key" if key is None else "unchecked" if shaped else "malformed"
            entries.append((record, trust, key.label if key and key.label and trust in PASSING else record["host"]))
        return [*map(Entry._make, entries)]

    def _is_shaped(self, document: Document) -> bool:
        layout = (*document, *map(type, document.values()))
        nested = self._layouts.get(layout)
        if nested is None:
            if not (_BLANK.keys() <= document.keys() and all(_fits(k, document[k]) for k in document if k in _TYPES)):
                return False
            nested = tuple(_NESTED.intersection(document))
            if len(self._layouts) < 10_000:
                self._layouts[layout] = nested
        return not nested or all(map(_fits, nested, map(document.get, nested)))

    def _look_up(self, ids: set[str]) -> None:
        # An id is short, and a query for junk ones must still fit in a command.
        wanted = {machine for machine in ids if machine not in self._keys and len(machine) <= 64}
        if not wanted or self._db is None:
            return
        self._keys.update(dict.fromkeys(wanted))
        for machine in list_machines(self._db, wanted):
            revoked = machine.since if machine.state == "revoked" else None
            self._keys[machine.id] = Key(machine.public_key, machine.label if machine.confirmed else "", revoked)
        # The record of an erasure is signed with a key of its own.
        if unknown := [machine for machine in wanted if self._keys[machine] is None]:
            for erasure in self._db[ERASURES].find({"machine": {"$in": unknown}, "public_key": {"$exists": True}}):
                self._keys[erasure["machine"]] = Key(erasure["public_key"], erasure["host"])


def _trust_in(document: Document, key: Key | None, shaped: bool) -> Trust:
    if key is None:
        return "unknown-key"
    if not signature_holds("record", document, key.public_key):
        return "bad-signature"
    if isinstance(document.get("v"), int) and document["v"] > RECORD_FORMAT:
        return "newer"
    if not shaped:
        return "malformed"
    if key.revoked and document["received"] > key.revoked:
        return "revoked"
    return "sound" if key.label else "unconfirmed"


def _is_stamped(record: Document) -> bool:
    """These are not signed. A wrong one would hide the record from searches by time, or from exports."""
    if "received" not in record or "arrived" not in record:
        return False
    return bool(record.get("at") == sort_time(record["time"], milliseconds(record["received"])))


def _fits(name: str, value: Any) -> bool:
    kind = _TYPES.get(name)
    if kind is list:
        return type(value) is list and {str}.issuperset(map(type, value))
    if kind is dict:
        return type(value) is dict and _INTEGERS.issuperset(map(type, value.values()))
    return type(value) in _INTEGERS if kind is int else type(value) is kind
