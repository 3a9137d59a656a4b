"""Is the trail whole? Every signature is checked, and every number that a machine gave out is accounted for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from fleet.errors import UsageError
from fleet.formats.codec import Document
from fleet.store.client.collections import ERASURES, EVENTS
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.erasures import ErasedNumbers, Erasure
from fleet.store.reading import read_batches, read_managed
from fleet.store.registry import Machine, find_machines, list_machines
from fleet.store.setup import retention_horizon
from fleet.trail.claims import Claims, read_claims
from fleet.trail.erase import list_erasures
from fleet.trail.numbers import Numbers
from fleet.trail.trust import SIGNED, Entry, Judge

# docs/trail.md says what each means.
Kind = Literal["forged", "altered", "missing", "dropped", "rejected", "duplicated", "unconfirmed", "newer"]
MAX_EXAMPLES = 10
# Beyond so many ids that no machine has, forgeries are counted together.
MAX_STRANGERS = 1000
# A batch takes less than this to be stored, or to expire once it is due.
_MARGIN = timedelta(minutes=10)


@dataclass
class Finding:
    kind: Kind
    count: int = 0
    # The first few: record ids, or an epoch with a run of its numbers.
    examples: list[str] = field(default_factory=list)


@dataclass
class MachineAudit:
    machine: str
    name: str
    # Signed by this machine and unchanged.
    sound: int = 0
    # Numbered by the machine, and still in its spool at its last check-in.
    waiting: int = 0
    findings: list[Finding] = field(default_factory=list)

    def add(self, kind: Kind, count: int, *examples: str) -> None:
        if count <= 0:
            return
        finding = next((finding for finding in self.findings if finding.kind == kind), None)
        if finding is None:
            self.findings.append(finding := Finding(kind))
        finding.count += count
        finding.examples += examples[: MAX_EXAMPLES - len(finding.examples)]


class Audit(NamedTuple):
    # Whatever was received from this moment on must be there.
    since: datetime
    records: int
    # Those with findings first.
    machines: list[MachineAudit]
    erasures: list[Erasure]


@dataclass
class _Epoch:
    """What is known of one run of a machine's numbers."""

    present: Numbers = field(default_factory=Numbers)
    # The lowest number that is known not to have expired, and the highest that is known to have been delivered.
    first: int | None = None
    last: int = 0
    claims: Claims = field(default_factory=Claims)
    # The events that its `dropped` records own up to.
    dropped: int = 0
    # Number -> ids of the documents that claim it and fail their check.
    suspects: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))

    def expect_from(self, number: int) -> None:
        self.first = number if self.first is None else min(self.first, number)


@driver_errors()
def audit_trail(db: Database, machine: str = "", since: datetime | None = None) -> Audit:
    """`machine` is a name or id. `since` narrows the audit to what was received from then on."""
    started = logger_time(db)
    horizon = max(retention_horizon(db), since or datetime.fromtimestamp(0, UTC))
    machines = {found.id: found for found in (find_machines(db, machine) if machine else list_machines(db))}
    if machine and not machines:
        raise UsageError(f"The logger knows no machine named {machine}.", "See `fleet machines` for names and ids.")
    whose: Document = {"machine": {"$in": [*machines]}} if machine else {}
    ledger = _Ledger(machines, horizon + _MARGIN if horizon != since else horizon)
    # The check-ins come first: whatever they say was delivered is there by the time that we read the records.
    for claimed in read_claims(db, machines, whose, ledger.unexpired_from):
        ledger.expect(*claimed)
    judge = Judge(db)
    for batch in read_batches(db[EVENTS], {**whose, "received": {"$gte": since}} if since else whose):
        for entry in judge.entries(batch):
            ledger.enter(entry)
    # The reading can pass a place before a record lands there, and meet a later one. `since` can split a batch too.
    edges = [{"received": {"$gte": started - _MARGIN}}]
    edges += [{"received": {"$gte": since - _MARGIN, "$lt": since}}] if since else []
    if ledger.has_gaps():
        for batch in read_batches(db[EVENTS], {**whose, "$or": edges}):
            ledger.excuse_late(judge.entries(batch))
    for document in db[ERASURES].find({**whose, "numbers": {"$exists": True}}):
        erased = read_managed(document, ErasedNumbers)
        for first, last in erased.numbers:
            ledger.epochs[erased.machine][erased.epoch].present.add(first, last)
    audits = sorted(ledger.close(), key=lambda audit: (not audit.findings, audit.name, audit.machine))
    return Audit(horizon, ledger.records, audits, list_erasures(db, horizon))


