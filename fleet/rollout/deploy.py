"""`fleet deploy`: choose the releases and roll them out, or bring the stragglers to those already chosen."""

import contextlib
import functools
from collections.abc import Callable
from datetime import timedelta

from fleet.config.compile import compile_release, profile_name
from fleet.errors import FleetError
from fleet.formats.fault import FaultCode
from fleet.formats.release import Release
from fleet.health.desired import DesiredState, deployed_profile
from fleet.packaging.runtime.build import runtime_id
from fleet.packaging.runtime.targets import TARGETS
from fleet.rollout.choices import differ
from fleet.rollout.push import WAITING, Goal, Push
from fleet.rollout.results import HostResult
from fleet.rollout.staged import Halt, StagedRollout
from fleet.store.client.connection import logger_time
from fleet.store.desired import (
    Version,
    follow_profile,
    halt,
    host_key,
    read_desired,
    set_desired,
    set_groups,
    stored_release,
)
from fleet.wording import counted

TokensOf = Callable[[Release], dict[str, str]]
# A rollout that has not renewed a host's mark for this long was killed. One host may take half an hour.
ABANDONED_AFTER = timedelta(hours=1)


def our_runtimes() -> dict[str, str]:
    return {target: runtime_id(target) for target in TARGETS}


def compiled_goals(push: Push, hosts: list[str], desired: DesiredState, tokens_of: TokensOf) -> dict[str, Goal]:
    """What fleet.yaml gives each host."""
    runtimes, issued, goals = our_runtimes(), next_issued(push, desired), {}
    for profile, host in {push.profile_of(host): host for host in hosts}.items():
        release = compile_release(push.config, push.hosts[host].groups)
        goals[profile] = Goal(release, runtimes, issued, tokens_of(release))
        push.report.releases[profile] = release.id
    return {host: goals[push.profile_of(host)] for host in hosts}


def next_issued(push: Push, desired: DesiredState) -> int:
    """Later than every earlier choice, so that of two commands at once each machine obeys the later."""
    return max([int(logger_time(push.db).timestamp()), *(chosen.issued + 1 for chosen in desired.values())])


def stored_goals(push: Push, hosts: list[str], desired: DesiredState, tokens_of: TokensOf) -> dict[str, Goal]:
    """What the desired state gives each host."""
    issued = max([int(logger_time(push.db).timestamp()), *(chosen.issued for chosen in desired.values())])
    ours, goals = our_runtimes(), {}
    release_of = functools.cache(functools.partial(stored_release, push.db))
    for host in hosts:
        if chosen := push.choice_of(host, desired):
            release = release_of(chosen.release)
            goals[host] = Goal(release, ours | chosen.runtimes, issued, tokens_of(release))
            push.report.releases[chosen.profile] = chosen.release
    return goals


def _give_new_profiles_a_past(push: Push, hosts: list[str], desired: DesiredState) -> None:
    """When hosts move to a profile that is new, a rollback returns them to what they ran before."""
    moved = [host for host in hosts if push.profile_of(host) not in desired and push.registry.is_bound(host)]
    came_from = {push.profile_of(host): profile_name(push.registry.machines[host].groups) for host in moved}
    for profile, earlier in came_from.items():
        if old := desired.get(earlier):
            for version in old.history[:1] if old.halted else [Version(old.release, old.runtimes)]:
                set_desired(push.db, profile, stored_release(push.db, version.release), version.runtimes, issued=1)


def choose_goals(push: Push, before: DesiredState) -> DesiredState:
    """Make the goals the desired state: of their profiles, or of these hosts alone if others were left out."""
    db, desired = push.db, dict(before)
    if push.goals and not push.is_partial:
        _give_new_profiles_a_past(push, list(push.goals), before)
        for profile, goal in {push.profile_of(host): goal for host, goal in push.goals.items()}.items():
            desired[profile] = set_desired(db, profile, goal.release, goal.runtimes, issued=goal.issued)
        groups = set_groups(db, push.config.groups, issued=goal.issued)
        desired[groups.profile] = groups
    for host, goal in push.goals.items():
        key, shared = host_key(host), desired.get(deployed_profile(desired, push.hosts[host], push.profile_of(host)))
        wanted = goal.release.id, goal.runtimes
        if push.is_partial and (not shared or shared.halted or (shared.release, shared.runtimes) != wanted):
            desired[key] = set_desired(db, key, goal.release, goal.runtimes, issued=goal.issued)
        elif key in before and (before[key].release or before[key].halted):
            desired[key] = follow_profile(db, host, issued=goal.issued)
    return desired


