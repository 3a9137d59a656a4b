"""`launch.py installer`: one request on stdin, one answer on stdout."""

import os
import sys
from pathlib import Path

from fleet.errors import FleetError
from fleet.formats.codec import NewerFormatError, from_document, load_document, to_json
from fleet.formats.messages import Answer, Failure, Request
from fleet.formats.release import Release
from fleet.machine.installer import actions
from fleet.machine.installer.private_files import facts_of, load_installed
from fleet.machine.installer.runtime_files import RuntimeDamaged
from fleet.machine.installer.step import Run
from fleet.machine.layout import THIS_OS, Layout, layout_for, load_layout
from fleet.machine.platforms.interface import files_of

REQUEST_LIMIT = 64 * 1024 * 1024
SAME_VERSION = "Send it with the fleet that built this runtime."


def read_request(stdin: bytes) -> Request:
    if len(stdin) > REQUEST_LIMIT:
        raise FleetError("The installer's request is over 64 MB.", "Make the release's scripts smaller.")
    try:
        document = load_document(stdin)
    except ValueError:
        raise FleetError("The installer's request is cut short, or is not a request.", "Send it again.") from None
    try:
        # By itself first, so that a newer one is named as such.
        if document.get("release"):
            from_document(document["release"], Release)
    except NewerFormatError as error:
        raise FleetError(f"The release {error}.", "Install the whole package, with its runtime.") from None
    except ValueError as error:
        raise FleetError(f"The release is not valid: {error}.", "Build it again from fleet.yaml.") from None
    try:
        return from_document(document, Request)
    except NewerFormatError as error:
        raise FleetError(f"The request {error}.", SAME_VERSION) from None
    except ValueError as error:
        raise FleetError(f"The installer's request is not a request: {error}.", SAME_VERSION) from None


def _layout(code: Path, request: Request) -> Layout:
    if request.platform or request.scope or request.root is not None:
        layout = layout_for(request.platform or THIS_OS, request.scope or "enterprise", request.root or "")
    else:
        layout = load_layout(code)
    if layout.code.resolve() != code:
        raise FleetError(f"The runtime is in {code}, not in {layout.code}.", f"Unpack it in {layout.runtimes}.")
    if layout.platform == "linux" and layout.scope == "enterprise" and layout.root != Path("/"):
        raise FleetError("A Linux install takes no scratch root.", "Use the platform `sandbox`.")
    return layout


def _carry_out(run: Run, request: Request, own: Path) -> None:
    layout, answer = run.layout, run.answer
    if request.action == "status":
        from fleet.machine.doctor.machine import machine_checks

        answer.checks = machine_checks(layout)
    elif not files_of(layout).may_install():
        fix = "Run it as that user, without sudo." if layout.scope == "user" else "Run it as an administrator."
        raise FleetError(f"This user may not change {layout.code}.", fix)
    elif request.action == "uninstall":
        from fleet.machine.installer.uninstall import uninstall

        uninstall(run, request)
    else:
        actions.change(run, request, own)


def answer_to(stdin: bytes, code: Path, own: Path) -> Answer:
    answer = Answer(changes=[], notices=[])
    layout = None
    try:
        request = read_request(stdin)
        layout = _layout(code, request)
        _carry_out(Run(layout, request.check, answer), request, own)
    except RuntimeDamaged as damage:
        answer.needs_runtime = True
        answer.failure = Failure(f"{damage}.", "Deploy or install again, which replaces the runtime.")
    except FleetError as error:
        answer.failure = Failure(error.cause, error.fix)
    except OSError as error:
        answer.failure = Failure(
            f"The installer could not go on: {error}.",
            "Check that the disk has room, and that the path is not read-only or locked. Then run it again.",
        )
    try:
        if layout and (installed := load_installed(layout)).release:
            answer.machine = facts_of(layout, installed)
    except FleetError as error:
        answer.failure = answer.failure or Failure(error.cause, error.fix)
    return answer


def main(code: Path, arguments: list[str]) -> None:
    os.umask(0o022)
    # The caller's folder may be one that we remove, or that the service's account cannot enter.
    own = Path(sys.argv[0]).resolve().parent
    os.chdir(code.anchor)
    answer = answer_to(sys.stdin.buffer.read(REQUEST_LIMIT + 1), code, own)
    sys.stdout.write(to_json(answer).decode() + "\n")
