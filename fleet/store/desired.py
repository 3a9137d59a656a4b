"""What each profile should be running, what it ran before, and how far its rollout has come.

Two other kinds of entry have a history and can be halted as a profile can, so that one rollback takes back all that a
deploy chose: one for a host that was given a release of its own, and one for the policy groups.

A change to an entry is data. `changed_entry` computes its effect with no I/O, and `apply_changes` stores that.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace
from pymongo import ReplaceOne
from pymongo.errors import DuplicateKeyError

from fleet.errors import FleetError
from fleet.formats.codec import from_json, to_document, to_json
from fleet.formats.release import Release, is_complete
from fleet.store.client.collections import DESIRED, PROGRESS, RELEASES
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.login import login_name
from fleet.store.reading import read_managed

HISTORY_LENGTH = 20
# This entry's `release` is the JSON list of the groups that fleet.yaml overrode. No Ansible group has a colon.
GROUPS = "groups:"
_HOST = "host:"


class Version(Struct, frozen=True):
    """One item of an entry's history. Add no field: a workstation with fleet 0.1.0 could not read it."""

    release: str
    # Target -> runtime id.
    runtimes: dict[str, str] = {}
    # The `issued` of the deploy that chose it.
    deploy: int = 0


# A host's entry while it has no release of its own.
FOLLOWS_PROFILE = Version("", {})


class Desired(Struct, frozen=True):
    profile: str
    release: str
    runtimes: dict[str, str]
    # When it was chosen, in seconds since 1970 by the logger's clock. It grows with each choice, a rollback too.
    issued: int
    set_by: str = ""
    rolled_back: bool = False
    # Why its rollout was halted, or "".
    halted: str = ""
    # What a rollback returns to, the next one first.
    history: list[Version] = []
    # As in Version. A rollback returns to the earlier one.
    deploy: int = 0


class Progress(Struct, frozen=True):
    """Where the last rollout left one inventory host. Add no field: fleet 0.1.0 cannot read an entry with one."""

    host: str
    profile: str = ""
    release: str = ""
    state: str = ""
    reason: str = ""
    wave: int = 0
    # Set when it is stored.
    at: datetime | None = None


class Choose(NamedTuple):
    """Choose this release, and lift any halt. Choosing what is chosen already changes nothing."""

    key: str
    release: str
    runtimes: Mapping[str, str]
    # One deploy gives all its changes the same value, by which a rollback finds them.
    issued: int


class RollBack(NamedTuple):
    """Return an entry to the version that it had before `deploy`."""

    key: str
    deploy: int
    issued: int


class RollBackHost(NamedTuple):
    """Return one host's entry to `version`, while the other hosts of `deploy` stay.

    The choice counts as part of that deploy, so it ends when the other hosts are rolled back too.
    """

    key: str
    version: Version
    deploy: int
    issued: int


Change = Choose | RollBack | RollBackHost


def host_key(host: str) -> str:
    return _HOST + host


def choose_groups(groups: Iterable[str], issued: int) -> Choose:
    return Choose(GROUPS, json.dumps(sorted(groups)), {}, issued)


def version_of(entry: Desired) -> Version:
    return Version(entry.release, entry.runtimes, entry.deploy)


def step_back(entry: Desired, deploy: int) -> Desired:
    """The entry as it was before that deploy, or as early as its history goes."""
    while entry.history and entry.deploy >= deploy:
        earlier, *history = entry.history
        entry = replace(entry, **asdict(earlier), history=history, rolled_back=True, halted="")
    return entry


def before_halts(desired: Mapping[str, Desired]) -> dict[str, Desired]:
    """The entries with each halted deploy taken back. One that has no earlier version stays halted."""
    return {key: step_back(entry, entry.deploy) if entry.halted else entry for key, entry in desired.items()}


def changed_entry(current: Desired | None, change: Change, who: str) -> Desired:
    """The entry after the admin `who` has made the change."""
    change = change._replace(issued=max(change.issued, current.issued + 1 if current else 0))
    if isinstance(change, Choose):
        return _after_choice(current, change, who)
    if isinstance(change, RollBackHost):
        return _after_host_rollback(current, change, who)
    if current is None:
        raise FleetError(f"The profile {change.key} has no earlier release.", "Change fleet.yaml, and deploy that.")
    return replace(step_back(current, change.deploy), issued=change.issued, set_by=who)


