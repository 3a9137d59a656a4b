"""Loading the hosts that a command works on, and each one's goal: from fleet.yaml, or from the logger."""

import functools
from collections.abc import Callable

from fleet.config.checks import checked_release
from fleet.errors import FleetError
from fleet.formats.fault import FaultCode
from fleet.formats.release import Release
from fleet.health.desired import DesiredState
from fleet.health.results import MachineHealth
from fleet.rollout.held_code import vetted_goals
from fleet.rollout.plan.code import is_runtime_id
from fleet.rollout.plan.deploy import last_choice, next_issued
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.selection import Selection, pending_choices, select_pending
from fleet.rollout.push import Push
from fleet.store.client.connection import logger_time
from fleet.store.deploys import read_last_choices
from fleet.store.desired import Desired, stored_release

# Gives the tokens of a release's webhooks, by name.
TokensOf = Callable[[Release], dict[str, str]]


def compiled_goals(push: Push, hosts: list[str], desired: DesiredState, tokens_of: TokensOf) -> dict[str, Goal]:
    """What fleet.yaml gives each host."""
    context, issued, goals = push.context, next_issued(desired, logger_time(push.db)), {}
    for profile, host in {context.profile_of(host): host for host in hosts}.items():
        release = checked_release(context.config.whole(), context.hosts[host].groups, push.report.notes.append)
        goals[profile] = Goal(release, push.runtimes, issued, tokens_of(release))
        push.report.releases[profile] = release.id
    return {host: goals[context.profile_of(host)] for host in hosts}


def stored_goals(push: Push, hosts: list[str], desired: DesiredState, tokens_of: TokensOf) -> dict[str, Goal]:
    """What the desired state gives each host, and never a halted release. Send them only after `vetted_goals`."""
    context, last_deploys = push.context, read_last_choices(push.db)
    release_of, goals = functools.cache(functools.partial(stored_release, push.db)), {}
    choices = pending_choices(context, desired)
    for host in hosts:
        if chosen := choices.get(host):
            if not all(map(is_runtime_id, chosen.runtimes.values())):
                raise FleetError(
                    f"The logger's entry for {chosen.profile} names a runtime that is no id, so it was tampered with.",
                    "Run `fleet deploy` to choose again.",
                )
            release, issued = release_of(chosen.release), last_choice(context, desired, host, last_deploys.get(host, 0))
            goals[host] = Goal(release, push.runtimes | chosen.runtimes, issued, tokens_of(release))
            push.report.releases[chosen.profile] = chosen.release
    return goals


def pending_goals(push: Push, desired: DesiredState, tokens_of: TokensOf) -> tuple[Selection, dict[str, Goal]]:
    """The hosts for `--pending`, and what may be sent to them."""
    selection = pending_selection(push, desired)
    goals = vetted_goals(push, stored_goals(push, selection.hosts, desired, tokens_of))
    return selection._replace(hosts=list(goals)), goals


def pending_selection(push: Push, desired: DesiredState) -> Selection:
    """The hosts for `--pending`, by their check-ins and accounts."""
    from fleet.config.schema import Verify
    from fleet.durations import parse_duration
    from fleet.health.verify import verify_fleet

    context = push.context
    # A machine is pending whether it is offline or silent, so a mistake under `verify` need not stop this.
    hosts, silence = list(context.hosts.values()), parse_duration(Verify().silent_after)
    health = verify_fleet(push.db, context.config, lambda: hosts, silent_after=silence, limited=True)
    behind = set(health.pending_hosts())
    renewals = set(filter(push.registry.needs_renewal, context.hosts))
    choices = pending_choices(context, desired)
    machines = [_despite_halt(each, choices.get(each.name)) for each in health.machines if each.name not in renewals]
    unproven = {machine.name for machine in machines if machine.is_only_unproven}
    settled = {machine.name for machine in machines if not machine.faults} & behind
    return select_pending(context, desired, behind | renewals, logger_time(push.db), unproven, settled)


def _despite_halt(machine: MachineHealth, chosen: Desired | None) -> MachineHealth:
    """Its health, where running the release from before a halt is no fault."""
    if chosen and machine.release == chosen.release and machine.runtime in chosen.runtimes.values():
        return machine._replace(faults=[fault for fault in machine.faults if fault.code != FaultCode.OUTDATED_HALTED])
    return machine
