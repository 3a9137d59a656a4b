"""What machines have signed about their sequence numbers, in their registrations and check-ins."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple

from bson import Timestamp
from msgspec import Struct

from fleet.formats.record import signature_holds
from fleet.store.client.collections import CHECKINS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.login import POOL_SIZE
from fleet.store.reading import read_as, read_documents
from fleet.store.registry import Machine, machine_query, signed_registrations


class Counters(Struct, frozen=True):
    """The counters in a check-in of any format. `Health` describes them."""

    arrived: Timestamp
    epoch: str
    last_seq: int
    shipped_seq: int
    dropped: int
    rejected: int


class Numbering(NamedTuple):
    """What one machine signed in a window of time."""

    # Epoch -> how many records it had delivered when it registered, or None if that was before the window. It is not 0
    # where the machine gave its first records to another logger.
    registered: dict[str, int | None]
    # Epoch -> its oldest and its newest check-in.
    check_ins: dict[str, tuple[Counters, Counters]]


@driver_errors()
def read_numbering(db: Database, machines: Collection[Machine], since: datetime) -> dict[str, Numbering]:
    """By machine id, for the window from `since` on."""
    query = machine_query([machine.id for machine in machines])
    registered: dict[str, dict[str, int | None]] = defaultdict(dict)
    for entry in signed_registrations(db, query):
        registered[entry.machine][entry.epoch] = entry.shipped_seq if entry.received >= since else None
    reporting = set(db[CHECKINS].distinct("machine", query))

    def of_machine(machine: Machine) -> tuple[str, Numbering]:
        epochs = registered.get(machine.id, {})
        check_ins = _oldest_and_newest(db, machine, [*epochs], since) if machine.id in reporting else {}
        return machine.id, Numbering(epochs, check_ins)

    # Each machine takes a few round trips.
    with ThreadPoolExecutor(POOL_SIZE) as pool:
        return dict(pool.map(of_machine, machines))


def _oldest_and_newest(
    db: Database, machine: Machine, epochs: list[str], since: datetime
) -> dict[str, tuple[Counters, Counters]]:
    def first_signed(order: int, **fields: str) -> Counters | None:
        query = {**fields, "machine": machine.id, "arrived": {"$gte": Timestamp(since, 0)}}
        for found in read_documents(db[CHECKINS], query, sort=[("arrived", order)], batch_size=2):
            if (counters := read_as(found, Counters)) and signature_holds("check-in", found, machine.public_key):
                return counters
        return None

    # The newest of all also names its epoch, should the registration have been deleted.
    if (current := first_signed(-1)) is None:
        return {}
    others = filter(None, (first_signed(-1, epoch=name) for name in epochs if name != current.epoch))
    return {last.epoch: (first_signed(1, epoch=last.epoch) or last, last) for last in (current, *others)}
