"""A made-up week of earlier sessions, so that the dashboard and the reports have something to show.

The machines' own rules check each payload and their own keys sign it, as if under an earlier install.
"""

import itertools
import random
import secrets
from collections.abc import Iterator
from datetime import datetime, timedelta

from fleet.agents.adapter import Reply
from fleet.demo.agent import play, role_of
from fleet.demo.stories import STORIES
from fleet.formats.identity import load_signer, new_epoch
from fleet.formats.record import seal
from fleet.machine.hook.handler import HookCall, caller_of, handle_call, load_active_release
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import secret_store_of
from fleet.machine.platforms.secrets.names import SIGNING_KEY
from fleet.store.client.connection import Database
from fleet.store.client.ingest import deliver

DAYS = 7


def add_history(db: Database, layout: Layout) -> int:
    """Returns how many records it added."""
    name = layout.root.name
    role, chance, active = role_of(name), random.Random(name), load_active_release(layout)
    caller = caller_of(layout, role, f"/home/{role}")
    signer = load_signer(secret_store_of(layout).load([SIGNING_KEY])[SIGNING_KEY], new_epoch())
    envelope = {"host": name, "user": role, "release": active.release_id, "scope": layout.scope}
    sealed: list[bytes] = []
    clock_ms = 0

    def send(event: str, payload: bytes) -> Reply:
        nonlocal clock_ms
        clock_ms += chance.randrange(500, 20_000)
        result = handle_call(
            active, caller, HookCall(secrets.token_hex(16), event, "", payload), via="service", enforce=True
        )
        record = result.record
        sealed.append(
            seal(signer, record.draft, record_id=record.id, seq=len(sealed) + 1, time_ms=clock_ms, **envelope)
        )
        return result.reply

    for start, story in zip(_starts(chance), itertools.cycle(STORIES[role])):
        clock_ms = int(start.timestamp() * 1000)
        list(play(story, role, send, chance, ends=True))
    return len(sealed) - len(deliver(db, sealed).refused)


def _starts(chance: random.Random) -> Iterator[datetime]:
    """In office hours, and rarely at a weekend."""
    now = datetime.now()
    for days_ago in range(DAYS, -1, -1):
        day = now - timedelta(days=days_ago)
        for hour in sorted(chance.sample(range(8, 19), chance.randint(3, 7) if day.weekday() < 5 else 1)):
            if (start := day.replace(hour=hour, minute=chance.randrange(45))) < now - timedelta(minutes=20):
                yield start
