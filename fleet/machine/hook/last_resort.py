"""The hook's reply when the rest of fleet cannot run. The build embeds this in hook.py, so it needs no other file."""

import os
import sys
import time

from fleet.agents.cursor.replies import ALLOWING_REPLIES, BLOCKING_REPLIES  # build: inline
from fleet.formats.install_paths import FAIL_CLOSED_FILE, PAUSE_FILE  # build: inline
from fleet.machine.pause import LONGEST_PAUSE_S  # build: inline


def answer_unchecked(script: str, event: str, error: BaseException) -> None:
    """Print the reply. `script` is the path of hook.py."""
    print((_fails_closed(script) and BLOCKING_REPLIES.get(event)) or ALLOWING_REPLIES.get(event, "{}"))  # noqa: T201
    if sys.stderr:
        sys.stderr.write(f"fleet could not check this action: {error!r}\n")


def _fails_closed(script: str) -> bool:
    """Whether to block the action. The release may be what is damaged, so this goes by a marker file."""
    code = os.path.realpath(script).rsplit(os.sep, 3)[0]
    try:
        with open(f"{code}/{PAUSE_FILE}") as pause:
            until = int(pause.read().partition('"until":')[2].strip(" }\n"))
    except (OSError, ValueError):
        until = 0
    return os.path.lexists(f"{code}/{FAIL_CLOSED_FILE}") and not until - LONGEST_PAUSE_S <= time.time() < until
