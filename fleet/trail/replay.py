"""Replaying stored events against the current rules, to see what a change would do before it is enforced."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from fleet.agents.registry import ADAPTERS, KNOWN_TOOLS, agent_of
from fleet.config.compile import compile_release, policy_groups
from fleet.config.schema import Config
from fleet.formats.outcome import OUTCOMES, outcome_of
from fleet.formats.record import Record
from fleet.policy.callers import likely_caller
from fleet.policy.decide import Policy, decide, load_policy
from fleet.policy.decision import Decision
from fleet.policy.redaction.redact import MARK
from fleet.store.client.connection import Database
from fleet.store.registry import list_machines
from fleet.trail.filters import Filter
from fleet.trail.search import stream_events
from fleet.trail.timeline import subject_of
from fleet.trail.trust import PASSING, Entry

MAX_EXAMPLES = 3
_DECIDING_FIELDS = ("command", "text", "input")


@dataclass
class ChangedDecision:
    rule: str
    # Each is an `Outcome`.
    was: str
    now: str
    count: int = 0
    users: set[str] = field(default_factory=set)
    examples: list[str] = field(default_factory=list)


@dataclass
class Replay:
    replayed: int = 0
    # What the rules look at was not captured, was cut, or was redacted.
    incomplete: int = 0
    # The record failed its signature check.
    failing: int = 0
    changes: list[ChangedDecision] = field(default_factory=list)


def replay(db: Database, config: Config, since: datetime, groups: Sequence[str] = ()) -> Replay:
    """Each record meets the rules of its machine's groups, or of `groups` if any are given."""

    @cache
    def policy_for(names: tuple[str, ...]) -> Policy:
        return load_policy(compile_release(config, names).policy, KNOWN_TOOLS)

    machines = {
        machine.id: (machine.os, tuple(policy_groups(config, groups or machine.groups)))
        for machine in list_machines(db)
    }
    result = Replay()
    changes: dict[tuple[str, str, str], ChangedDecision] = {}
    for entry in _guarded_entries(db, since):
        record = entry.record
        if entry.trust not in PASSING:
            result.failing += 1
            continue
        os, names = machines.get(record.machine, ("", tuple(groups)))
        decision = _decision_on(record, policy_for(names), os)
        if decision is None:
            result.incomplete += 1
            continue
        result.replayed += 1
        was = record.outcome
        now = outcome_of(decision.permission, matched=bool(decision.hits))
        if was != now:
            is_stricter = OUTCOMES.index(now) < OUTCOMES.index(was)
            rule = decision.hits[0].rule if is_stricter else record.rule
            _count(changes.setdefault((rule, was, now), ChangedDecision(rule, was, now)), record)
    result.changes = sorted(changes.values(), key=lambda change: (OUTCOMES.index(change.now), -change.count))
    return result


def _guarded_entries(db: Database, since: datetime) -> Iterator[Entry]:
    for adapter in ADAPTERS.values():
        for event in adapter.guarded_events:
            for batch in stream_events(db, Filter(since, event=event)):
                # What a script or a lower level denied is no decision of these rules.
                ours = (entry for entry in batch if not entry.record.denied_by)
                yield from (entry for entry in ours if agent_of(entry.record) == adapter.name)


def _count(change: ChangedDecision, record: Record) -> None:
    change.count += 1
    change.users.add(record.user)
    if len(change.examples) < MAX_EXAMPLES and (subject := subject_of(record)) not in change.examples:
        change.examples.append(subject)


def _decision_on(record: Record, policy: Policy, os: str) -> Decision | None:
    subject = subject_of(record)
    is_cut = not record.sizes.keys().isdisjoint(_DECIDING_FIELDS)
    if not subject or is_cut or "broken-json" in record.oddities:
        return None
    caller = likely_caller(record.workspace, record.user, os)
    decision = decide(policy, ADAPTERS[agent_of(record)].recorded_action(record), caller)
    # What a rule matched, such as a credential, may be the very text that was redacted.
    gone = set(record.rules) - {hit.rule for hit in decision.hits}
    return None if MARK in subject and any(rule.id in gone for rule in policy.rules) else decision
