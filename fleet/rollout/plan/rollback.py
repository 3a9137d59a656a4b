"""Which deploy a rollback takes back, and which hosts that moves."""

from collections.abc import Iterator
from typing import NamedTuple

from fleet.errors import FleetError
from fleet.health.desired import DesiredState
from fleet.rollout.plan.context import RolloutContext
from fleet.rollout.plan.deploy import choices_differ
from fleet.rollout.results import GOOD
from fleet.store.desired import (
    FOLLOWS_PROFILE,
    GROUPS,
    Change,
    Desired,
    RollBack,
    RollBackHost,
    before_halts,
    host_key,
    step_back,
    version_of,
)

_NO_EARLIER_FIX = "Change fleet.yaml and deploy that, or name other hosts with --limit."


class RollbackPlan(NamedTuple):
    hosts: list[str]
    # Empty when it only continues the last rollback.
    changes: list[Change]


def plan_rollback(
    context: RolloutContext, desired: DesiredState, issued: int, *, further: bool = False
) -> RollbackPlan:
    """Take back the last deploy that changed any of the hosts. Unless `further`, finish the last rollback instead."""
    hosts = [host for host in context.hosts if context.is_bound(host) and context.choice_of(host, desired)]
    if not hosts:
        raise FleetError("No release was deployed to these hosts.", "See `fleet verify`.")
    last = _last_changed(context, desired, hosts)
    rolled_back = {host for key in last if desired[key].rolled_back for host in last[key]}
    rolled_back -= {host for host in hosts if (chosen := context.choice_of(host, desired)) and chosen.halted}
    if not further and (missed := sorted(host for host in rolled_back if not _has_arrived(context, desired, host))):
        return RollbackPlan(missed, [])
    if not any(desired[key].history or desired[key].rolled_back for key in last):
        raise FleetError("The last deploy was the first for its hosts, which have no earlier release.", _NO_EARLIER_FIX)
    for deploy, earlier in _before_each_deploy(desired):
        wanted, back_to = _moves(context, hosts, desired, earlier), earlier
        # A host must not return to a halted release, so the halted deploy is taken back too.
        if any(chosen.halted for chosen in wanted.values()):
            back_to = before_halts(earlier)
            wanted = _moves(context, hosts, desired, back_to)
        if not (moved := [host for host in wanted if not wanted[host].halted]):
            continue
        if not context.is_partial:
            deploys = {key: deploy for key in desired if earlier[key] != desired[key]}
            deploys |= {key: earlier[key].deploy for key in desired if back_to[key] != earlier[key]}
            return RollbackPlan(moved, [RollBack(key, first, issued) for key, first in deploys.items()])
        shared = {key: desired[key] for key in desired.keys() - set(map(host_key, moved))}
        changes: list[Change] = []
        for host in moved:
            needs_own = choices_differ(wanted[host], context.choice_of(host, shared))
            version = version_of(wanted[host]) if needs_own else FOLLOWS_PROFILE
            changes.append(RollBackHost(host_key(host), version, deploy, issued))
        return RollbackPlan(moved, changes)
    raise FleetError("These hosts have no earlier release to return to.", _NO_EARLIER_FIX)


def _moves(context: RolloutContext, hosts: list[str], now: DesiredState, then: DesiredState) -> dict[str, Desired]:
    """The hosts that had another choice then, each with that choice."""
    return {
        host: chosen
        for host in hosts
        if (chosen := context.choice_of(host, then)) and choices_differ(chosen, context.choice_of(host, now))
    }


def _last_changed(context: RolloutContext, desired: DesiredState, hosts: list[str]) -> dict[str, list[str]]:
    """The entries of the last deploy or rollback that affects these hosts, each with its hosts."""
    hosts_of: dict[str, list[str]] = {}
    for host in hosts:
        chosen = context.choice_of(host, desired)
        for key in {GROUPS, host_key(host), chosen.profile if chosen else GROUPS} & desired.keys():
            hosts_of.setdefault(key, []).append(host)
    last = max(desired[key].issued for key in hosts_of)
    return {key: hosts for key, hosts in hosts_of.items() if desired[key].issued == last}


def _has_arrived(context: RolloutContext, desired: DesiredState, host: str) -> bool:
    progress, chosen = context.progress.get(host), context.choice_of(host, desired)
    return bool(progress and chosen and progress.state in GOOD and progress.release == chosen.release)


def _before_each_deploy(desired: DesiredState) -> Iterator[tuple[int, DesiredState]]:
    """Each deploy that can be taken back, the last first, with the state before it."""
    while last := max((entry.deploy for entry in desired.values() if entry.history), default=0):
        desired = {key: step_back(entry, last) for key, entry in desired.items()}
        yield last, desired
