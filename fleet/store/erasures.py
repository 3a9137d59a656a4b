"""The documents in the collection of erasures. One holds an `Erasure` with its key, and others its numbers."""

from datetime import datetime

from msgspec import Struct


class Erasure(Struct, frozen=True):
    user: str
    by: str
    at: datetime
    records: int = 0


class ErasureKey(Struct, frozen=True):
    """What signed the erasure's own record in the trail."""

    machine: str
    public_key: str
    host: str = ""


class ErasedNumbers(Struct, frozen=True):
    # The id of the erasure's document.
    erasure: str
    machine: str
    epoch: str
    # The first and the last number of each run.
    numbers: list[tuple[int, int]] = []
