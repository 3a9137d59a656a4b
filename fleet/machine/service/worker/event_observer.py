"""Watches the recorded events for Cursor's version, and for problems to report in a check-in."""

import time
from typing import NamedTuple

from fleet.agents.registry import DEFAULT_AGENT
from fleet.formats.checkin import Problem
from fleet.formats.draft import Draft
from fleet.formats.fault import FaultCode

# One odd payload, or one failure of the rules, shows in health for a day. It goes sooner once that kind of event has
# worked again: with another version of Cursor, or after RECOVERY_S, so that a fault that comes and goes stays in view.
SHOWN_S = 24 * 3600
RECOVERY_S = 600
_UNKNOWN = frozenset({"unknown-shape", "unknown-event"})


class _Sighting(NamedTuple):
    at: float
    cursor_version: str
    cause: str


class EventObserver:
    def __init__(self) -> None:
        self.cursor_version = ""
        # Both by event.
        self._unknown_shapes: dict[str, _Sighting] = {}
        self._rule_faults: dict[str, _Sighting] = {}

    def observe(self, draft: Draft, fault: str = "") -> None:
        if draft.event == "probe":
            return
        self.cursor_version = (draft.cursor_version or self.cursor_version)[:40]
        event = draft.event if draft.event in DEFAULT_AGENT.events else "an unknown event"
        self._update(self._unknown_shapes, event, "" if _UNKNOWN.isdisjoint(draft.oddities) else event)
        self._update(self._rule_faults, event, fault)

    def forget_rule_faults(self) -> None:
        """Call it for a new release: the rules that failed are gone."""
        self._rule_faults.clear()

    def problems(self) -> list[Problem]:
        problems = []
        if events := _causes(self._unknown_shapes):
            cause = f"Cursor sent payloads of a shape that we do not know, for {', '.join(events)}. They were allowed."
            problems.append(Problem(code=FaultCode.UNKNOWN_SHAPE, cause=cause))
        if faults := _causes(self._rule_faults):
            problems.append(Problem(code=FaultCode.POLICY, cause=faults[0]))
        return problems

    def _update(self, sightings: dict[str, _Sighting], event: str, cause: str) -> None:
        now, last = time.monotonic(), sightings.get(event)
        if cause:
            sightings[event] = _Sighting(now, self.cursor_version, cause)
        elif last and (now - last.at > RECOVERY_S or last.cursor_version not in ("", self.cursor_version)):
            sightings.pop(event, None)


def _causes(sightings: dict[str, _Sighting]) -> list[str]:
    return sorted(seen.cause for seen in list(sightings.values()) if time.monotonic() - seen.at < SHOWN_S)
