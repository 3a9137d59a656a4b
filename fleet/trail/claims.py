"""What machines have signed about their own numbering. Without it, a deleted first or last record leaves no gap."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from bson import Timestamp

from fleet.formats.record import signature_holds
from fleet.store.client.collections import CHECKINS
from fleet.store.client.connection import Database, Document
from fleet.store.login import POOL_SIZE
from fleet.store.reading import read_documents
from fleet.store.registry import Machine, sound_registrations

_COUNTERS = ("last_seq", "shipped_seq", "dropped", "rejected")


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
        is_news = entry["received"] >= since and isinstance(entry.get("shipped_seq"), int)
        starts[entry["machine"]][entry["epoch"]] = entry["shipped_seq"] if is_news else None
    reporting = set(db[CHECKINS].distinct("machine", {"machine": {"$in": [*machines]}}))

    def of_machine(machine: Machine) -> list[tuple[str, str, Claims]]:
        epochs = starts.get(machine.id, {})
        ends = _check_in_ends(db, machine, [*epochs], since) if machine.id in reporting else {}
        return [(machine.id, name, _claims(epochs.get(name), name, ends)) for name in {*epochs, *ends}]

    # Each machine takes a few round trips.
    with ThreadPoolExecutor(POOL_SIZE) as pool:
        return chain.from_iterable(list(pool.map(of_machine, machines.values())))


def _claims(start: int | None, epoch: str, ends: dict[str, tuple[Document, Document]]) -> Claims:
    if epoch not in ends:
        return Claims(None if start is None else start + 1)
    oldest, newest = ends[epoch]
    dropped, rejected = (max(newest[name] - (0 if start == 0 else oldest[name]), 0) for name in ("dropped", "rejected"))
    return Claims(
        first=1 + (oldest["last_seq"] if start is None else min(start, oldest["last_seq"])),
        delivered=newest["shipped_seq"],
        numbered=newest["last_seq"],
        is_over=any(other["arrived"] > newest["arrived"] for other, _ in ends.values()),
        dropped=dropped,
        rejected=rejected,
    )


def _check_in_ends(
    db: Database, machine: Machine, epochs: list[str], since: datetime
) -> dict[str, tuple[Document, Document]]:
    """Epoch -> its oldest and newest sound check-ins."""

    def first_sound(order: int, **ours: str) -> Document | None:
        query = {**ours, "machine": machine.id, "arrived": {"$gte": Timestamp(since, 0)}}
        for found in read_documents(db[CHECKINS], query, sort=[("arrived", order)], batch_size=2):
            shaped = type(found.get("epoch")) is str and all(isinstance(found.get(name), int) for name in _COUNTERS)
            if shaped and signature_holds("check-in", found, machine.public_key):
                return found
        return None

    # The newest of all also names its epoch, should the registration have been deleted.
    if (current := first_sound(-1)) is None:
        return {}
    others = filter(None, (first_sound(-1, epoch=name) for name in epochs if name != current["epoch"]))
    return {last["epoch"]: (first_sound(1, epoch=last["epoch"]) or last, last) for last in (current, *others)}