class _Ledger:
    def __init__(self, machines: dict[str, Machine], unexpired_from: datetime) -> None:
        self.machines, self.unexpired_from = machines, unexpired_from
        self.audits = {own_id: MachineAudit(own_id, machine.label) for own_id, machine in machines.items()}
        self.epochs: dict[str, dict[str, _Epoch]] = defaultdict(lambda: defaultdict(_Epoch))
        self.records = 0

    def expect(self, machine: str, name: str, claims: Claims) -> None:
        last = max(claims.delivered, claims.numbered if claims.is_over else 0)
        self.epochs[machine][name] = _Epoch(first=claims.first, last=last, claims=claims)

    def enter(self, entry: Entry) -> None:
        record, trust = entry.record, entry.trust
        self.records += 1
        audit = self._audit_of(entry)
        if trust in SIGNED:
            self._enter_signed(entry, audit)
        elif trust in ("unknown-key", "revoked"):
            audit.add("forged", 1, record.id)
        else:
            epoch = self.epochs[audit.machine].get(record.epoch)
            if epoch is None and len(self.epochs[audit.machine]) >= MAX_STRANGERS:
                audit.add("forged", 1, record.id)
            else:
                self.epochs[audit.machine][record.epoch].suspects[record.seq].append(record.id)

    def _enter_signed(self, entry: Entry, audit: MachineAudit) -> None:
        record, trust = entry.record, entry.trust
        epoch, number = self.epochs[record.machine][record.epoch], record.seq
        if number in epoch.present:
            audit.add("duplicated", 1, record.id)
        epoch.present.add(number, number)
        if record.received and record.received >= self.unexpired_from:
            epoch.expect_from(number)
            epoch.last = max(epoch.last, number)
            if record.event == "dropped":
                epoch.dropped += record.sizes.get("events", 0)
        machine = self.machines.get(record.machine)
        if trust == "newer":
            audit.add("newer", 1, record.id)
        # An admin who retired or revoked a key has seen it.
        elif trust == "unconfirmed" and (machine is None or machine.state == "unconfirmed"):
            audit.add("unconfirmed", 1)
        audit.sound += trust == "sound"

    def _audit_of(self, entry: Entry) -> MachineAudit:
        own_id, name = entry.record.machine, entry.name
        if entry.trust == "unknown-key":
            crowded = len(self.audits) >= len(self.machines) + MAX_STRANGERS
            own_id, name = "" if crowded else own_id[:64], "(unknown key)"
        if own_id not in self.audits:
            self.audits[own_id] = MachineAudit(own_id, name)
        return self.audits[own_id]

    def has_gaps(self) -> bool:
        return any(any(_gaps(epoch)) for epochs in self.epochs.values() for epoch in epochs.values())

    def excuse_late(self, entries: list[Entry]) -> None:
        for record in (entry.record for entry in entries if entry.trust in SIGNED):
            self.epochs[record.machine][record.epoch].present.add(record.seq, record.seq)

    def close(self) -> Iterator[MachineAudit]:
        for own_id, audit in self.audits.items():
            for name, epoch in self.epochs[own_id].items():
                _settle(audit, name, epoch)
            # The key of an erasure is no machine.
            if own_id in self.machines or audit.findings:
                yield audit


def _gaps(epoch: _Epoch) -> Iterator[tuple[int, int]]:
    return epoch.present.gaps(epoch.last + 1 if epoch.first is None else epoch.first, epoch.last)


def _settle(audit: MachineAudit, name: str, epoch: _Epoch) -> None:
    for number, ids in sorted(epoch.suspects.items()):
        # It stands where a record of the machine's should be, or else it was added.
        given_out = max(epoch.last, epoch.claims.numbered)
        altered = int(number not in epoch.present and (0 < number <= given_out + 1 or number - 1 in epoch.present))
        audit.add("altered", altered, *ids[:altered])
        audit.add("forged", len(ids) - altered, *ids[altered:])
        if altered:
            epoch.present.add(number, number)
    rejected = epoch.claims.rejected
    gaps = list(_gaps(epoch))
    places = [f"{name} #{first}" + (f"-{last}" if last > first else "") for first, last in gaps[:MAX_EXAMPLES]]
    absent = sum(last - first + 1 for first, last in gaps)
    audit.add("missing", absent - rejected, *places)
    audit.add("rejected", rejected, *places)
    audit.add("dropped", max(epoch.claims.dropped, epoch.dropped))
    audit.waiting += max(epoch.claims.numbered - epoch.last, 0)
