"""The emergency exit: a local administrator suspends enforcement, and it ends by itself."""

import json
import time

from fleet.errors import FleetError, UsageError
from fleet.machine.installed import read_versioned
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import platform_of

PAUSE_FORMAT = 1
LONGEST_PAUSE_S = 7 * 24 * 3600
CLOCK_SLACK_S = 300


def paused_until(layout: Layout) -> int:
    """When the pause ends, in seconds since 1970, or 0. A file that we cannot trust or read pauses nothing."""
    try:
        saved = read_versioned(layout.pause_file, PAUSE_FORMAT)
    except FleetError:
        return 0
    if not saved or platform_of(layout).distrust(layout, layout.pause_file):
        return 0
    since, until = saved.get("since"), saved.get("until")
    if not isinstance(since, int) or not isinstance(until, int):
        return 0
    # A clock that is set back before the start ends the pause, instead of stretching it.
    return until if since - CLOCK_SLACK_S <= time.time() < until <= since + LONGEST_PAUSE_S else 0


def start_pause(layout: Layout, seconds: int) -> int:
    if not 0 < seconds <= LONGEST_PAUSE_S:
        raise UsageError(
            "A pause lasts from one second to 7 days.", "For longer, put the machine in a group with `mode: monitor`."
        )
    since = int(time.time())
    saved = {"format": PAUSE_FORMAT, "since": since, "until": since + seconds}
    platform_of(layout).publish(layout, layout.pause_file, json.dumps(saved).encode())
    return since + seconds


def end_pause(layout: Layout) -> None:
    layout.pause_file.unlink(missing_ok=True)
