"""Saying what a command is about to change, without a round trip to the hosts."""

from collections.abc import Mapping

from fleet.errors import FleetError
from fleet.health.desired import DesiredState
from fleet.rollout.plan.diff import release_diff
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.origin import standing_version
from fleet.rollout.push import Push
from fleet.rollout.results import Difference
from fleet.store.desired import stored_release


def report_changes(push: Push, desired: DesiredState, goals: Mapping[str, Goal], *, pending: bool = False) -> None:
    """For each profile: from the release in its hosts' last check-ins, or else their desired one, to their goal."""
    context, hosts_of = push.context, dict[tuple[str, str, str, bool], list[str]]()
    for host, goal in goals.items():
        release, is_new_runtime = "", False
        if last := context.check_ins.get(host):
            release, is_new_runtime = last.release, last.runtime not in goal.runtimes.values()
        elif context.is_bound(host) and (chosen := context.choice_of(host, desired)):
            release = standing_version(chosen).release
        hosts_of.setdefault((context.profile_of(host), goal.release.id, release, is_new_runtime), []).append(host)
    for (profile, _, release, is_new_runtime), hosts in sorted(hosts_of.items()):
        lines = _release_lines(push, release, goals[hosts[0]], pending=pending)
        lines += ["~ runtime: another build of fleet"] * is_new_runtime
        if lines:
            push.report.add_difference(Difference(profile, sorted(hosts), lines))


def _release_lines(push: Push, release_id: str, goal: Goal, *, pending: bool) -> list[str]:
    if release_id == goal.release.id:
        return []
    try:
        old = stored_release(push.db, release_id) if release_id else None
    except FleetError:
        if pending:
            # Most likely a restored logger has lost the deploy, and the machine will refuse to go back.
            return [f"? release {release_id} is unknown to the logger. It stays if it is newer than {goal.release.id}."]
        unknown = f"~ release {release_id}, of which the logger has no readable copy, is replaced by all of this:"
        return [unknown, *release_diff(None, goal.release)]
    return list(release_diff(old, goal.release)) or [f"~ release: {release_id} -> {goal.release.id}"]
