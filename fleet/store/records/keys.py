"""The public keys that records are checked against."""

from datetime import datetime
from typing import NamedTuple

from fleet.store.client.connection import Database
from fleet.store.records.erasures import erasure_keys
from fleet.store.registry import list_machines


class Key(NamedTuple):
    public_key: str
    # The machine's name, or "" until an admin has confirmed the key.
    label: str
    revoked: datetime | None = None


def find_keys(db: Database, machine_ids: set[str]) -> dict[str, Key]:
    """Machine id -> its key. An id that the logger does not know is left out."""
    keys = {}
    for machine in list_machines(db, machine_ids):
        revoked = machine.since if machine.state == "revoked" else None
        keys[machine.id] = Key(machine.public_key, machine.label if machine.confirmed else "", revoked)
    # The record of an erasure is signed with a key of its own.
    if unknown := machine_ids - keys.keys():
        keys.update((key.machine, Key(key.public_key, key.host)) for key in erasure_keys(db, unknown))
    return keys
