"""`launch.py installer`: one request on stdin, one answer on stdout."""

import json
import os
import sys
from pathlib import Path

from fleet.errors import FleetError
from fleet.formats.messages import MESSAGE_FORMAT, Answer, Request
from fleet.machine.installer import actions
from fleet.machine.installer.ledger import facts_of, read_ledger
from fleet.machine.installer.runtime_files import RuntimeDamaged
from fleet.machine.installer.step import Run
from fleet.machine.layout import THIS_OS, Layout, layout_for, load_layout

REQUEST_LIMIT = 64 * 1024 * 1024
SAME_VERSION = "Send it with the fleet that built this runtime."


def _parse(stdin: bytes) -> Request:
    if len(stdin) > REQUEST_LIMIT:
        raise FleetError("The installer's request is over 64 MB.", "Make the release's scripts smaller.")
    try:
        request: Request = json.loads(stdin)
        message_format, action = request["format"], request["action"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise FleetError("The installer's request is cut short, or is not a request.", "Send it again.") from None
    if message_format != MESSAGE_FORMAT:
        raise FleetError(f"The request has format {message_format}, and this installer {MESSAGE_FORMAT}.", SAME_VERSION)
    if action not in ("install", "status", "repair", "rollback", "uninstall"):
        raise FleetError(f"The installer has no action {action!r}.", SAME_VERSION)
    return request


def _layout(code: Path, request: Request) -> Layout:
    if request.keys() & {"platform", "scope", "root"}:
        layout = layout_for(
            request.get("platform", THIS_OS), request.get("scope", "enterprise"), request.get("root", "")
        )
    else:
        layout = load_layout(code)
    if layout.code.resolve() != code:
        raise FleetError(f"The runtime is in {code}, not in {layout.code}.", f"Unpack it in {layout.runtimes}.")
    if layout.platform == "linux" and layout.scope == "enterprise" and layout.root != Path("/"):
        raise FleetError("A Linux install takes no scratch root.", "Use the platform `sandbox`.")
    return layout


def _carry_out(run: Run, request: Request, own: Path) -> None:
    layout, answer = run.layout, run.answer
    if request["action"] == "status":
        from fleet.machine.doctor.machine import machine_checks

        answer["checks"] = machine_checks(layout)
    elif not run.platform.may_install(layout):
        fix = "Run it as that user, without sudo." if layout.scope == "user" else "Run it as an administrator."
        raise FleetError(f"This user may not change {layout.code}.", fix)
    elif request["action"] == "uninstall":
        from fleet.machine.installer.uninstall import uninstall

        uninstall(run, request)
    else:
        actions.change(run, request, own)


def answer_to(stdin: bytes, code: Path, own: Path) -> Answer:
    answer = Answer(format=MESSAGE_FORMAT, changes=[], notices=[])
    layout = None
    try:
        request = _parse(stdin)
        layout = _layout(code, request)
        _carry_out(Run(layout, request.get("check", False), answer), request, own)
    except RuntimeDamaged as damage:
        answer["needs_runtime"] = True
        answer["failure"] = {"cause": f"{damage}.", "fix": "Deploy or install again, which replaces the runtime."}
    except FleetError as error:
        answer["failure"] = {"cause": error.cause, "fix": error.fix}
    except OSError as error:
        answer["failure"] = {
            "cause": f"The installer could not go on: {error}.",
            "fix": "Check that the disk has room, and that the path is not read-only or locked. Then run it again.",
        }
    try:
        if layout and (installed := read_ledger(layout))["release"]:
            answer["machine"] = facts_of(layout, installed)
    except FleetError as error:
        answer.setdefault("failure", {"cause": error.cause, "fix": error.fix})
    return answer


def main(code: Path, arguments: list[str]) -> None:
    os.umask(0o022)
    # The caller's folder may be one that we remove, or that the service's account cannot enter.
    own = Path(sys.argv[0]).resolve().parent
    os.chdir(code.anchor)
    answer = answer_to(sys.stdin.buffer.read(REQUEST_LIMIT + 1), code, own)
    sys.stdout.write(json.dumps(answer) + "\n")
