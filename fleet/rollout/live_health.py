"""Verdicts from what the hosts answer over Ansible, which needs no check-in. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from fleet.config.host import Host
from fleet.formats.messages import Answer, MachineFacts
from fleet.health.faults import Evidence, Expected, cloned, identity_faults, sentence, version_faults
from fleet.health.judge import Known, ProfileOf, described, expected_of, match_hosts, survey_of
from fleet.health.verdict import Fault, Survey, Verdict, worst_first
from fleet.rollout.results import HostResult

# Doctor's checks of what we put on the disk. When any other fails, the machine is only degraded.
_CHECKS_OF_FILES = ("hooks.json", "files", "runtime", "drift")
_REDEPLOY = "Run `fleet deploy --limit HOST`."
_NOT_INSTALLED = Fault("not-installed", "It answers, and fleet is not installed there.", "Run `fleet deploy`.")
_UNBOUND = Fault("unconfirmed", "The logger does not know its key under this name.", _REDEPLOY)


def judge_live(known: Known | None, results: Sequence[tuple[Host, HostResult]], profile_of: ProfileOf) -> Survey:
    """With `known` None, as when the logger is down, keys go unchecked and fleet.yaml says what should run."""
    has_registry, known = known is not None, known or Known(datetime.now(UTC), [], {}, [])
    matched, _ = match_hosts([host for host, _ in results], known.evidence)
    by_id = {evidence.machine.id: evidence for evidence in known.evidence}
    holders = defaultdict(list)
    for host, result in results:
        if facts := _facts_of(result):
            holders[facts.id].append(host.name)
    verdicts, profiles = [], set()
    for host, result in results:
        profile, expected = expected_of(host, profile_of(host.groups), known.desired)
        profiles.add(profile)
        facts = _facts_of(result)
        verdict = Verdict(host.name, True, profile.name, expected.release, expected.halted)
        evidence = by_id.get(facts.id) if facts else matched.get(host.name)
        if evidence and (facts or result.state != "unchanged"):
            verdict = described(verdict, evidence)
        if facts:
            verdict = verdict._replace(machine=facts.id, os=facts.os, seen=known.now)
            verdict = verdict._replace(release=facts.release, runtime=facts.runtime)
        faults = list(identity_faults(evidence)) if evidence else []
        if not evidence or evidence.machine.state != "retired":
            faults += _answer_faults(result, expected)
            copies = holders[facts.id] if facts else []
            faults += _key_faults(copies, evidence, matched.get(host.name), has_registry=has_registry)
        verdicts.append(verdict._replace(faults=worst_first(faults)))
    return survey_of(known, verdicts, profiles)


def _facts_of(result: HostResult) -> MachineFacts | None:
    return result.answer.machine if result.answer else None


def _answer_faults(result: HostResult, expected: Expected) -> Iterator[Fault]:
    if result.state == "unchanged":
        yield from _check_faults(result.answer) if result.answer else [_NOT_INSTALLED]
    elif result.state == "failed" and result.answer:
        # We got as far as its installer.
        yield Fault("drifted", sentence(result.reason), _REDEPLOY)
    else:
        yield Fault("unreachable", sentence(result.reason), result.fix or "Wake it, or check its network and SSH.")
    if facts := _facts_of(result):
        yield from version_faults(facts, expected, in_inventory=True)


def _check_faults(answer: Answer) -> Iterator[Fault]:
    for check in answer.checks:
        cause, fix = sentence(check.detail), f"Its doctor says: {sentence(check.fix)}"
        if check.name == "pause":
            yield Fault("paused", cause, fix)
        elif check.state == "fail" and check.name == "install":
            yield _NOT_INSTALLED
        elif check.state == "fail":
            yield Fault("drifted" if check.name in _CHECKS_OF_FILES else "degraded", cause, fix)


def _key_faults(
    holders: list[str], own: Evidence | None, named: Evidence | None, *, has_registry: bool
) -> Iterator[Fault]:
    """`own` is what the logger knows of the key that the host showed, and `named` of the key with its name."""
    if len(holders) > 1:
        if not (own and own.clones):
            yield cloned(holders)
    elif holders and has_registry and (own is None or (own is not named and own.machine.state == "bound")):
        yield _UNBOUND
