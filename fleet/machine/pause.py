"""A pause: a local administrator suspends enforcement in an emergency, for a limited time."""

import time

from msgspec import Struct

from fleet.errors import UsageError
from fleet.formats.codec import from_json, to_json
from fleet.machine.files import content_of
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import files_of

PAUSE_FORMAT = 1
LONGEST_PAUSE_S = 7 * 24 * 3600
CLOCK_SLACK_S = 300


class Pause(Struct, frozen=True, tag_field="format", tag=PAUSE_FORMAT):
    # Seconds since 1970.
    since: int = 0
    until: int = 0


def paused_until(layout: Layout) -> int:
    """When the pause ends, in seconds since 1970, or 0. A file that we cannot trust or read pauses nothing."""
    try:
        pause = from_json(content_of(layout.pause_file) or b"", Pause)
    except ValueError:
        return 0
    if files_of(layout).why_untrusted(layout.pause_file):
        return 0
    since, until = pause.since, pause.until
    # A clock that is set back before the start ends the pause, instead of stretching it.
    return until if since - CLOCK_SLACK_S <= time.time() < until <= since + LONGEST_PAUSE_S else 0


def start_pause(layout: Layout, seconds: int) -> int:
    if not 0 < seconds <= LONGEST_PAUSE_S:
        raise UsageError(
            "A pause lasts from one second to 7 days.", "For longer, put the machine in a group with `mode: monitor`."
        )
    since = int(time.time())
    files_of(layout).publish(layout.pause_file, to_json(Pause(since, since + seconds)))
    return since + seconds


def end_pause(layout: Layout) -> None:
    layout.pause_file.unlink(missing_ok=True)
