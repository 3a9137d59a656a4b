"""What is wrong with one machine, going by its newest sound check-in. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from fleet.errors import UsageError
from fleet.formats.checkin import Health
from fleet.formats.messages import MachineFacts
from fleet.health.verdict import Fault
from fleet.packaging.runtime.targets import target_for
from fleet.store.checkins import CheckIn
from fleet.store.registry import Machine
from fleet.wording import counted, span

MAX_BACKLOG_AGE_S = 15 * 60
MAX_CLOCK_SKEW_S = 5 * 60
# An uninstall stops the service within this of its record. A later check-in shows that it did not go through.
UNINSTALL_TAKES = timedelta(minutes=2)
# A machine is free to say more, but a report is not.
MAX_CAUSE_LENGTH = 300
MAX_PROBLEMS = 10

_DOCTOR = "Run `fleet doctor` on the machine."
_PROBLEM_FIXES = {
    "drift": "Run `fleet deploy --pending`, or `fleet doctor --fix` on the machine.",
    "cursor-rejects": "Run `fleet doctor` on the machine: it names the entry that makes Cursor discard hooks.json.",
    "unknown-shape": "Upgrade fleet and deploy. Until then, such events are allowed and recorded.",
    "spool": "Check the machine's disk, then run `fleet doctor` there.",
    "keyring": "Unlock the machine's keyring, or run `fleet deploy --pending` to store a new credential.",
    "webhook": "Check the webhook's URL and token in fleet.yaml.",
}
_UNCONFIRMED_FIX = "If it is yours, run `fleet machines approve ID`. If not, retire it."


class Expected(NamedTuple):
    """What the machines of one profile should be running."""

    release: str
    # Target -> runtime id.
    runtimes: Mapping[str, str]
    halted: bool = False
    # What fleet.yaml gives, where a package may carry that ahead of any deploy.
    packaged: str = ""


class Evidence(NamedTuple):
    """All that the logger knows of one key."""

    machine: Machine
    check_in: CheckIn | None = None
    # The host names of its copies.
    clones: Sequence[str] = ()
    # Its totals, less what they were a few days ago.
    newly_dropped: int = 0
    newly_rejected: int = 0
    # When it last signed a record of being uninstalled, which the registry does not learn from an MDM or a developer.
    uninstalled: datetime | None = None


def identity_faults(evidence: Evidence) -> Iterator[Fault]:
    machine = evidence.machine
    if machine.state == "retired":
        fix = "To expect it again, run `fleet machines approve HOST`."
        yield Fault("retired", f"Retired on {machine.since:%Y-%m-%d}.", fix)
        return
    if machine.state == "revoked":
        fix = "Run `fleet uninstall --force --limit HOST` and deploy again, or take it out of the inventory."
        yield Fault("revoked", "Its key was revoked.", fix)
    elif machine.state == "unconfirmed":
        yield Fault("unconfirmed", f"It registered itself, with the id {machine.id[:12]}.", _UNCONFIRMED_FIX)
    if evidence.clones:
        yield cloned(evidence.clones)


def cloned(hosts: Sequence[str]) -> Fault:
    cause = sentence(f"Several machines share this identity, under the names: {', '.join(hosts)}")
    return Fault("cloned", cause, "Uninstall fleet on each copy and install it again. Keep fleet out of disk images.")


def check_in_faults(
    evidence: Evidence, expected: Expected, now: datetime, silent_after: timedelta, *, in_inventory: bool
) -> Iterator[Fault]:
    check_in = evidence.check_in
    if evidence.uninstalled and (check_in is None or check_in.seen < evidence.uninstalled + UNINSTALL_TAKES):
        cause = f"fleet was uninstalled on the machine itself, on {evidence.uninstalled:%Y-%m-%d}."
        yield Fault("not-installed", cause, "Install it again, or run `fleet machines retire HOST`.")
    elif check_in is None:
        fix = "Run `fleet verify --live`, or `fleet doctor` on the machine: it may not reach the logger."
        yield Fault("silent", "The logger holds no sound check-in from it.", fix)
    elif now - check_in.seen > silent_after:
        # All else that it said is too old to count: a laptop in a drawer is not also outdated.
        fix = "If it is in use, run `fleet doctor` on it. If it is gone, run `fleet machines retire HOST`."
        yield Fault("silent", f"No check-in for {span((now - check_in.seen).total_seconds())}.", fix)
    elif (health := check_in.health) is None:
        yield Fault("degraded", "It sends check-ins that this version cannot read.", "Upgrade fleet here.")
    else:
        yield from _reported_faults(health)
        yield from _delivery_faults(health, evidence)
        yield from _pause_faults(health, now)
        yield from version_faults(health, expected, in_inventory=in_inventory)


def version_faults(running: Health | MachineFacts, expected: Expected, *, in_inventory: bool) -> Iterator[Fault]:
    release, runtime = running.release, running.runtime
    if not expected.release or (not in_inventory and expected.packaged and release == expected.packaged):
        return
    if expected.halted:
        fix = "The rollout is halted. Mend its cause and run `fleet deploy`, or run `fleet rollback`."
    elif in_inventory:
        fix = "Run `fleet deploy --pending`."
    else:
        fix = "Build a package with `fleet package`, and push it with your MDM."
    if release != expected.release:
        yield Fault("outdated", f"It runs release {release[:40] or 'none'}, not {expected.release}.", fix)
    elif runtime != (wanted := expected.runtimes.get(_target_of(running), runtime)):
        yield Fault("outdated", f"It runs runtime {runtime[:40] or 'none'}, not {wanted}.", fix)


def _pause_faults(health: Health, now: datetime) -> Iterator[Fault]:
    left_s = health.paused_until - health.clock_skew_s - now.timestamp()
    if health.paused_until and left_s > 0:
        cause = f"A local administrator paused enforcement, for another {span(left_s)}."
        yield Fault("paused", cause, "It ends by itself. `fleet events --event pause` shows who paused it.")


def _reported_faults(health: Health) -> Iterator[Fault]:
    for problem in health.problems[:MAX_PROBLEMS]:
        fix = _PROBLEM_FIXES.get(problem.code, _DOCTOR)
        yield Fault("drifted" if problem.code == "drift" else "degraded", sentence(problem.cause), fix)


def _delivery_faults(health: Health, evidence: Evidence) -> Iterator[Fault]:
    if evidence.newly_dropped > 0:
        cause = f"It dropped {counted(evidence.newly_dropped, 'event')}, as its spool was full."
        yield Fault("degraded", cause, "Let it reach the logger more often. `fleet audit` shows what was lost.")
    if evidence.newly_rejected > 0:
        cause = f"The logger refused {counted(evidence.newly_rejected, 'record')} from it."
        yield Fault("degraded", cause, "Run `fleet logger setup`. `fleet audit` shows what was lost.")
    if health.backlog > 0 and health.backlog_age_s > MAX_BACKLOG_AGE_S:
        cause = f"It has a backlog of {counted(health.backlog, 'record')}, {span(health.backlog_age_s)} old."
        yield Fault("degraded", cause, "A backlog clears by itself. If it stays, run `fleet doctor` on the machine.")
    if abs(skew_s := health.clock_skew_s) > MAX_CLOCK_SKEW_S:
        cause = f"Its clock is {span(abs(skew_s))} {'ahead of' if skew_s > 0 else 'behind'} the logger's."
        yield Fault("degraded", cause, "Turn on network time on the machine: its records carry its own clock.")


def sentence(text: str) -> str:
    """A machine's words, cut to size and fit to stand beside others."""
    return text.strip()[:MAX_CAUSE_LENGTH].rstrip(".") + "."


def _target_of(running: Health | MachineFacts) -> str:
    try:
        return target_for(running.os, running.arch)
    except UsageError:
        return ""
