"""Watches the recorded events for Cursor's version, and for problems to report in a check-in."""

import time

from fleet.agents.registry import DEFAULT_AGENT
from fleet.formats.checkin import Problem
from fleet.formats.draft import Draft
from fleet.formats.fault import FaultCode

# One odd payload shows in health for this long.
SHOWN_S = 24 * 3600
_UNKNOWN = frozenset({"unknown-shape", "unknown-event"})


class EventMonitor:
    def __init__(self) -> None:
        self.cursor_version = ""
        self._unknown_shapes: dict[str, float] = {}
        self._fault = ("", 0.0)

    def observe(self, draft: Draft, fault: str = "") -> None:
        if draft.event == "probe":
            return
        self.cursor_version = (draft.cursor_version or self.cursor_version)[:40]
        if not _UNKNOWN.isdisjoint(draft.oddities):
            event = draft.event if draft.event in DEFAULT_AGENT.events else "an unknown event"
            self._unknown_shapes[event] = time.monotonic()
        if fault:
            self._fault = (fault, time.monotonic())

    def problems(self) -> list[Problem]:
        since = time.monotonic() - SHOWN_S
        problems = []
        if events := sorted(event for event, seen in list(self._unknown_shapes.items()) if seen > since):
            cause = f"Cursor sent payloads of a shape that we do not know, for {', '.join(events)}. They were allowed."
            problems.append(Problem(code=FaultCode.UNKNOWN_SHAPE, cause=cause))
        if self._fault[0] and self._fault[1] > since:
            problems.append(Problem(code=FaultCode.POLICY, cause=self._fault[0]))
        return problems
