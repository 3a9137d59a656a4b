"""A pause: a local administrator suspends enforcement in an emergency, for a limited time.

The idle supervisor reads it too, so this does without msgspec.
"""

import json
import time

from fleet.errors import UsageError
from fleet.machine.files import content_of
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import files_of

PAUSE_FORMAT = 1
LONGEST_PAUSE_S = 7 * 24 * 3600
CLOCK_SLACK_S = 300


def paused_until(layout: Layout) -> int:
    """When the pause ends, in seconds since 1970, or 0. A file that we cannot trust or read pauses nothing."""
    try:
        pause = {"format": PAUSE_FORMAT, **json.loads(content_of(layout.pause_file) or b"")}
        since, until = pause["since"], pause["until"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return 0
    is_valid = (pause["format"], type(since), type(until)) == (PAUSE_FORMAT, int, int)
    if not is_valid or files_of(layout).why_untrusted(layout.pause_file):
        return 0
    # A clock that is set back before the start ends the pause, instead of stretching it.
    return until if since - CLOCK_SLACK_S <= time.time() < until <= since + LONGEST_PAUSE_S else 0


def start_pause(layout: Layout, seconds: int) -> int:
    if not 0 < seconds <= LONGEST_PAUSE_S:
        raise UsageError(
            "A pause lasts from one second to 7 days.", "For longer, put the machine in a group with `mode: monitor`."
        )
    since = int(time.time())
    pause = {"format": PAUSE_FORMAT, "since": since, "until": since + seconds}
    files_of(layout).publish(layout.pause_file, json.dumps(pause, separators=(",", ":")).encode())
    return since + seconds


def end_pause(layout: Layout) -> None:
    layout.pause_file.unlink(missing_ok=True)
