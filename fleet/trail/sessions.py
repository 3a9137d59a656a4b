"""Conversations: the newest ones, those under way now, and the timeline of one."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from fleet.errors import FleetError, UsageError
from fleet.formats.record import moment_of
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.reading import read_batches, read_documents
from fleet.trail.filters import Filter, check_filter, hint_for, query_for
from fleet.trail.search import NEWEST_FIRST, PATIENCE_MS
from fleet.trail.timeline import Step, steps_of
from fleet.trail.trust import PASSING, Entry, Judge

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
    # running, unfinished, or Cursor's word: completed, aborted, error, or its reason for closing the session.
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
    # sound, or unconfirmed if any of it comes from a machine that no admin has vouched for.
    trust: str
    # Records that failed a check. Nothing above counts them.
    failing: int
    # It has more than MAX_RECORDS records, and its start is left out.
    cut: bool


class Timeline(NamedTuple):
    session: Session
    # Oldest first, with those that failed a check marked by their `trust`.
    steps: list[Step]

    @property
    def last_step(self) -> Step:
        return next(step for step in reversed(self.steps) if step.trust in PASSING)


@driver_errors()
def list_sessions(db: Database, wanted: Filter, limit: int = 20) -> list[Session]:
    """The conversations with a record that matches, the most recently active first. `limit` 0 means all."""
    sessions = [timeline.session for timeline in _newest(db, wanted, limit)]
    return sorted(sessions, key=lambda session: session.last, reverse=True)


@driver_errors()
def active_sessions(db: Database, limit: int = 50, window: timedelta = ACTIVE_WINDOW) -> list[tuple[Session, Step]]:
    """The conversations with a record in the last `window`, each with its last step. `ended` says which still run."""
    timelines = _newest(db, Filter(since=datetime.now(UTC) - window), limit)
    return sorted(
        ((found.session, found.last_step) for found in timelines), key=lambda pair: pair[0].last, reverse=True
    )


@driver_errors()
def read_timeline(db: Database, conversation: str) -> Timeline:
    """By its id, or by a start that no other id has."""
    check_filter(Filter(conversation=conversation))
    candidates = [conversation]
    if not db[EVENTS].count_documents({"conversation": conversation}, limit=1):
        starts = {"conversation": {"$exists": True, "$regex": f"^{re.escape(conversation)}"}}
        first, last = (
            next(read_documents(db[EVENTS], starts, sort=[("conversation", order)], limit=1), {}).get("conversation")
            for order in (1, -1)
        )
        if first != last:
            raise UsageError(f'Several conversations start with "{conversation}".', "Give more of the id.")
        candidates = [first] if type(first) is str else []
    if not candidates:
        raise FleetError(f'The logger has no conversation "{conversation}".', "See `fleet sessions` for the ids.")
    if timeline := _timeline(db, Judge(db), candidates[0]):
        return timeline
    raise FleetError(f'Every record of conversation "{conversation}" fails its check.', "Run `fleet audit`.")


def _newest(db: Database, wanted: Filter, limit: int) -> Iterator[Timeline]:
    judge, seen, found = Judge(db), set(), 0
    query = {"conversation": {"$exists": True}, **query_for(db, wanted)}
    options = {"projection": {"_id": False, "conversation": True}, "batch_size": 500, "max_time_ms": PATIENCE_MS}
    for document in read_documents(db[EVENTS], query, sort=NEWEST_FIRST, **options, **hint_for(wanted)):
        conversation = document.get("conversation")
        if type(conversation) is not str or conversation in seen:
            continue
        seen.add(conversation)
        if timeline := _timeline(db, judge, conversation):
            yield timeline
            found += 1
            if found == limit:
                return


def _timeline(db: Database, judge: Judge, conversation: str) -> Timeline | None:
    """None if no record of it passes its check."""
    query = {"$or": [{"conversation": conversation}, {"parent_conversation": conversation}]}
    passing: list[Entry] = []
    entries: list[Entry] = []
    for batch in read_batches(db[EVENTS], query, sort=NEWEST_FIRST, max_time_ms=PATIENCE_MS):
        for entry in judge.entries(batch):
            record = entry.record
            # Of a subagent's own conversation, its parent shows only that it started and stopped.
            if record.conversation != conversation and not record.event.startswith("subagent"):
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
    )


def _ending(steps: list[Step], last: datetime) -> str:
    # Cursor sends the response and the stop at the same time, in either order.
    closing = [step for step in steps if step.kind not in ("response", "thought")][-2:]
    if closing and closing[-1].kind in ("stop", "end"):
        # Closing the window afterwards says less than how the last turn went.
        telling = closing[0] if closing[0].kind == "stop" and closing[-1].kind == "end" else closing[-1]
        return telling.text("status") or "completed"
    return "running" if datetime.now(UTC) - last < ACTIVE_WINDOW else "unfinished"