def _after_choice(current: Desired | None, change: Choose, who: str) -> Desired:
    key, release, runtimes, issued = change
    chosen = Desired(key, release, dict(runtimes), issued, who, deploy=issued)
    if current is None:
        return replace(chosen, history=[FOLLOWS_PROFILE] if key.startswith(_HOST) else [])
    # A first machine of another OS adds a target, which is not a new version.
    same_runtimes = all(current.runtimes.get(target, runtime) == runtime for target, runtime in runtimes.items())
    if current.release == release and same_runtimes:
        kept = replace(chosen, history=current.history) if current.halted else current
        return replace(kept, runtimes={**current.runtimes, **runtimes})
    # A rollback must never return to a halted release.
    history = current.history if current.halted else [version_of(current), *current.history]
    if history and (history[0].release, history[0].runtimes) == (release, chosen.runtimes):
        return replace(chosen, history=history[1:], deploy=history[0].deploy)
    return replace(chosen, history=history[:HISTORY_LENGTH])


def _after_host_rollback(current: Desired | None, change: RollBackHost, who: str) -> Desired:
    key, wanted, deploy, issued = change
    entry = step_back(current, deploy) if current else Desired(key, "", {}, issued)
    if (entry.release, entry.runtimes) != (wanted.release, wanted.runtimes):
        history = [version_of(entry), *entry.history]
        entry = replace(entry, release=wanted.release, runtimes=wanted.runtimes, history=history, deploy=deploy)
    return replace(entry, issued=issued, set_by=who, rolled_back=True, halted="")


@driver_errors()
def read_desired(db: Database) -> dict[str, Desired]:
    return {entry["_id"]: read_managed(entry, Desired) for entry in db[DESIRED].find()}


@driver_errors()
def apply_changes(db: Database, changes: Iterable[Change]) -> dict[str, Desired]:
    """Store the changes in order, and return the entries that they leave. Store each chosen release first."""
    who = login_name(db)
    return {change.key: _apply(db, change, who) for change in changes}


def _apply(db: Database, change: Change, who: str) -> Desired:
    """Compare and swap: of two admins' changes at once, the second is made on top of the first."""
    while True:
        entry = db[DESIRED].find_one({"_id": change.key})
        current = read_managed(entry, Desired) if entry else None
        desired = changed_entry(current, change, who)
        if desired == current:
            return desired
        unchanged = {"_id": change.key, "issued": current.issued if current else None}
        try:
            db[DESIRED].replace_one(unchanged, to_document(desired), upsert=True)
        except DuplicateKeyError:
            continue
        return desired


@driver_errors()
def halt(db: Database, profile: str, release_id: str, reason: str) -> None:
    """Mark the entry's rollout as halted, unless somebody has chosen another release in the meantime."""
    db[DESIRED].update_one({"_id": profile, "release": release_id}, {"$set": {"halted": reason or "halted"}})


@driver_errors()
def store_release(db: Database, release: Release) -> None:
    # As text, since a rule's keys need not be valid field names. It replaces a copy that was tampered with.
    db[RELEASES].update_one({"_id": release.id}, {"$set": {"json": to_json(release).decode()}}, upsert=True)


@driver_errors()
def stored_release(db: Database, release_id: str) -> Release:
    """A release that was once desired, as `store_release` was given it."""
    entry = db[RELEASES].find_one({"_id": release_id})
    if entry is None:
        raise FleetError(f"The logger does not hold release {release_id}.", "Run `fleet deploy`.")
    with suppress(ValueError):
        release = from_json(str(entry.get("json")), Release)
        if release.id == release_id and is_complete(release):
            return release
    raise FleetError(
        f"The logger's copy of release {release_id} is from a newer fleet, or was changed.",
        "Upgrade fleet here, or run `fleet deploy` to choose another.",
    )


@driver_errors()
def release_modes(db: Database, release_ids: Iterable[str]) -> dict[str, str]:
    """Release id -> its policy's mode, for those that the logger holds and that we can read."""
    modes: dict[str, str] = {}
    for entry in db[RELEASES].find({"_id": {"$in": [*release_ids]}}):
        with suppress(ValueError):
            modes[entry["_id"]] = from_json(str(entry.get("json")), Release).policy.mode
    return modes


@driver_errors()
def set_progress(db: Database, hosts: Iterable[Progress]) -> None:
    now = logger_time(db)
    if writes := [ReplaceOne({"_id": host.host}, to_document(replace(host, at=now)), upsert=True) for host in hosts]:
        db[PROGRESS].bulk_write(writes)


@driver_errors()
def read_progress(db: Database) -> list[Progress]:
    return [read_managed(entry, Progress) for entry in db[PROGRESS].find()]
