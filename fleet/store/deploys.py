"""What the logger remembers of deploys, beside the desired state: where each came from, and when it was chosen."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from msgspec import Meta, Struct
from pymongo import UpdateOne

from fleet.formats.codec import to_document
from fleet.store.client.collections import DEPLOYS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.desired import Version, host_key
from fleet.store.reading import read_managed


class Origin(Struct, frozen=True, kw_only=True):
    """The checkout and the fleet that a deploy was run from."""

    by: str = ""
    # In seconds since 1970, by the logger's clock.
    issued: int = 0
    fleet_version: str = ""
    # "" outside git. It is handed to git, so it can be nothing but a hash.
    commit: Annotated[str, Meta(pattern=r"\A[0-9a-f]*\Z")] = ""
    # Whether the folder of fleet.yaml differed from that commit.
    dirty: bool = False
    # The commit's nearest ancestors, by which a checkout that lacks the commit can tell that it is behind.
    ancestors: list[str] = []


class _LastChoice(Struct, frozen=True):
    host: str
    issued: int


@driver_errors()
def store_origin(db: Database, release_id: str, runtimes: Mapping[str, str], origin: Origin) -> None:
    """Kept by release and runtime, so that a rollback returns to the earlier deploy's origin too."""
    db[DEPLOYS].replace_one({"_id": f"{release_id} {runtimes[min(runtimes)]}"}, to_document(origin), upsert=True)


@driver_errors()
def read_origin(db: Database, version: Version) -> Origin | None:
    """Of the last deploy that chose this version. None if fleet 0.1.0 did, which records none."""
    keys = [f"{version.release} {runtime}" for runtime in version.runtimes.values()]
    entry = db[DEPLOYS].find_one({"_id": {"$in": keys}}, sort=[("issued", -1)])
    return read_managed(entry, Origin) if entry else None


@driver_errors()
def store_last_choice(db: Database, hosts: Iterable[str], issued: int) -> None:
    """Note a deploy or rollback for these hosts. One that chooses nothing new leaves no mark in the desired state."""
    writes = [
        UpdateOne({"_id": host_key(host)}, {"$set": {"host": host}, "$max": {"issued": issued}}, upsert=True)
        for host in hosts
    ]
    if writes:
        db[DEPLOYS].bulk_write(writes, ordered=False)


@driver_errors()
def read_last_choices(db: Database) -> dict[str, int]:
    """Host -> the `issued` of the last deploy or rollback that was for it."""
    choices = (read_managed(entry, _LastChoice) for entry in db[DEPLOYS].find({"host": {"$exists": True}}))
    return {choice.host: choice.issued for choice in choices}
