"""`fleet pause`"""

import contextlib
import os
import time
from typing import Annotated

import typer

from fleet.durations import parse_duration
from fleet.errors import FleetError, UsageError
from fleet.formats.draft import Draft
from fleet.formats.install_paths import Scope
from fleet.machine.client import ask_service
from fleet.machine.installs import installs_here
from fleet.machine.layout import Layout
from fleet.machine.pause import end_pause, paused_until, start_pause
from fleet.machine.platforms.interface import files_of
from fleet.machine.spool.inbox import leave_note
from fleet.machine.users import this_user
from fleet.policy.redaction.redact import redact
from fleet.terminal.output import JsonOption, print_json, say
from fleet.wording import plain

REASON_LIMIT = 500


def _pausable(scope: Scope | None) -> Layout:
    """The highest install, since its rules hold whatever a lower one does."""
    installs = sorted(
        (each for each in installs_here() if scope in (None, each.scope)), key=lambda each: each.scope != "enterprise"
    )
    if not installs:
        raise FleetError("There is no such install of fleet on this machine.", "`fleet doctor` shows what is here.")
    if not files_of(installs[0]).may_install():
        raise FleetError("Only an administrator can pause this machine.", "Run it with sudo, or as an administrator.")
    return installs[0]


def _record(layout: Layout, event: str, text: str, reason: str) -> None:
    who = os.environ.get("SUDO_USER") or this_user()[0]
    leave_note(layout, Draft(event=event, text=redact(plain(f"{text} by {who}. {reason}"))[:REASON_LIMIT].strip()))
    # Without the service, each hook reads the pause itself.
    with contextlib.suppress(FleetError):
        ask_service(layout, "reload")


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
    layout = _pausable(scope)
    if resume:
        was_paused, until = paused_until(layout), 0
        end_pause(layout)
        if was_paused:
            _record(layout, "resume", "Resumed early", reason)
        message = "Rules are enforced again." if was_paused else "This machine was not paused."
    else:
        until = start_pause(layout, seconds)
        ends = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(until))
        _record(layout, "pause", f"Paused until {ends}", reason)
        message = f"Paused until {ends}. Actions are still recorded. `fleet pause --resume` ends it early."
    if as_json:
        print_json({"paused_until": until})
    else:
        say(message)
