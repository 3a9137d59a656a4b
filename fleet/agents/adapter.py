"""What fleet needs from each agent. `registry.py` lists the adapters."""

from collections.abc import Mapping
from typing import Protocol

from fleet.formats.action import EventMeaning, Kind


class Adapter(Protocol):
    # What records have in `agent`.
    name: str
    # Every event that the agent can send.
    events: tuple[str, ...]
    # For prompt, command and write: the one event that every such action has, by which statistics count it. An agent
    # may use that event for other kinds too, so a record that has a `kind` counts only if that agrees.
    counted_events: Mapping[Kind, str]
    # The events whose token counts add up. Others may repeat them.
    token_events: tuple[str, ...]

    def meaning_of(self, event: str, tool: str) -> EventMeaning:
        """What an event reports, from the `event` and `tool` of its record. Takes any text."""
