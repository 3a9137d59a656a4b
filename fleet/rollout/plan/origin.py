"""Whether a deploy would go back: to an older commit than the one that is deployed, or to an older fleet."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Literal

from fleet.store.deploys import Origin
from fleet.store.desired import Desired, Version, version_of

# Our commit, compared with the deployed one.
CommitOrder = Literal["same", "newer", "older", "diverged", "unknown"]


def standing_version(chosen: Desired) -> Version:
    """What its hosts are on. A halt took them back to the version before."""
    return chosen.history[0] if chosen.halted and chosen.history and chosen.history[0].release else version_of(chosen)


def describe(origin: Origin) -> str:
    commit = (
        f"commit {origin.commit[:12]}{' with uncommitted changes' * origin.dirty}" if origin.commit else "no commit"
    )
    return f"{_who_and_when(origin.by, origin.issued)} ({commit}, fleet {origin.fleet_version})"


def reasons_to_refuse(
    ours: Origin, theirs: Origin, order: CommitOrder, *, is_replaced_build: bool = False
) -> Iterator[str]:
    """A sentence for each way in which our deploy is provably older than theirs."""
    if order == "older":
        yield f"This checkout's commit {ours.commit[:12]} is older than the one deployed by {describe(theirs)}."
    if _numbers(ours.fleet_version) < _numbers(theirs.fleet_version):
        yield f"This fleet ({ours.fleet_version}) is older than the one used by {describe(theirs)}."
    elif is_replaced_build and ours.fleet_version == theirs.fleet_version:
        yield f"This build of fleet was deployed before, and then replaced by {describe(theirs)}."


def is_replaced_build(runtimes: Mapping[str, str], chosen: Desired) -> bool:
    """Whether these runtimes were once chosen, and others since. That orders two builds with one version number."""
    return not same_build(runtimes, standing_version(chosen)) and any(
        same_build(runtimes, earlier) for earlier in chosen.history
    )


def same_build(runtimes: Mapping[str, str], version: Version) -> bool:
    return bool(runtimes.items() & version.runtimes.items())


def doubts(ours: Origin, theirs: Origin, order: CommitOrder, *, is_same_build: bool) -> Iterator[str]:
    """A sentence for each way in which it may be older, though that cannot be proved."""
    last = f"The last deploy was by {describe(theirs)}."
    if order == "diverged":
        yield f"{last} This checkout does not contain that commit."
    elif order == "unknown":
        yield f"{last} Git cannot tell whether this checkout is older."
    elif theirs.dirty:
        yield f"{last} This checkout may lack those changes."
    if ours.fleet_version == theirs.fleet_version and not is_same_build:
        yield f"{last} This is another build of that version of fleet, and may be an older one."


def unknown_origin(chosen: Collection[Desired]) -> str:
    last = max(chosen, key=lambda entry: entry.issued)
    return (
        f"The last deploy or rollback was by {_who_and_when(last.set_by, last.issued)}."
        " No commit is recorded for its release, so fleet cannot tell whether this checkout is older."
    )


def _who_and_when(who: str, issued: int) -> str:
    return f"{who or 'an unknown admin'} on {datetime.fromtimestamp(issued, UTC):%Y-%m-%d %H:%M} UTC"


def _numbers(version: str) -> list[int]:
    """The release numbers alone: 0.10.0rc1 gives 0, 10, 0."""
    return [int(number) for number in re.findall(r"(?:^|\.)([0-9]+)", version)[:3]]
