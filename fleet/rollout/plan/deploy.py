"""How a deploy changes the desired state, and which of its entries a halt marks."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from fleet.config.compile import profile_name
from fleet.health.desired import DesiredState, deployed_profile
from fleet.rollout.plan.context import RolloutContext
from fleet.rollout.plan.goal import Goal
from fleet.store.desired import FOLLOWS_PROFILE, GROUPS, Choose, Desired, choose_groups, host_key, version_of

# The `issued` of an inherited version: earlier than every real deploy.
_BEFORE_ANY_DEPLOY = 1


def next_issued(desired: DesiredState, now: datetime) -> int:
    """A time later than every earlier choice, so that of two commands at once each machine follows the later."""
    return max([int(now.timestamp()), *(chosen.issued + 1 for chosen in desired.values())])


def last_choice(context: RolloutContext, desired: DesiredState, host: str, last_deploy: int) -> int:
    """When the logger last chose anything for this host. `last_deploy` is 0 if it recorded none.

    `--pending` sends this and never the present time. So a machine that was given a later choice, which a logger that
    was restored from a backup has lost, keeps it.
    """
    chosen, machine = context.choice_of(host, desired), context.machines.get(host)
    # A host that moved to another group had the choices of its earlier profile.
    keys = [GROUPS, host_key(host), profile_name(machine.groups) if machine else ""]
    return max(last_deploy, chosen.issued if chosen else 0, *(desired[key].issued for key in keys if key in desired), 0)


def choices_differ(one: Desired | None, other: Desired | None) -> bool:
    """Whether a host would be treated differently under the two."""

    def effect(chosen: Desired | None) -> object:
        return chosen and (chosen.release, chosen.runtimes, bool(chosen.halted))

    return effect(one) != effect(other)


def deploy_changes(context: RolloutContext, desired: DesiredState, goals: Mapping[str, Goal]) -> list[Choose]:
    """Make the goals the desired state: of their profiles, or of these hosts alone if others were left out."""
    changes: list[Choose] = []
    if goals and not context.is_partial:
        changes += _inherited_versions(context, desired, goals)
        for profile, goal in {context.profile_of(host): goal for host, goal in goals.items()}.items():
            changes.append(Choose(profile, goal.release.id, goal.runtimes, goal.issued))
        changes.append(choose_groups(context.config.groups, goal.issued))
    for host, goal in goals.items():
        key = host_key(host)
        if context.is_partial and not _profile_has(context, desired, host, goal):
            changes.append(Choose(key, goal.release.id, goal.runtimes, goal.issued))
        elif key in desired and (desired[key].release or desired[key].halted):
            changes.append(Choose(key, FOLLOWS_PROFILE.release, {}, goal.issued))
    return changes


def _profile_has(context: RolloutContext, desired: DesiredState, host: str, goal: Goal) -> bool:
    shared = desired.get(deployed_profile(desired, context.hosts[host], context.profile_of(host)))
    return bool(shared and not shared.halted and (shared.release, shared.runtimes) == (goal.release.id, goal.runtimes))


def _inherited_versions(context: RolloutContext, desired: DesiredState, hosts: Iterable[str]) -> Iterator[Choose]:
    """Start each new profile's history with what its hosts ran before, so that a rollback can return them to it."""
    moved = [host for host in hosts if context.profile_of(host) not in desired and context.is_bound(host)]
    came_from = {context.profile_of(host): profile_name(context.machines[host].groups) for host in moved}
    for profile, earlier in came_from.items():
        if old := desired.get(earlier):
            for version in old.history[:1] if old.halted else [version_of(old)]:
                yield Choose(profile, version.release, version.runtimes, _BEFORE_ANY_DEPLOY)


def entries_to_halt(
    context: RolloutContext, before: DesiredState, after: DesiredState, switched: Iterable[str]
) -> set[str]:
    """The entries that the deploy changed, and those chosen earlier to which it `switched` a host.

    A release that every machine already runs has no rollout to halt.
    """
    keys = {key for key in after if after[key] != before.get(key)}
    for host in switched:
        chosen = context.choice_of(host, after)
        if chosen and not choices_differ(chosen, context.choice_of(host, before)):
            keys.add(chosen.profile)
    return keys


def has_own_release(desired: DesiredState, host: str) -> bool:
    return host_key(host) in desired and bool(desired[host_key(host)].release)
