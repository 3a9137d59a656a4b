"""One verdict for each machine, from the inventory, the registry, the desired state and the check-ins. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from fleet.config.host import Host
from fleet.health.desired import choice_for, deployed_profile
from fleet.health.faults import Evidence, Expected, check_in_faults, identity_faults, sentence
from fleet.health.verdict import STATES, Fault, Rollout, Survey, Verdict, worst_first
from fleet.store.desired import Desired, Progress, host_key
from fleet.wording import counted

# Three check-ins missed.
AWAKE_WITHIN = timedelta(minutes=16)
NO_INVENTORY = "No inventory was read, so a host that no deploy has reached is not listed."
UNLISTED = Fault(
    "unlisted",
    "It was deployed, but is no longer in the inventory.",
    "Add it to the inventory again, or run `fleet machines retire HOST`.",
)
# States of a key that no machine holds any more.
GONE = ("uninstalled", "replaced")
# Of several keys with one name, the first of these speaks for it.
_PRECEDENCE = ("bound", "unconfirmed", "revoked", "retired", "uninstalled", "replaced")


class Known(NamedTuple):
    """All that the logger knows of the fleet."""

    now: datetime
    evidence: Sequence[Evidence]
    desired: Mapping[str, Desired]
    progress: Sequence[Progress]


class Profile(NamedTuple):
    name: str
    # The release that fleet.yaml gives it today.
    compiled: str


ProfileOf = Callable[[Sequence[str]], Profile]


def judge_fleet(
    known: Known, hosts: Sequence[Host] | None, profile_of: ProfileOf, silent_after: timedelta, *, limited: bool = False
) -> Survey:
    """With `hosts` None the registry stands in for the inventory. If `limited`, machines outside it are left out."""
    progress = {entry.host: entry for entry in known.progress}
    # The others came from an MDM or from `fleet install`, and no inventory is expected to name them.
    deployed = [
        each.machine for each in known.evidence if each.machine.state == "bound" and each.machine.label in progress
    ]
    if hosts is None:
        survey = judge_fleet(known, [Host(each.label, each.groups) for each in deployed], profile_of, silent_after)
        return survey._replace(notices=[NO_INVENTORY, *survey.notices])
    matched, others = match_hosts(hosts, known.evidence)
    subjects = [(host, True, matched.get(host.name)) for host in hosts]
    subjects += [(_as_host(evidence), False, evidence) for evidence in others if not limited]
    deployed_ids, verdicts, profiles = {machine.id for machine in deployed}, [], set()
    for host, in_inventory, evidence in subjects:
        profile, expected = expected_of(host, profile_of(host.groups), known.desired, in_inventory=in_inventory)
        profiles.add(profile)
        verdict = Verdict(host.name, in_inventory, profile.name, expected.release, expected.halted)
        if evidence is None or evidence.machine.state in GONE:
            verdicts.append(verdict._replace(faults=[_not_installed(evidence, progress.get(host.name))]))
            continue
        faults = list(identity_faults(evidence))
        if evidence.machine.state == "bound":
            faults += check_in_faults(evidence, expected, known.now, silent_after, in_inventory=in_inventory)
        if not in_inventory and evidence.machine.id in deployed_ids:
            faults.append(UNLISTED)
        verdicts.append(described(verdict, evidence)._replace(faults=worst_first(faults)))
    return survey_of(known, verdicts, profiles)


def survey_of(known: Known, verdicts: Iterable[Verdict], profiles: Iterable[Profile]) -> Survey:
    ordered = sorted(verdicts, key=lambda verdict: (STATES.index(verdict.state), verdict.name, verdict.machine))
    profiles = sorted(profiles)
    rollouts = _rollouts(ordered, profiles, known.desired)
    return Survey(known.now, ordered, rollouts, [*_profile_notices(profiles, known.desired), *_notices(ordered, known)])


def expected_of(
    host: Host, profile: Profile, desired: Mapping[str, Desired], *, in_inventory: bool = True
) -> tuple[Profile, Expected]:
    """The desired state decides. fleet.yaml does only for a profile that was never deployed, as with an MDM alone."""
    if in_inventory:
        chosen = choice_for(desired, host, profile.name)
        profile = profile._replace(name=deployed_profile(desired, host, profile.name))
    else:
        chosen = desired.get(profile.name)
    if chosen is None:
        return profile, Expected(profile.compiled, {})
    ahead = profile.compiled != chosen.release and not chosen.rolled_back and not chosen.halted
    return profile, Expected(chosen.release, chosen.runtimes, bool(chosen.halted), profile.compiled if ahead else "")


def match_hosts(hosts: Sequence[Host], evidence: Iterable[Evidence]) -> tuple[dict[str, Evidence], list[Evidence]]:
    """The key that speaks for each inventory host, and the other keys that are still expected to report."""
    names = {host.name.casefold(): host.name for host in hosts} | {host.name: host.name for host in hosts}
    claimants: defaultdict[str | None, list[Evidence]] = defaultdict(list)
    for each in evidence:
        claimants[names.get(each.machine.label) or names.get(each.machine.label.casefold())].append(each)
    others = [each for each in claimants.pop(None, []) if each.machine.state in ("bound", "unconfirmed", "retired")]
    matched = {}
    for name, keys in claimants.items():
        # A key that nobody vouched for can claim any name, so retiring it must not retire the host.
        keys = [each for each in keys if each.machine.confirmed or each.machine.state == "unconfirmed"]
        keys.sort(key=lambda each: (_PRECEDENCE.index(each.machine.state), -each.machine.since.timestamp()))
        if keys:
            matched[str(name)] = keys[0]
        others += [each for each in keys[1:] if each.machine.state in ("bound", "unconfirmed")]
    return matched, others


def _not_installed(evidence: Evidence | None, progress: Progress | None) -> Fault:
    if progress and progress.reason and (evidence is None or (progress.at and progress.at > evidence.machine.since)):
        cause = f"The last deploy left it {progress.state}: {sentence(progress.reason)}"
    elif evidence and evidence.machine.state == "uninstalled":
        cause = f"Uninstalled on {evidence.machine.since:%Y-%m-%d}."
    else:
        cause = "No deploy has reached it."
    return Fault("not-installed", cause, "Run `fleet deploy`, or take it out of the inventory.")


def described(verdict: Verdict, evidence: Evidence) -> Verdict:
    check_in = evidence.check_in
    verdict = verdict._replace(machine=evidence.machine.id, os=evidence.machine.os, seen=check_in and check_in.seen)
    if not (check_in and (health := check_in.health)):
        return verdict
    return verdict._replace(
        release=health.release,
        runtime=health.runtime,
        cursor_version=health.cursor_version,
        backlog=health.backlog,
    )


def _as_host(evidence: Evidence) -> Host:
    """A new package can move a machine to other groups, which only its check-ins then say."""
    health = evidence.check_in and evidence.check_in.health
    return Host(evidence.machine.label, health.groups if health else evidence.machine.groups)


def _rollouts(
    verdicts: Sequence[Verdict], profiles: Sequence[Profile], desired: Mapping[str, Desired]
) -> list[Rollout]:
    expected = [verdict for verdict in verdicts if verdict.state not in ("retired", "revoked", "unconfirmed")]
    machines = Counter(verdict.profile for verdict in expected)
    current = Counter(
        (verdict.profile, verdict.release)
        for verdict in expected
        if verdict.release == verdict.desired and not verdict.fails(["outdated", "not-installed"])
    )
    rollouts = []
    for name, compiled in dict(profiles).items():
        if not machines[name]:
            continue
        if chosen := desired.get(name):
            at = datetime.fromtimestamp(chosen.issued, UTC)
            choice = (chosen.release, chosen.set_by, at, chosen.rolled_back, chosen.halted)
            rollouts.append(Rollout(name, *choice, machines[name], current[name, chosen.release]))
        elif compiled:
            rollouts.append(Rollout(name, compiled, "", None, False, "", machines[name], current[name, compiled]))
    return rollouts


def _profile_notices(profiles: Sequence[Profile], desired: Mapping[str, Desired]) -> list[str]:
    changed = sorted({name for name, compiled in profiles if name in desired and desired[name].release != compiled})
    if not changed:
        return []
    return [f"fleet.yaml differs from the desired release of: {', '.join(changed)}. `fleet deploy --check` shows how."]


def _notices(verdicts: Sequence[Verdict], known: Known) -> list[str]:
    heard = [verdict for verdict in verdicts if verdict.seen and known.now - verdict.seen < AWAKE_WITHIN]
    healthy = [verdict for verdict in verdicts if verdict.state == "healthy"]
    away = len(healthy) - sum(verdict.state == "healthy" for verdict in heard)
    outside = [verdict.name for verdict in healthy if not verdict.in_inventory]
    some = ", ".join(outside[:5]) + (", and more" if outside[5:] else "")
    retired_at = {each.machine.id: each.machine.since for each in known.evidence if each.machine.state == "retired"}
    back = sum(bool(verdict.seen and verdict.seen > retired_at.get(verdict.machine, verdict.seen)) for verdict in heard)
    alone = sum(bool((own := known.desired.get(host_key(verdict.name))) and own.release) for verdict in verdicts)
    notices = {
        f"Given a release of their own with --limit, until the next full deploy: {counted(alone, 'machine')}.": alone,
        f"Asleep or offline, and healthy when last heard: {counted(away, 'machine')}.": away,
        f"Healthy, and not in the inventory: {counted(len(outside), 'machine')} ({some}).": len(outside),
        f"Retired, but still reporting: {counted(back, 'machine')}. `fleet machines approve` takes one back.": back,
    }
    return [notice for notice, count in notices.items() if count]