def deploy(push: Push, tokens_of: TokensOf, *, force: bool = False) -> None:
    db, report = push.db, push.report
    hosts = push.without_revoked(push.hosts)
    # All that can be refused comes before anything is chosen.
    push.registry.check_shared_account()
    before = read_desired(db)
    push.goals = compiled_goals(push, hosts, before, tokens_of)
    desired = choose_goals(push, before)
    rollout = StagedRollout(push, force=force)

    def halt_rollout(reason: str) -> None:
        # A release that every machine already runs has no rollout to halt.
        keys = {key for key in desired if desired[key] != before.get(key)}
        for host in rollout.switched:
            if (chosen := push.choice_of(host, desired)) and not differ(chosen, push.choice_of(host, before)):
                keys.add(chosen.profile)
        for key in keys:
            halt(db, key, desired[key].release, reason)

    try:
        rollout.run(hosts)
    except Halt as halted:
        if halted.undo:
            halt_rollout(halted.reason)
    except (KeyboardInterrupt, FleetError):
        # Whoever stopped it does not want cron to go on.
        halt_rollout(report.halted or "The deploy was interrupted.")
        raise
    alone = sum(host_key(host) in desired and bool(desired[host_key(host)].release) for host in hosts)
    if alone and not report.halted:
        report.notes.append(
            f"Other hosts were left out, so the release was chosen for {counted(alone, 'host')} alone."
            " A deploy to the whole inventory brings it to the rest; `fleet rollback` takes it back."
        )


def pending_hosts(push: Push, desired: DesiredState) -> tuple[list[str], int]:
    """The hosts to bring to the desired release, and how many others are healthy on it."""
    from fleet.health.verify import verify_fleet

    behind = set(verify_fleet(push.db, push.config, lambda: list(push.hosts.values()), limited=True).pending_hosts())
    behind.update(filter(push.registry.needs_renewal, push.hosts))
    abandoned = logger_time(push.db) - ABANDONED_AFTER
    hosts = []
    for host in push.without_revoked(host for host in push.hosts if host in behind and not push.was_uninstalled(host)):
        chosen, progress = push.choice_of(host, desired), push.progress.get(host)
        if chosen is None:
            held = ("No release was ever chosen for its groups.", "Run `fleet deploy`.")
        elif chosen.halted:
            held = (f"Its rollout is halted: {chosen.halted}", FaultCode.HALTED.admin_fix)
        elif progress and progress.state == WAITING and progress.at and progress.at > abandoned:
            held = ("It waits for its wave in a deploy that is under way.", "")
        else:
            hosts.append(host)
            continue
        push.report.add(HostResult(host, "skipped", *held))
    releases = {chosen.release for host in hosts if (chosen := push.choice_of(host, desired))}
    healthy = [push.choice_of(host, desired) for host in push.hosts.keys() - behind if push.registry.is_bound(host)]
    return hosts, sum(chosen is not None and chosen.release in releases for chosen in healthy)


def deploy_pending(push: Push, tokens_of: TokensOf) -> None:
    """Reads the desired state and never writes it: past max_failures it stops, and undoes only its own work."""
    desired = read_desired(push.db)
    hosts, healthy = pending_hosts(push, desired)
    push.goals = stored_goals(push, hosts, desired, tokens_of)
    # A machine that is broken for good must not keep the others waiting, run after run.
    failed_before = {host for host, entry in push.progress.items() if entry.state == "failed"} if healthy else set()
    with contextlib.suppress(Halt):
        StagedRollout(push, healthy=healthy, excused=failed_before).run(hosts)
