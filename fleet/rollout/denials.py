"""Reading from the trail what the test for a jump in denials needs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from fleet.agents.registry import meaning_of
from fleet.formats.checkin import MAX_CLOCK_SKEW_S
from fleet.formats.record import Record, milliseconds
from fleet.rollout.plan.denials import (
    ACTIONS_PER_MACHINE,
    MIN_DENIALS,
    Decisions,
    is_jump,
    total,
    wave_decisions,
    why_denials_halt,
)
from fleet.store.client.connection import Database
from fleet.store.records.decisions import has_denials, read_agent_records
from fleet.trail.trust import Verifier

USUAL_OVER = timedelta(days=1)
# A sample ends at either of these, so that its cost does not grow with the fleet.
_ENOUGH_ACTIONS = 2000
_MOST_RECORDS = 20_000


class Move(NamedTuple):
    # The release that a machine was sent, and when, by the logger's clock.
    release: str
    at: datetime


def denial_jump(db: Database, profile: str, moved: Mapping[str, Move], unmoved: Collection[str]) -> str:
    """The reason to halt, or "". The machines are those of one profile, by id."""
    start = min(move.at for move in moved.values())
    since_ms, usual_since_ms = milliseconds(start) - 1000 * MAX_CLOCK_SKEW_S, milliseconds(start - USUAL_OVER)
    # Most rollouts end here, at the cost of one query.
    if not has_denials(db, moved, since_ms, MIN_DENIALS):
        return ""

    def is_after_move(record: Record) -> bool:
        move = moved[record.machine]
        return record.release == move.release and bool(record.received and record.received >= move.at)

    wave = wave_decisions(_sample(db, moved, since_ms, is_after_move))
    if not is_jump(wave, Decisions()):
        return ""
    others = total(_sample(db, unmoved, usual_since_ms, lambda _: True))
    earlier = total(_sample(db, moved, usual_since_ms, lambda record: not is_after_move(record)))
    return why_denials_halt(profile, wave, others, earlier)


def _sample(
    db: Database, machine_ids: Collection[str], since_ms: int, is_wanted: Callable[[Record], bool]
) -> list[Decisions]:
    """Each active machine's newest decisions. Only records that a confirmed key signed count."""
    verifier, found = Verifier(db), defaultdict[str, Decisions](Decisions)
    for batch in read_agent_records(db, machine_ids, since_ms, _MOST_RECORDS):
        for entry in verifier.entries(batch):
            record, is_denied = entry.record, entry.record.decision == "deny"
            if entry.trust == "sound" and (is_denied or meaning_of(record).phase == "before") and is_wanted(record):
                actions, denied = found[record.machine]
                if actions < ACTIONS_PER_MACHINE:
                    found[record.machine] = Decisions(actions + 1, denied + is_denied)
        if total(found.values()).actions >= _ENOUGH_ACTIONS:
            break
    return list(found.values())
