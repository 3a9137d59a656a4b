"""How far a stored document can be believed. Every reader gets its records through here."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import chain
from typing import Literal, NamedTuple

from bson import Timestamp
from msgspec import UNSET, Struct, UnsetType

from fleet.formats.codec import Document, from_document, readable_fields
from fleet.formats.record import RECORD_FORMAT, Record, milliseconds, signature_holds, sort_time
from fleet.store.client.collections import ERASURES
from fleet.store.client.connection import Database
from fleet.store.erasures import ErasureKey
from fleet.store.reading import read_as, read_managed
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
_THREADS = min(os.cpu_count() or 1, 8)


class StoredRecord(Record, frozen=True, kw_only=True, gc=False):
    # The logger's own stamp, which orders arrivals.
    arrived: Timestamp | UnsetType = UNSET


class Entry(Struct, frozen=True, gc=False):
    record: StoredRecord
    trust: Trust
    # The machine's name as an admin confirmed it, or else the host name that the record claims.
    name: str
    # The record as it is stored, with any fields that a newer fleet added. Of a malformed one, what could be read.
    document: Document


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

    def entries(self, documents: list[Document]) -> list[Entry]:
        self._look_up({machine for document in documents if type(machine := document.get("machine")) is str})
        if not self._verify or len(documents) < 32 * _THREADS:
            return self._entries(documents)
        # Checking a signature lets go of the interpreter's lock.
        share = -(-len(documents) // _THREADS)
        with ThreadPoolExecutor(_THREADS) as pool:
            parts = (documents[start : start + share] for start in range(0, len(documents), share))
            return list(chain.from_iterable(pool.map(self._entries, parts)))

    def _entries(self, documents: list[Document]) -> list[Entry]:
        try:
            # All at once is much quicker, and junk is rare.
            records: Iterable[StoredRecord | None] = from_document(documents, list[StoredRecord])
        except ValueError:
            records = (read_as(document, StoredRecord) for document in documents)
        entries = []
        for stored, record in zip(documents, records, strict=True):
            document, shaped = stored, record is not None
            if record is None:
                document = _BLANK | readable_fields(stored, StoredRecord)
                record = from_document(document, StoredRecord)
            key = self._keys.get(record.machine)
            trust: Trust
            if self._verify:
                trust = _trust_in(stored, key, shaped and (self._db is None or _is_stamped(stored)))
            else:
                trust = "unknown-key" if key is None else "unchecked" if shaped else "malformed"
            name = key.label if key and key.label and trust in PASSING else record.host
            entries.append(Entry(record, trust, name, document))
        return entries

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
            for entry in self._db[ERASURES].find({"machine": {"$in": unknown}, "public_key": {"$exists": True}}):
                signer = read_managed(entry, ErasureKey)
                self._keys[signer.machine] = Key(signer.public_key, signer.host)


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
