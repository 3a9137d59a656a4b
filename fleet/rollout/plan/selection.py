"""Which hosts a command works on, and why it skips the others."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from fleet.formats.fault import FaultCode
from fleet.health.desired import DesiredState
from fleet.rollout.plan.context import UNINSTALLED, WAITING, RolloutContext, Trial
from fleet.rollout.results import HostResult
from fleet.store.desired import Desired, before_halts

# A rollout that has not renewed a host's `waiting` mark for this long was killed. One host may take half an hour.
ABANDONED_AFTER = timedelta(hours=1)


class Selection(NamedTuple):
    hosts: list[str]
    skipped: list[HostResult]
    # How many other hosts are known to be healthy on the releases that these are to get.
    healthy: int = 0
    # Hosts whose failure does not count towards max_failures.
    excused: Collection[str] = ()
    # What those healthy hosts have proved already.
    proven: Collection[Trial] = ()
    # Hosts whose rollout is halted, and that get the release from before it.
    halted: Collection[str] = ()


def select_unrevoked(context: RolloutContext, hosts: Iterable[str]) -> Selection:
    """Skip revoked hosts: whoever holds such a machine must not get a new credential by wiping it."""
    allowed, skipped = [], []
    for host in hosts:
        if context.is_revoked(host) and context.last_state(host) != UNINSTALLED:
            fix = f"To take it back, run `fleet uninstall --force --limit {host}`, then deploy."
            skipped.append(HostResult(host, "skipped", "It was revoked.", fix))
        else:
            allowed.append(host)
    return Selection(allowed, skipped)


def select_for_rotation(context: RolloutContext) -> Selection:
    allowed = select_unrevoked(context, context.hosts)
    unbound = [host for host in allowed.hosts if not context.is_bound(host)]
    skipped = [HostResult(host, "skipped", "Fleet was not deployed to it.") for host in unbound]
    return Selection(list(filter(context.is_bound, allowed.hosts)), allowed.skipped + skipped)


def pending_choices(context: RolloutContext, desired: DesiredState) -> dict[str, Desired]:
    """What `--pending` may send each host: its desired release, or during a halt the one from before."""
    earlier, choices = before_halts(desired), {}
    for host in context.hosts:
        chosen = context.choice_of(host, desired)
        if chosen and chosen.halted:
            chosen = context.choice_of(host, earlier)
        if chosen and not chosen.halted:
            choices[host] = chosen
    return choices


def select_pending(
    context: RolloutContext,
    desired: DesiredState,
    behind: Collection[str],
    now: datetime,
    unproven: Collection[str] = (),
    settled: Collection[str] = (),
) -> Selection:
    """The hosts for `--pending`. Those `behind` are not known to be current and healthy, or need a new credential.

    The `unproven` among them were current and had no fault when last heard. They still speak for their release, or
    one broken machine would halt every run while the others sleep. The `settled` are healthy on the release from
    before a halt, and need nothing.
    """
    candidates = [host for host in context.hosts if host in behind and context.last_state(host) != UNINSTALLED]
    allowed = select_unrevoked(context, candidates)
    choices = pending_choices(context, desired)
    halts = {host: each.halted for host in candidates if (each := context.choice_of(host, desired)) and each.halted}
    held = {
        host: result
        for host in allowed.hosts
        if (result := _held_back(context, host, halts, now, has_work=host in choices and host not in settled))
    }
    hosts = [host for host in allowed.hosts if host not in held]
    trials = {host: Trial(context.profile_of(host), chosen.release) for host, chosen in choices.items()}
    wanted = {trials[host] for host in hosts}
    # One that is healthy on a halted release says nothing for the release before it.
    current = {host for host in trials.keys() - behind if choices[host] == context.choice_of(host, desired)}
    working = current | (trials.keys() & {*unproven, *settled})
    healthy = [trials[host] for host in working if context.is_bound(host) and trials[host] in wanted]
    # A machine that is broken for good must not keep the others waiting, run after run.
    excused = {host for host in hosts if healthy and context.last_state(host) == "failed"}
    return Selection(hosts, [*allowed.skipped, *held.values()], len(healthy), excused, set(healthy), halts)


def _held_back(
    context: RolloutContext, host: str, halts: Mapping[str, str], now: datetime, *, has_work: bool
) -> HostResult | None:
    if not has_work and host in halts:
        return HostResult(host, "skipped", f"Its rollout is halted: {halts[host]}", FaultCode.HALTED.admin_fix)
    if not has_work:
        return HostResult(host, "skipped", "No release was ever chosen for its groups.", "Run `fleet deploy`.")
    progress = context.progress.get(host)
    if progress and progress.state == WAITING and progress.at and progress.at > now - ABANDONED_AFTER:
        return HostResult(host, "skipped", "It waits for its wave in a deploy that is under way.")
    return None


def needs_preflight(context: RolloutContext, host: str) -> bool:
    """Whether to try the login before the first wave. A host that worked last time is spared the round trip."""
    return not context.is_bound(host) or context.last_state(host) == "failed"
