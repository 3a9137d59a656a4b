"""What the hook does when the service does not answer: the same decision, in its own process."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from fleet.machine.layout import load_layout
from fleet.machine.users import this_user
from fleet.machine.wire import answer_line

if TYPE_CHECKING:
    from fleet.formats.policy import CarriedRules


def recovered(stdin: bytes) -> bytes:
    """On Windows, the payload as it was before PowerShell garbled it. Only the user can read Cursor's copy."""
    from tempfile import gettempdir

    from fleet.agents.cursor.garbled import recover

    try:
        return recover(stdin, gettempdir())
    except OSError:
        return stdin


def answer_alone(
    code: str, arguments: list[str], stdin: bytes, *, rules: "CarriedRules | None" = None, record: bool = True
) -> bytes:
    """The reply line. `arguments` are those of a `hook` request, and `rules` those of a lower level."""
    from fleet.machine.hook.handler import call_of, caller_of, handle_call, load_active_release
    from fleet.machine.pause import paused_until
    from fleet.machine.spool.inbox import leave_record

    layout = load_layout(Path(code))
    caller = caller_of(layout, *this_user())
    call = call_of(arguments, stdin)
    result = handle_call(
        load_active_release(layout, rules), caller, call, via="fallback", enforce=not paused_until(layout)
    )
    try:
        if record:
            leave_record(layout, result.record)
    except OSError as error:
        os.write(2, f"fleet could not record this action: {error}\n".encode(errors="replace"))
    return answer_line(result.reply)
