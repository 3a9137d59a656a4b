"""A hook below the level that logs. It enforces its own rules and leaves no second record.

Cursor runs every level's hook and takes the strictest answer, so a lower level can add to the rules above it and
never weaken them. Its rules come from a repository or a dashboard, so they are judged here, as the developer, and
never reach the service.
"""

import base64
import json
import zlib
from pathlib import Path
from typing import Any

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.hooksfile import faults, our_entries
from fleet.agents.cursor.replies import reply_for
from fleet.errors import FleetError
from fleet.machine.files import content_of
from fleet.machine.installed import release_in
from fleet.machine.layout import Layout, layout_for, load_layout
from fleet.machine.wire import answer_line

RULES_FORMAT = 1
INLINE = "rules."
MAX_RULES_BYTES = 4 * 1024 * 1024


def carried_rules(policy: Any) -> dict[str, Any]:
    """The part of a policy that a lower level carries. What is recorded, and where, is up to the install."""
    return {"format": RULES_FORMAT, "mode": policy["mode"], "rules": policy["rules"]}


def inline_rules(policy: Any) -> str:
    """The same as one plain word, for a level that can carry no file."""
    text = json.dumps(carried_rules(policy), separators=(",", ":"))
    return INLINE + base64.urlsafe_b64encode(zlib.compress(text.encode(), 9)).decode().rstrip("=")


def registers(hooks_file: Path, event: str) -> bool:
    """Whether Cursor runs our hook from this file on this event."""
    content = content_of(hooks_file) or b""
    commands = (str(entry.get("command")) for entry in our_entries(content).get(event, ()))
    return any("hook.py" in command for command in commands) and not faults(content)


def answer_below(code: str, arguments: list[str], stdin: bytes, level: list[str]) -> bytes:
    """The reply line, or nothing where the service should answer and log as usual.

    `level` is its name and its rules, or empty for the user level.
    """
    event, layout = arguments[1], load_layout(Path(code))
    above = [layout_for(), layout, layout_for(scope="user")] if level else [layout_for()]
    logging = next((other for other in above if registers(other.hooks_file, event)), None)
    logs = logging is None and level[:1] in ([], ["project"])
    if logs and not level:
        return b""
    is_gate = event in EVENTS and EVENTS[event].enforces
    rules = (_read_rules(level[-1]) if level else _rules_of(layout)) if is_gate else None
    is_judged_elsewhere = (logs or logging) and rules == _rules_of(logging or layout)
    if rules is None or is_judged_elsewhere:
        return b"" if logs else answer_line(reply_for(event))
    from fleet.machine.hook.fallback import answer_alone

    return answer_alone(code, arguments, stdin, rules=rules, record=logs)


def _rules_of(layout: Layout) -> dict[str, Any] | None:
    try:
        release = release_in(layout.release_file)
    except FleetError:  # The install above may be of a later version. That must not turn this level's rules off.
        return None
    return carried_rules(release["policy"]) if release else None


def _read_rules(source: str) -> dict[str, Any] | None:
    """None where there are none that this fleet can read. That must not stop the agent, or the trail."""
    try:
        if source.startswith(INLINE):
            packed = base64.urlsafe_b64decode(source.removeprefix(INLINE) + "==")
            saved = json.loads(zlib.decompressobj().decompress(packed, MAX_RULES_BYTES))
        else:
            saved = json.loads(content_of(Path(source)) or b"")
        return carried_rules(saved) if saved["format"] == RULES_FORMAT else None
    except (ValueError, KeyError, TypeError, RecursionError, zlib.error):
        return None
