"""`fleet pause`"""

from typing import Annotated

import typer

from fleet.durations import parse_duration
from fleet.errors import UsageError
from fleet.formats.install_paths import Scope
from fleet.machine.pause_control import local_time, pause_machine, resume_machine
from fleet.terminal.output import JsonOption, print_json, say


def run(
    length: Annotated[str | None, typer.Option("--for", metavar="TIME", help="Such as 15m. [default: 1h]")] = None,
    reason: Annotated[str, typer.Option(help="Goes into the trail.")] = "",
    resume: Annotated[bool, typer.Option("--resume", help="End the pause now.")] = False,
    scope: Annotated[Scope | None, typer.Option(help="enterprise or user, where both are installed.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Suspend enforcement on this machine for a while. Actions are still recorded, and so is the pause."""
    if resume and length:
        raise UsageError("--resume ends a pause, and --for starts one.", "Give one of them.")
    seconds = round(parse_duration(length or "1h").total_seconds())
    if resume:
        until = 0
        message = "Rules are enforced again." if resume_machine(scope, reason) else "This machine was not paused."
    else:
        until, withdrawal = pause_machine(scope, seconds, reason)
        effect = f"The hook is broken. {withdrawal}" if withdrawal else "Actions are still recorded."
        message = f"Paused until {local_time(until)}. {effect} `fleet pause --resume` ends it early."
    if as_json:
        print_json({"paused_until": until})
    else:
        say(message)
