"""What machines have signed about their own numbering. Without it, a deleted first or last record leaves no gap."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from bson import Timestamp
from msgspec import Struct

from fleet.formats.codec import Document
from fleet.formats.record import signature_holds
from fleet.store.client.collections import CHECKINS
from fleet.store.client.connection import Database
from fleet.store.login import POOL_SIZE
from fleet.store.reading import read_as, read_documents
from fleet.store.registry import Machine, sound_registrations


class _Numbering(Struct, frozen=True):
    """What a check-in of any format says of its epoch's numbers. `Health` describes them."""

    arrived: Timestamp
    epoch: str
    last_seq: int
    shipped_seq: int
    dropped: int
    rejected: int


class Claims(NamedTuple):
    """What is claimed of one epoch, in a window of time."""

    # Every number from `first` on was delivered in the window, if at all. None where nothing says so.
    first: int | None = None
    delivered: int = 0
    numbered: int = 0
    # A later epoch has begun, so this one's spool is gone, with whatever still waited in it.
    is_over: bool = False
    # How far these totals grew in the window.
    dropped: int = 0
    rejected: int = 0


def read_claims(
    db: Database, machines: Mapping[str, Machine], whose: Document, since: datetime
) -> Iterator[tuple[str, str, Claims]]:
    """Machine, epoch and claims. `whose` is a query that selects at least these machines."""
    # How many records an epoch had delivered when it registered, where that was in the window. One that moves to this
    # logger has given those to another.
    starts: dict[str, dict[str, int | None]] = defaultdict(dict)
    for entry in sound_registrations(db, whose):
        starts[entry.machine][entry.epoch] = entry.shipped_seq if entry.received >= since else None
    reporting = set(db[CHECKINS].distinct("machine", {"machine": {"$in": [*machines]}}))

    def of_machine(machine: Machine) -> list[tuple[str, str, Claims]]:
        epochs = starts.get(machine.id, {})
        ends = _check_in_ends(db, machine, [*epochs], since) if machine.id in reporting else {}
        return [(machine.id, name, _claims(epochs.get(name), name, ends)) for name in {*epochs, *ends}]

    # Each machine takes a few round trips.
    with ThreadPoolExecutor(POOL_SIZE) as pool:
        return chain.from_iterable(list(pool.map(of_machine, machines.values())))


def _claims(start: int | None, epoch: str, ends: dict[str, tuple[_Numbering, _Numbering]]) -> Claims:
    if epoch not in ends:
        return Claims(None if start is None else start + 1)
    oldest, newest = ends[epoch]
    return Claims(
        first=1 + (oldest.last_seq if start is None else min(start, oldest.last_seq)),
        delivered=newest.shipped_seq,
        numbered=newest.last_seq,
        is_over=any(other.arrived > newest.arrived for other, _ in ends.values()),
        dropped=max(newest.dropped - (0 if start == 0 else oldest.dropped), 0),
        rejected=max(newest.rejected - (0 if start == 0 else oldest.rejected), 0),
    )


def _check_in_ends(
    db: Database, machine: Machine, epochs: list[str], since: datetime
) -> dict[str, tuple[_Numbering, _Numbering]]:
    """Epoch -> its oldest and newest sound check-ins."""

    def first_sound(order: int, **ours: str) -> _Numbering | None:
        query = {**ours, "machine": machine.id, "arrived": {"$gte": Timestamp(since, 0)}}
        for found in read_documents(db[CHECKINS], query, sort=[("arrived", order)], batch_size=2):
            if (numbering := read_as(found, _Numbering)) and signature_holds("check-in", found, machine.public_key):
                return numbering
        return None

    # The newest of all also names its epoch, should the registration have been deleted.
    if (current := first_sound(-1)) is None:
        return {}
    others = filter(None, (first_sound(-1, epoch=name) for name in epochs if name != current.epoch))
    return {last.epoch: (first_sound(1, epoch=last.epoch) or last, last) for last in (current, *others)}
