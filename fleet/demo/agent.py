"""Plays a story through a machine's hooks."""

import json
import random
from collections.abc import Iterator

from fleet.agents.adapter import Reply
from fleet.agents.cursor.hooksfile import our_entries
from fleet.agents.cursor.simulation import Send, SimulatedSession
from fleet.demo.stories import Story, StoryStep
from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import run_hook


def role_of(machine: str) -> str:
    return machine.partition("-")[0]


def through_hooks(layout: Layout) -> Send:
    """Starts the command that the machine's hooks.json names."""
    entries = our_entries(layout.hooks_file.read_bytes())

    def send(event: str, payload: bytes) -> Reply:
        done = run_hook(layout, entries[event][0]["command"], payload)
        if done.returncode:
            raise FleetError(f"The hook for {event} failed: {done.stderr.decode(errors='replace').strip()}")
        return dict(json.loads(done.stdout))

    return send


def play(
    story: Story, role: str, send: Send, chance: random.Random, *, ends: bool
) -> Iterator[tuple[StoryStep, Reply]]:
    """Each step, with the reply that let it happen or stopped it."""
    session = SimulatedSession(send, f"/home/{role}/{story.project}", f"{role}@example.com", chance)
    session.start()
    for step in story.steps:
        yield step, session.act(step.kind, step.subject, step.exit_code)
    if ends:
        session.end()
