"""Cursor's side of `fleet.agents.adapter.Adapter`."""

from collections.abc import Mapping

from fleet.agents.cursor.events import EVENTS, meaning_of
from fleet.formats.action import Kind


class Cursor:
    name = "cursor"
    events = tuple(EVENTS)
    counted_events: Mapping[Kind, str] = {
        "prompt": "beforeSubmitPrompt",
        "command": "beforeShellExecution",
        "write": "afterFileEdit",
    }
    token_events: tuple[str, ...] = ("stop", "subagentStop")

    meaning_of = staticmethod(meaning_of)


CURSOR = Cursor()
