"""The hook's wait for a stdin that is slow, or is never closed."""

import json
import time
from _thread import LockType

SILENCE_S = 3
LONGEST_WAIT_S = 20
POLL_S = 0.05


def wait_for_rest(chunks: list[bytes], ended: LockType) -> str:
    """Wait while a thread fills `chunks`, until it releases `ended` or no more will come. Returns the oddity."""
    started = last_growth = time.monotonic()
    count, is_checked = len(chunks), False
    while not ended.acquire(timeout=POLL_S):
        now = time.monotonic()
        if len(chunks) != count:
            count, is_checked, last_growth = len(chunks), False, now
        elif not is_checked and _is_whole(b"".join(chunks)):
            return "stdin-open"
        else:
            is_checked = True
        if now - last_growth > SILENCE_S or now - started > LONGEST_WAIT_S:
            return "stdin-open"
    return "-"


def _is_whole(stdin: bytes) -> bool:
    if not stdin[-64:].rstrip().endswith(b"}"):
        return False
    try:
        json.loads(stdin.decode(errors="replace").lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return False
    return True
