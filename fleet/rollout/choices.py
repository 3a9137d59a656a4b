"""Comparing the desired state with what it was before a deploy. No I/O."""

from collections.abc import Iterable

from fleet.health.desired import DesiredState
from fleet.store.desired import Desired, step_back


def differ(one: Desired | None, other: Desired | None) -> bool:
    def meaning(chosen: Desired | None) -> object:
        return chosen and (chosen.release, chosen.runtimes, bool(chosen.halted))

    return meaning(one) != meaning(other)


def before_each_deploy(desired: DesiredState) -> Iterable[tuple[int, DesiredState]]:
    """Each deploy that can be taken back, the last first, with the state before it."""
    while last := max((entry.deploy for entry in desired.values() if entry.history), default=0):
        desired = {key: step_back(entry, last) for key, entry in desired.items()}
        yield last, desired
