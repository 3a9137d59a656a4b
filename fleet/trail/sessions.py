"""Conversations: the newest ones, those under way now, and the timeline of one."""

import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple

from fleet.agents.registry import agent_of, meaning_of
from fleet.errors import FleetError
from fleet.formats.record import Record, moment_of
from fleet.store.client.connection import Database
from fleet.store.records.conversations import find_conversation, read_conversation, recent_conversations
from fleet.trail.filters import Filter, check_filter, conditions_of
from fleet.trail.timeline import Step, steps_of
from fleet.trail.trust import PASSING, Entry, Verifier

# A conversation that has not stopped counts as running for this long after its last record.
ACTIVE_WINDOW = timedelta(minutes=10)
# Of a longer conversation, the newest so many records are read.
MAX_RECORDS = 50_000


class Session(NamedTuple):
    id: str
    user: str
    email: str
    # The machine's name, as in Entry.
    machine: str
    project: str
    workspace: str
    model: str
    # The conversation that started this one as a subagent, or "".
    parent: str
    started: datetime
    last: datetime
    # running, unfinished, or the agent's word: completed, aborted, error, or its reason for closing the session.
    ended: str
    # The first prompt, where prompts are captured.
    title: str
    # Actions, however many records each has.
    prompts: int
    commands: int
    edits: int
    tools: int
    subagents: int
    blocks: int
    # sound, or unconfirmed if any of it comes from a machine that no admin has confirmed.
    trust: str
    # Records that failed a check. Nothing above counts them.
    failing: int
    # It has more than MAX_RECORDS records, and its start is left out.
    cut: bool
    # The name of its agent's adapter.
    agent: str


class Timeline(NamedTuple):
    session: Session
    # Oldest first, with those that failed a check marked by their `trust`.
    steps: list[Step]

    @property
    def last_step(self) -> Step:
        return next(step for step in reversed(self.steps) if step.trust in PASSING)


def list_sessions(db: Database, wanted: Filter, limit: int = 20) -> list[Session]:
    """The conversations with a record that matches, the most recently active first. `limit` 0 means all."""
    sessions = [timeline.session for timeline in _newest(db, wanted, limit)]
    return sorted(sessions, key=lambda session: session.last, reverse=True)


def active_sessions(db: Database, limit: int = 50, window: timedelta = ACTIVE_WINDOW) -> list[tuple[Session, Step]]:
    """The conversations with a record in the last `window`, each with its last step. `ended` says which still run."""
    timelines = _newest(db, Filter(since=datetime.now(UTC) - window), limit)
    return sorted(
        ((found.session, found.last_step) for found in timelines), key=lambda pair: pair[0].last, reverse=True
    )


def read_timeline(db: Database, conversation: str) -> Timeline:
    """The timeline of a conversation, by its id or by a prefix that no other id has."""
    check_filter(Filter(conversation=conversation))
    found = find_conversation(db, conversation)
    if found is None:
        raise FleetError(f'The logger has no conversation "{conversation}".', "See `fleet sessions` for the ids.")
    if timeline := _timeline(db, Verifier(db), found):
        return timeline
    raise FleetError(f'Every record of conversation "{conversation}" fails its check.', "Run `fleet audit`.")


def _newest(db: Database, wanted: Filter, limit: int) -> Iterator[Timeline]:
    verifier = Verifier(db)
    timelines = (_timeline(db, verifier, found) for found in recent_conversations(db, conditions_of(wanted)))
    return islice(filter(None, timelines), min(limit, sys.maxsize) or None)


def _timeline(db: Database, verifier: Verifier, conversation: str) -> Timeline | None:
    """None if no record of it passes its check."""
    passing: list[Entry] = []
    entries: list[Entry] = []
    for batch in read_conversation(db, conversation):
        for entry in verifier.entries(batch):
            record = entry.record
            # Of a subagent's own conversation, its parent shows only that it started and stopped.
            if record.conversation != conversation and not _starts_or_stops_subagent(record):
                continue
            if entry.trust in PASSING:
                passing.append(entry)
            if entry.trust in PASSING or len(entries) - len(passing) < MAX_RECORDS:
                entries.append(entry)
        if len(passing) > MAX_RECORDS:
            break
    if not passing:
        return None
    steps = steps_of(reversed(entries))
    return Timeline(_summary(conversation, passing, steps), steps)


def _starts_or_stops_subagent(record: Record) -> bool:
    meaning = meaning_of(record)
    return meaning.kind == "subagent" and not meaning.generic


def _summary(conversation: str, newest_first: list[Entry], all_steps: list[Step]) -> Session:
    steps = [step for step in all_steps if step.trust in PASSING]
    kinds = Counter(step.kind for step in steps)
    whole = Step(newest_first[::-1])
    first, last = newest_first[-1], moment_of(newest_first[0].record.at)
    parents = (entry.record.parent_conversation or conversation for entry in newest_first)
    return Session(
        id=conversation,
        user=first.record.user,
        email=whole.text("email"),
        machine=first.name,
        project=whole.text("project"),
        workspace=whole.text("workspace"),
        model=whole.text("model"),
        parent=next((parent for parent in parents if parent != conversation), ""),
        started=moment_of(first.record.at),
        last=last,
        ended=_ending(steps, last),
        title=next((step.subject for step in steps if step.kind == "prompt"), ""),
        prompts=kinds["prompt"],
        commands=kinds["command"],
        edits=kinds["edit"] + kinds["delete"],
        tools=kinds["tool"] + kinds["read"],
        subagents=kinds["subagent"],
        blocks=sum(step.decision == "deny" for step in steps),
        trust="sound" if all(entry.trust == "sound" for entry in newest_first) else "unconfirmed",
        failing=len(all_steps) - len(steps),
        cut=len(newest_first) > MAX_RECORDS,
        agent=agent_of(first.record),
    )


def _ending(steps: list[Step], last: datetime) -> str:
    # An agent can send the response and the stop at the same time, in either order.
    closing = [step for step in steps if step.kind not in ("response", "thought")][-2:]
    if closing and closing[-1].kind in ("stop", "end"):
        # Closing the window afterwards says less than how the last turn went.
        decisive = closing[0] if closing[0].kind == "stop" and closing[-1].kind == "end" else closing[-1]
        return decisive.text("status") or "completed"
    return "running" if datetime.now(UTC) - last < ACTIVE_WINDOW else "unfinished"
