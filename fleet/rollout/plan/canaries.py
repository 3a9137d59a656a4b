"""Which hosts must go first, so that each profile's release is proved on a host that it really changed."""

from collections.abc import Collection, Iterable, Mapping

from fleet.rollout.plan.context import RolloutContext, Trial
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.waves import SMALL_WAVE, small_wave


def trial_of(context: RolloutContext, host: str, goal: Goal) -> Trial:
    return Trial(context.profile_of(host), goal.release.id)


def will_move(context: RolloutContext, host: str, goal: Goal) -> bool:
    """Whether the host may get another release or runtime. After an undo or a failure, its check-in may be stale."""
    last = context.check_ins.get(host)
    runs_it = last is not None and goal.is_met_by(last.release, last.runtime)
    return not runs_it or context.last_state(host) in ("undone", "failed")


def awaiting_canary(
    context: RolloutContext, hosts: Iterable[str], goals: Mapping[str, Goal], proven: Collection[Trial]
) -> dict[Trial, list[str]]:
    """The hosts that would move to a release that no host of their profile has proved."""
    waiting: dict[Trial, list[str]] = {}
    for host in hosts:
        trial = trial_of(context, host, goals[host])
        if trial not in proven and will_move(context, host, goals[host]):
            waiting.setdefault(trial, []).append(host)
    return waiting


def no_canary_warnings(waiting: Mapping[Trial, list[str]]) -> list[str]:
    """For a rollout whose first wave has every host. `waiting` is what that wave would move unproved."""
    if (moved := sum(map(len, waiting.values()))) <= SMALL_WAVE:
        return []
    return [
        f"This rollout has no canary: {moved} hosts get the release in its first wave."
        " Set `rollout: {waves: [1, 10%, 100%]}` in fleet.yaml, so that a bad release stops at one host."
    ]


def stand_ins(waiting: Mapping[Trial, list[str]]) -> list[str]:
    """A few hosts of each such profile, which go ahead of their wave."""
    return [host for hosts in waiting.values() for host in small_wave(hosts)]
