"""When a rollout halts, and which hosts it then undoes."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fleet.formats.messages import MachineFacts
from fleet.health.faults import last_line
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.outcomes import has_newer_install
from fleet.rollout.plan.waves import share_of
from fleet.rollout.results import GOOD, HostResult
from fleet.store.desired import Desired
from fleet.wording import counted


class RolloutTally(NamedTuple):
    """What a rollout's results so far say about its releases."""

    # The hosts that max_failures is a share of: those of the current wave too, less those that proved nothing.
    tried: int = 0
    # The hosts whose release or runtime really changed, or that got a first install, and that are healthy on it.
    canaries: frozenset[str] = frozenset()
    # The failures that a release could have caused.
    failures: tuple[HostResult, ...] = ()
    # The hosts that were moved to another release or runtime, each with what it runs now. A halt undoes these.
    switched: Mapping[str, MachineFacts] = {}


def add_results(
    tally: RolloutTally, results: Iterable[HostResult], goals: Mapping[str, Goal], excused: Collection[str] = ()
) -> RolloutTally:
    """Count results of hosts that `tally.tried` includes already."""
    tried, canaries, failures, switched = tally.tried, {*tally.canaries}, [*tally.failures], {**tally.switched}
    for result in results:
        goal, answer = goals[result.host], result.answer
        before, after = (answer.before, answer.machine) if answer else (None, None)
        if before and after and (before.release, before.runtime) != (after.release, after.runtime):
            switched[result.host] = after
        ran_it_already = before and goal.is_met_by(before.release, before.runtime)
        if result.state in GOOD:
            if result.host in switched or not before:
                canaries.add(result.host)
        elif (
            result.state == "unreachable"
            or not answer
            or ran_it_already
            or result.host in excused
            or has_newer_install(result)
        ):
            # It says nothing about the release.
            tried -= 1
        else:
            failures.append(result)
    return RolloutTally(tried, frozenset(canaries), tuple(failures), switched)


def add_soak(tally: RolloutTally, results: Collection[HostResult]) -> RolloutTally:
    """Count how the canaries were after a soak. One that fell asleep has not failed, and is no proof any more."""
    return tally._replace(
        canaries=tally.canaries - {result.host for result in results if result.state not in GOOD},
        failures=(*tally.failures, *(result for result in results if result.state == "failed")),
    )


def allowed_failures(max_failures: str | int, tried: int) -> int:
    return max_failures if isinstance(max_failures, int) else math.floor(share_of(max_failures, tried))


def why_halt(tally: RolloutTally, max_failures: str | int, wave: int) -> str:
    """The reason to halt and undo, or "" while few enough hosts have failed."""
    if len(tally.failures) <= allowed_failures(max_failures, tally.tried):
        return ""
    first = tally.failures[0]
    failed = f"{len(tally.failures)} of {counted(tally.tried, 'host')} failed by wave {wave}"
    return f"{failed}, past max_failures ({max_failures}). {first.host}: {last_line(first.reason)}"


def why_superseded(goal: Goal, chosen: Desired | None) -> str:
    """Why `goal` must not be sent to a host whose desired entry is now `chosen`, or "". Nothing is undone."""
    if chosen is None:
        return "It has since been rolled back."
    if chosen.release != goal.release.id or not chosen.runtimes.items() <= goal.runtimes.items():
        return f"{chosen.set_by} has since chosen release {chosen.release}."
    return f"Another deploy halted it: {chosen.halted}" if chosen.halted else ""
