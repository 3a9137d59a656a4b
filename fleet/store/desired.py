"""What each profile should be running, what it ran before, and how far its rollout has come.

Two other kinds of entry have a history and can be halted as a profile can, so that one rollback takes back all that a
deploy chose: one for a host that was given a release of its own, and one for the policy groups.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime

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
    """Add no field: a workstation with fleet 0.1.0 cannot read a history that has one."""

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


def host_key(host: str) -> str:
    return _HOST + host


@driver_errors()
def read_desired(db: Database) -> dict[str, Desired]:
    return {entry["_id"]: read_managed(entry, Desired) for entry in db[DESIRED].find()}


@driver_errors()
def set_desired(
    db: Database, profile: str, release: Release, runtimes: Mapping[str, str], *, issued: int = 0
) -> Desired:
    """Choose this release, and lift any halt. Choosing what is chosen already changes nothing.

    One deploy gives all its profiles the same `issued`, by which a rollback knows them.
    """
    # As text, since a rule's keys need not be valid field names.
    db[RELEASES].update_one({"_id": release.id}, {"$setOnInsert": {"json": to_json(release).decode()}}, upsert=True)
    return _choose(db, profile, release.id, runtimes, issued)


@driver_errors()
def follow_profile(db: Database, host: str, *, issued: int) -> Desired:
    return _choose(db, host_key(host), FOLLOWS_PROFILE.release, {}, issued)


@driver_errors()
def set_groups(db: Database, groups: Iterable[str], *, issued: int) -> Desired:
    return _choose(db, GROUPS, json.dumps(sorted(groups)), {}, issued)


def _choose(db: Database, key: str, release: str, runtimes: Mapping[str, str], issued: int) -> Desired:
    def choose(current: Desired | None, issued: int, who: str) -> Desired:
        chosen = Desired(key, release, dict(runtimes), issued, who, False, "", [], issued)
        if current is None:
            return replace(chosen, history=[FOLLOWS_PROFILE] if key.startswith(_HOST) else [])
        # A first machine of another OS adds a target, and is no new version.
        same_runtimes = all(current.runtimes.get(target, runtime) == runtime for target, runtime in runtimes.items())
        if current.release == release and same_runtimes:
            kept = replace(chosen, history=current.history) if current.halted else current
            return replace(kept, runtimes={**current.runtimes, **runtimes})
        # A halted release is nothing to return to.
        history = current.history if current.halted else [_version(current), *current.history]
        if history and (history[0].release, history[0].runtimes) == (release, chosen.runtimes):
            return replace(chosen, history=history[1:], deploy=history[0].deploy)
        return replace(chosen, history=history[:HISTORY_LENGTH])

    return _change(db, key, choose, issued)


def step_back(entry: Desired, deploy: int) -> Desired:
    """The entry as it was before that deploy, or as early as it can be."""
    while entry.history and entry.deploy >= deploy:
        earlier, *history = entry.history
        entry = replace(entry, **asdict(earlier), history=history, rolled_back=True, halted="")
    return entry


@driver_errors()
def roll_back(db: Database, profile: str, *, before: int = 0, issued: int = 0) -> Desired:
    """Choose the version before that deploy, by default its last. It never goes forward again."""

    def go_back(current: Desired | None, issued: int, who: str) -> Desired:
        if current is None or not (current.history or before):
            raise FleetError(f"The profile {profile} has no earlier release.", "Change fleet.yaml, and deploy that.")
        return replace(step_back(current, before or current.deploy), issued=issued, set_by=who)

    return _change(db, profile, go_back, issued)


@driver_errors()
def roll_back_host(db: Database, host: str, own: Desired | None, *, deploy: int, issued: int) -> Desired:
    """Take one host back to before that deploy: to `own`, or with None to what its profile has now.

    The choice counts as part of that deploy, so it ends when the other hosts are taken back too.
    """
    key, wanted = host_key(host), _version(own) if own else FOLLOWS_PROFILE

    def go_back(current: Desired | None, issued: int, who: str) -> Desired:
        entry = step_back(current, deploy) if current else Desired(key, "", {}, issued, who, True, "", [])
        if (entry.release, entry.runtimes) != (wanted.release, wanted.runtimes):
            history = [_version(entry), *entry.history]
            entry = replace(entry, release=wanted.release, runtimes=wanted.runtimes, history=history, deploy=deploy)
        return replace(entry, issued=issued, set_by=who, rolled_back=True, halted="")

    return _change(db, key, go_back, issued)


@driver_errors()
def halt(db: Database, profile: str, release_id: str, reason: str) -> None:
    """Does nothing if somebody has chosen another release in the meantime."""
    db[DESIRED].update_one({"_id": profile, "release": release_id}, {"$set": {"halted": reason or "halted"}})


@driver_errors()
def stored_release(db: Database, release_id: str) -> Release:
    """A release that was once desired, as `set_desired` was given it."""
    entry = db[RELEASES].find_one({"_id": release_id})
    if entry is None:
        raise FleetError(f"The logger does not hold release {release_id}.", "Run `fleet deploy`.")
    with suppress(ValueError):
        if is_complete(release := from_json(entry["json"], Release)):
            return release
    raise FleetError(
        f"The logger's copy of release {release_id} is from a newer fleet, or was changed.",
        "Upgrade fleet here, or run `fleet deploy` to choose another.",
    )


@driver_errors()
def set_progress(db: Database, hosts: Iterable[Progress]) -> None:
    now = logger_time(db)
    if writes := [ReplaceOne({"_id": host.host}, to_document(replace(host, at=now)), upsert=True) for host in hosts]:
        db[PROGRESS].bulk_write(writes)


@driver_errors()
def read_progress(db: Database) -> list[Progress]:
    return [read_managed(entry, Progress) for entry in db[PROGRESS].find()]


def _change(db: Database, profile: str, changed: Callable[[Desired | None, int, str], Desired], issued: int) -> Desired:
    """Of two admins' changes at once, the second is made on top of the first."""
    who, issued = login_name(db), issued or int(logger_time(db).timestamp())
    while True:
        entry = db[DESIRED].find_one({"_id": profile})
        current = read_managed(entry, Desired) if entry else None
        desired = changed(current, max(issued, current.issued + 1 if current else 0), who)
        if desired == current:
            return desired
        unchanged = {"_id": profile, "issued": current.issued if current else None}
        try:
            db[DESIRED].replace_one(unchanged, to_document(desired), upsert=True)
        except DuplicateKeyError:
            continue
        return desired


def _version(entry: Desired) -> Version:
    return Version(entry.release, entry.runtimes, entry.deploy)
