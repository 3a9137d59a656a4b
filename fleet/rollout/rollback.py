"""`fleet rollback`: choose what each host was meant to have before the last deploy, and bring all to it at once."""

from fleet.errors import FleetError
from fleet.health.desired import DesiredState
from fleet.rollout.choices import before_each_deploy, differ
from fleet.rollout.deploy import next_issued, stored_goals
from fleet.rollout.push import Push
from fleet.rollout.results import GOOD
from fleet.store.desired import GROUPS, host_key, read_desired, roll_back, roll_back_host
from fleet.wording import counted


def rollback(push: Push, *, further: bool = False) -> None:
    """A rollback that has not reached all these hosts is finished first, unless `further`."""
    report, desired = push.report, read_desired(push.db)
    deployed = [host for host in push.hosts if push.registry.is_bound(host) and push.choice_of(host, desired)]
    if not deployed:
        raise FleetError("No release was deployed to these hosts.", "See `fleet verify`.")
    if not further and (hosts := _not_reached_by_rollback(push, deployed, desired)):
        report.notes.append("This continued the last rollback. `fleet rollback --further` goes back another release.")
    else:
        hosts = choose_earlier(push, deployed, desired)
    # Machines keep the tokens of their earlier webhooks.
    push.goals = stored_goals(push, hosts, read_desired(push.db), lambda _: {})
    report.expect(hosts)
    report.on_step(f"Rolling back {counted(len(hosts), 'host')}")
    try:
        push.send({host: push.install_job(host) for host in hosts})
    finally:
        push.save_progress(hosts)


def _last_changed(push: Push, hosts: list[str], desired: DesiredState) -> dict[str, list[str]]:
    """The entries of the last deploy or rollback that bears on these hosts, each with its hosts."""
    hosts_of: dict[str, list[str]] = {}
    for host in hosts:
        chosen = push.choice_of(host, desired)
        for key in {GROUPS, host_key(host), chosen.profile if chosen else GROUPS} & desired.keys():
            hosts_of.setdefault(key, []).append(host)
    last = max(desired[key].issued for key in hosts_of)
    return {key: hosts for key, hosts in hosts_of.items() if desired[key].issued == last}


def _not_reached_by_rollback(push: Push, hosts: list[str], desired: DesiredState) -> list[str]:
    def has_arrived(host: str) -> bool:
        progress, chosen = push.progress.get(host), push.choice_of(host, desired)
        return bool(progress and chosen and progress.state in GOOD and progress.release == chosen.release)

    last = _last_changed(push, hosts, desired)
    return sorted({host for key in last if desired[key].rolled_back for host in last[key] if not has_arrived(host)})


def choose_earlier(push: Push, hosts: list[str], desired: DesiredState) -> list[str]:
    """Take back the last deploy that changed any of these hosts, and name those that it changed."""
    fix = "Change fleet.yaml and deploy that, or name other hosts with --limit."
    if not any(desired[key].history or desired[key].rolled_back for key in _last_changed(push, hosts, desired)):
        raise FleetError("The last deploy was the first for its hosts, which have no earlier release.", fix)
    for deploy, earlier in before_each_deploy(desired):
        wanted = {host: chosen for host in hosts if (chosen := push.choice_of(host, earlier))}
        moved = [host for host in wanted if differ(wanted[host], push.choice_of(host, desired))]
        if not moved:
            continue
        issued = next_issued(push, desired)
        if push.is_partial:
            shared = {key: desired[key] for key in desired.keys() - set(map(host_key, moved))}
            for host in moved:
                followed = push.choice_of(host, shared)
                own = wanted[host] if differ(wanted[host], followed) else None
                roll_back_host(push.db, host, own, deploy=deploy, issued=issued)
        else:
            for key in [key for key in desired if earlier[key] != desired[key]]:
                roll_back(push.db, key, before=deploy, issued=issued)
        return moved
    raise FleetError("These hosts have no earlier release to return to.", fix)
