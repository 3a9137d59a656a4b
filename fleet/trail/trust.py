"""Checking stored documents: their shape, their signature and their key. Every reader gets its records through here."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from typing import Literal

from msgspec import Struct

from fleet.agents.registry import agent_of, meaning_of
from fleet.formats.codec import Document
from fleet.formats.draft import Draft
from fleet.formats.record import RECORD_FORMAT, milliseconds, signature_holds, sort_time
from fleet.store.client.connection import Database
from fleet.store.records.decoding import StoredRecord, decode_malformed, decode_records
from fleet.store.records.keys import Key, find_keys

# docs/records.md says what each means.
Trust = Literal["sound", "unconfirmed", "unchecked", "bad-signature", "unknown-key", "malformed", "revoked", "newer"]
# These have not failed a check, and so count in sessions and statistics.
PASSING: frozenset[Trust] = frozenset({"sound", "unconfirmed", "unchecked"})
# These come from the machine that they name, unchanged, and so account for their sequence numbers.
SIGNED: frozenset[Trust] = frozenset({"sound", "unconfirmed", "newer"})

MAX_ID_LENGTH = 64
_THREADS = min(os.cpu_count() or 1, 8)


class Entry(Struct, frozen=True, gc=False):
    """A record, with the result of its check."""

    record: StoredRecord
    trust: Trust
    # The machine's name as an admin confirmed it, or else the host name that the record claims.
    name: str
    # The record as it is stored, with any fields that a newer fleet added. Of a malformed one, what could be read.
    document: Document

    def shown_fields(self) -> Document:
        """A copy of the document. An agent's record that was signed without `agent` and `kind` gains them."""
        record = self.record
        return self.document | ({} if record.kind else _agent_and_kind(record.agent, record.event, record.tool))


# An export asks this for each of millions of records, and gets few different answers.
@lru_cache(maxsize=64)
def _agent_and_kind(agent: str, event: str, tool: str) -> Document:
    draft = Draft(agent=agent, event=event, tool=tool)
    return {"agent": agent_of(draft), "kind": meaning_of(draft).kind} if agent_of(draft) else {}


class Verifier:
    """Turns documents into entries. It caches the keys that it looks up, so make a new one for each query.

    With no `db` it knows only `keys`, and expects no arrival stamps: that is for the local trail.
    """

    def __init__(self, db: Database | None, keys: Mapping[str, Key] | None = None, *, verify: bool = True) -> None:
        self._db = db
        self._verify = verify
        self._keys: dict[str, Key | None] = dict(keys or {})

    def entries(self, documents: list[Document]) -> list[Entry]:
        self._load_keys({machine for document in documents if type(machine := document.get("machine")) is str})
        if not self._verify or len(documents) < 32 * _THREADS:
            return self._entries(documents)
        # Checking a signature releases the GIL.
        size = -(-len(documents) // _THREADS)
        with ThreadPoolExecutor(_THREADS) as pool:
            parts = (documents[start : start + size] for start in range(0, len(documents), size))
            return list(chain.from_iterable(pool.map(self._entries, parts)))

    def _entries(self, documents: list[Document]) -> list[Entry]:
        entries = []
        for stored, record in zip(documents, decode_records(documents), strict=True):
            document, well_formed = stored, record is not None
            if record is None:
                record, document = decode_malformed(stored)
            key = self._keys.get(record.machine)
            trust: Trust
            if self._verify:
                trust = _trust_in(stored, key, well_formed and (self._db is None or _has_valid_stamps(stored)))
            else:
                trust = "unknown-key" if key is None else "unchecked" if well_formed else "malformed"
            name = key.label if key and key.label and trust in PASSING else record.host
            entries.append(Entry(record, trust, name, document))
        return entries

    def _load_keys(self, machine_ids: set[str]) -> None:
        # A forged id can be of any length, and the query must still fit in a command.
        new = {machine for machine in machine_ids if machine not in self._keys and len(machine) <= MAX_ID_LENGTH}
        if new and self._db is not None:
            self._keys.update(dict.fromkeys(new) | find_keys(self._db, new))


def _trust_in(document: Document, key: Key | None, well_formed: bool) -> Trust:
    if key is None:
        return "unknown-key"
    if not signature_holds("record", document, key.public_key):
        return "bad-signature"
    if isinstance(document.get("v"), int) and document["v"] > RECORD_FORMAT:
        return "newer"
    if not well_formed:
        return "malformed"
    if key.revoked and document["received"] > key.revoked:
        return "revoked"
    return "sound" if key.label else "unconfirmed"


def _has_valid_stamps(record: Document) -> bool:
    """The arrival stamps are not signed, and a wrong one would hide the record from exports or searches by time."""
    if "received" not in record or "arrived" not in record:
        return False
    return bool(record.get("at") == sort_time(record["time"], milliseconds(record["received"])))
