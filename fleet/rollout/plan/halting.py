"""When a rollout halts, and which hosts it then undoes."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fleet.formats.messages import MachineFacts
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.waves import share_of
from fleet.rollout.results import GOOD, HostResult
from fleet.store.desired import Desired
from fleet.wording import counted


class RolloutTally(NamedTuple):
    """What a rollout's results so far say about its releases."""

    # The hosts that max_failures is a share of: those of the current wave too, less those that proved nothing.
    tried: int = 0
    # Whether any host is healthy on its goal.
    is_proven: bool = False
    # The failures that a release could have caused.
    failures: tuple[HostResult, ...] = ()
    # The hosts that were moved to another release or runtime, each with what it runs now. A halt undoes these.
    switched: Mapping[str, MachineFacts] = {}


def add_results(
    tally: RolloutTally, results: Iterable[HostResult], goals: Mapping[str, Goal], excused: Collection[str] = ()
) -> RolloutTally:
    """Count results of hosts that `tally.tried` includes already."""
    tried, is_proven, failures, switched = tally.tried, tally.is_proven, [*tally.failures], {**tally.switched}
    for result in results:
        goal, answer = goals[result.host], result.answer
        before, after = (answer.before, answer.machine) if answer else (None, None)
        if before and after and (before.release, before.runtime) != (after.release, after.runtime):
            switched[result.host] = after
        ran_it_already = before and before.release == goal.release.id and before.runtime in goal.runtimes.values()
        if result.state in GOOD:
            is_proven = True
        elif result.state == "unreachable" or not answer or ran_it_already or result.host in excused:
            # It says nothing about the release.
            tried -= 1
        else:
            failures.append(result)
    return RolloutTally(tried, is_proven, tuple(failures), switched)


def allowed_failures(max_failures: str | int, tried: int) -> int:
    return max_failures if isinstance(max_failures, int) else math.floor(share_of(max_failures, tried))


def why_halt(tally: RolloutTally, max_failures: str | int, wave: int) -> str:
    """The reason to halt and undo, or "" while few enough hosts have failed."""
    if len(tally.failures) <= allowed_failures(max_failures, tally.tried):
        return ""
    first = tally.failures[0]
    failed = f"{len(tally.failures)} of {counted(tally.tried, 'host')} failed by wave {wave}"
    return f"{failed}, past max_failures ({max_failures}). {first.host}: {first.reason}"


def why_superseded(goal: Goal, chosen: Desired | None) -> str:
    """Why `goal` must not be sent to a host whose desired entry is now `chosen`, or "". Nothing is undone."""
    if chosen is None:
        return "It has since been rolled back."
    if chosen.release != goal.release.id or not chosen.runtimes.items() <= goal.runtimes.items():
        return f"{chosen.set_by} has since chosen release {chosen.release}."
    return f"Another deploy halted it: {chosen.halted}" if chosen.halted else ""
