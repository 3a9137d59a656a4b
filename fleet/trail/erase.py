"""Erasing one person's records for a privacy request, in a way that an audit can tell from tampering."""

import secrets
import socket
from collections import defaultdict

from fleet.errors import FleetError, UsageError
from fleet.formats.draft import Draft
from fleet.formats.identity import load_signer, new_epoch, new_signing_key
from fleet.formats.record import milliseconds, seal
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.client.ingest import deliver
from fleet.store.login import login_name
from fleet.store.records.conditions import Conditions, Differs
from fleet.store.records.erasures import ErasedNumbers, Erasure, ErasureKey, add_erasure, delete_records
from fleet.store.records.search import count_records, read_unsorted
from fleet.trail.audit.number_set import NumberSet
from fleet.trail.filters import Filter, conditions_of
from fleet.trail.trust import SIGNED, Entry, Verifier


def count_records_of(db: Database, user: str) -> int:
    return count_records(db, _records_of(user))


@driver_errors()
def erase_user(db: Database, user: str) -> Erasure:
    """Record the erasure, and then delete the user's records."""
    erasure = Erasure(user, login_name(db), logger_time(db), count_records_of(db, user))
    erasure_id = _record_erasure(db, erasure)
    verifier = Verifier(db)
    for batch in read_unsorted(db, _records_of(user)):
        delete_records(db, batch, _numbers_of(verifier.entries(batch), erasure_id))
    return erasure


def _records_of(user: str) -> Conditions:
    if not user:
        raise UsageError("No user was named.", "Give an OS user name, or an e-mail address.")
    # An admin cannot erase the proof of what they erased.
    return [*conditions_of(Filter(user=user, probes=True)), Differs("event", "erase")]


def _numbers_of(entries: list[Entry], erasure_id: str) -> list[ErasedNumbers]:
    erased: dict[tuple[str, str], NumberSet] = defaultdict(NumberSet)
    # A forgery in this person's name must not excuse the loss of the record whose number it claims.
    for record in (entry.record for entry in entries if entry.trust in SIGNED):
        erased[record.machine, record.epoch].add(record.seq, record.seq)
    return [ErasedNumbers(erasure_id, machine, epoch, numbers.runs()) for (machine, epoch), numbers in erased.items()]


def _record_erasure(db: Database, erasure: Erasure) -> str:
    """Add it to the log of erasures, which never expires, and to the trail, under a one-time key. Returns its id."""
    signer, host, erasure_id = load_signer(new_signing_key(), new_epoch()), socket.gethostname(), secrets.token_hex(16)
    add_erasure(db, erasure_id, erasure, ErasureKey(signer.machine, signer.public_key, host))
    draft = Draft(event="erase", text=f"Erased the records of {erasure.user} ({erasure.records}).")
    envelope = {"host": host, "user": erasure.by, "release": "", "scope": "logger"}
    sealed = seal(signer, draft, record_id=erasure_id, seq=1, time_ms=milliseconds(erasure.at), **envelope)
    if refused := deliver(db, [sealed]).refused:
        raise FleetError(
            f"The erasure could not be recorded: {refused[0]}", "Nothing was erased. Run `fleet logger setup`."
        )
    return erasure_id
