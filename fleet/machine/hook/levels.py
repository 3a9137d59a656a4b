"""A hook below the level that logs. It enforces its own rules and leaves no second record.

Cursor runs every level's hook and takes the strictest answer, so a lower level can add to the rules above it and
never weaken them. Its rules come from a repository or a dashboard, so they are judged here, as the developer, and
never reach the service.
"""

from pathlib import Path

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.hooksfile import faults, our_entries
from fleet.agents.cursor.replies import reply_for
from fleet.machine.files import content_of
from fleet.machine.layout import layout_for, load_layout
from fleet.machine.wire import answer_line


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
    no_objection = b"" if logs else answer_line(reply_for(event))
    if event not in EVENTS or not EVENTS[event].enforces:
        return no_objection
    # Slow to import, and most events need no rules.
    from fleet.machine.hook.carried_rules import installed_rules, read_rules

    rules = read_rules(level[-1]) if level else installed_rules(layout)
    is_judged_elsewhere = (logs or logging) and rules == installed_rules(logging or layout)
    if rules is None or is_judged_elsewhere:
        return no_objection
    from fleet.machine.hook.fallback import answer_alone

    return answer_alone(code, arguments, stdin, rules=rules, record=logs)
