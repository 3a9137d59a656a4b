"""Cursor's side of `fleet.agents.adapter.Adapter`."""

from collections.abc import Mapping, Sequence

from fleet.agents.adapter import Example
from fleet.agents.cursor import NAME
from fleet.agents.cursor.actions import action_of
from fleet.agents.cursor.commands import posix_command, powershell_command
from fleet.agents.cursor.entries import hook_entries
from fleet.agents.cursor.events import EVENTS, meaning_of
from fleet.agents.cursor.payload import parse_payload
from fleet.agents.cursor.replies import reply_for
from fleet.agents.cursor.samples import example_payload, recorded_payload, self_test_payload
from fleet.agents.cursor.tools import KIND_OF_TOOL
from fleet.formats.action import Action, Kind
from fleet.formats.draft import Draft
from fleet.formats.install_paths import OsName


class Cursor:
    name = NAME
    events = tuple(EVENTS)
    tools: Mapping[str, Kind] = KIND_OF_TOOL
    guarded_events = tuple(event.name for event in EVENTS.values() if event.enforces)
    counted_events: Mapping[Kind, str] = {
        "prompt": "beforeSubmitPrompt",
        "command": "beforeShellExecution",
        "write": "afterFileEdit",
    }
    token_events: tuple[str, ...] = ("stop", "subagentStop")

    reply = staticmethod(reply_for)
    meaning_of = staticmethod(meaning_of)
    self_test_payload = staticmethod(self_test_payload)
    hook_entries = staticmethod(hook_entries)

    def read_action(self, event: str, stdin: bytes, *, cut: bool = False) -> Action:
        return action_of(parse_payload(event, stdin, cut=cut))

    def example_action(self, example: Example, workspace: str) -> Action:
        return action_of(example_payload(example, workspace))

    def recorded_action(self, record: Draft) -> Action:
        return action_of(recorded_payload(record))

    def command_line(self, os: OsName, words: Sequence[str]) -> str:
        return powershell_command(words) if os == "windows" else posix_command(words)


CURSOR = Cursor()
