"""Erasing one person's records for a privacy request, in a way that an audit can tell from tampering."""

import secrets
import socket
from collections import defaultdict
from datetime import datetime

from fleet.errors import FleetError, UsageError
from fleet.formats.codec import Document, to_document
from fleet.formats.draft import Draft
from fleet.formats.identity import load_signer, new_epoch, new_signing_key
from fleet.formats.record import milliseconds, seal
from fleet.store.client.collections import ERASURES, EVENTS
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.client.ingest import deliver
from fleet.store.erasures import ErasedNumbers, Erasure, ErasureKey
from fleet.store.login import login_name
from fleet.store.reading import read_batches, read_managed
from fleet.trail.filters import Filter, query_for
from fleet.trail.numbers import Numbers
from fleet.trail.trust import SIGNED, Judge


@driver_errors()
def count_records_of(db: Database, user: str) -> int:
    return db[EVENTS].count_documents(_records_of(db, user))


@driver_errors()
def erase_user(db: Database, user: str) -> Erasure:
    """Each step is on record before it is taken, so an erasure that is cut short leaves no unexplained gap."""
    query = _records_of(db, user)
    erasure = Erasure(user, login_name(db), logger_time(db), db[EVENTS].count_documents(query))
    entry_id = _put_on_record(db, erasure)
    judge = Judge(db)
    for batch in read_batches(db[EVENTS], query):
        erased: dict[tuple[str, str], Numbers] = defaultdict(Numbers)
        # A forgery in this person's name must not excuse the loss of the record whose number it claims.
        for record in (entry.record for entry in judge.entries(batch) if entry.trust in SIGNED):
            erased[record.machine, record.epoch].add(record.seq, record.seq)
        if erased:
            db[ERASURES].insert_many(
                to_document(ErasedNumbers(entry_id, machine, epoch, numbers.runs()))
                for (machine, epoch), numbers in erased.items()
            )
        db[EVENTS].delete_many({"_id": {"$in": [document["_id"] for document in batch if "_id" in document]}})
    return erasure


@driver_errors()
def list_erasures(db: Database, since: datetime) -> list[Erasure]:
    entries = db[ERASURES].find({"public_key": {"$exists": True}, "at": {"$gte": since}}, sort=[("at", 1)])
    return [read_managed(entry, Erasure) for entry in entries]


def _records_of(db: Database, user: str) -> Document:
    if not user:
        raise UsageError("No user was named.", "Give an OS user name, or an e-mail address.")
    # An admin cannot erase the proof of what they erased.
    return {**query_for(db, Filter(user=user, probes=True)), "event": {"$ne": "erase"}}


def _put_on_record(db: Database, erasure: Erasure) -> str:
    """In the erasures, which never expire, and in the trail, under a key that is made for this and then forgotten."""
    signer, host, entry_id = load_signer(new_signing_key(), new_epoch()), socket.gethostname(), secrets.token_hex(16)
    key = ErasureKey(signer.machine, signer.public_key, host)
    db[ERASURES].insert_one({"_id": entry_id, **to_document(key), **to_document(erasure)})
    draft = Draft(event="erase", text=f"Erased the records of {erasure.user} ({erasure.records}).")
    envelope = {"host": host, "user": erasure.by, "release": "", "scope": "logger"}
    sealed = seal(signer, draft, record_id=entry_id, seq=1, time_ms=milliseconds(erasure.at), **envelope)
    if refused := deliver(db, [sealed]).refused:
        raise FleetError(
            f"The erasure could not be recorded: {refused[0]}", "Nothing was erased. Run `fleet logger setup`."
        )
    return entry_id
