"""The supervisor's occasional tasks. On Unix each runs in a short-lived process, so that the idle one stays small."""

from fleet.errors import FleetError
from fleet.formats.checkin import Problem
from fleet.formats.fault import FaultCode
from fleet.machine.installed import release_in
from fleet.machine.installer.lock import InstallerBusy, installer_lock
from fleet.machine.installs import own_runtime
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import secret_store_of
from fleet.machine.platforms.secrets.names import wanted_secrets
from fleet.machine.probe import Probe, run_probe
from fleet.machine.service.messages import DriftResult, ProblemFields, SecretsResult

MAX_TEXT = 1000


def read_secrets(layout: Layout) -> SecretsResult:
    """Read the release's secrets one at a time, so that a locked keyring or a damaged one does not cost the others."""
    secrets: dict[str, str] = {}
    problems = []
    for name in wanted_secrets(release_in(layout.release_file)):
        try:
            secrets |= secret_store_of(layout).load([name])
        except (FleetError, OSError) as error:
            problems = [ProblemFields(code=FaultCode.KEYRING, cause=str(error)[:MAX_TEXT])]
    return {"secrets": secrets, "problems": problems}


def make_probe(layout: Layout) -> Probe | None:
    """The routine test of the release that an installer is putting in place, which writes hooks.json last."""
    from fleet.machine.installer.self_test import routine_probe

    release = release_in(layout.release_file)
    return routine_probe(layout, release, reads_hooks_file=False) if release else None


def repair_drift(layout: Layout) -> DriftResult | None:
    """Check our files and the hook, and have the installer repair what is wrong. None while an installer runs."""
    from fleet.machine.cursor_log import check_unknown_events
    from fleet.machine.installer.running import service_status

    try:
        found, probe = _examine(layout)
        remaining, tamper, failure = found, "", ""
        # A hung worker would only hold the repair up, and the supervisor replaces it.
        if found and (found[0].code != FaultCode.HOOK or service_status(layout)):
            failure = _repair(layout)
            remaining, probe = _examine(layout)
            # A failed test with every file in order is a problem, but no tampering: the machine may be busy.
            if found[0].code != FaultCode.HOOK:
                is_damaged = any(problem.code != FaultCode.HOOK for problem in remaining)
                tamper = f"{_causes(found)} It {'could not be' if is_damaged else 'was'} repaired."
    except InstallerBusy:
        return None
    problems = [
        ProblemFields(code=code, cause=_causes([problem for problem in remaining if problem.code == code]))
        for code in dict.fromkeys(problem.code for problem in remaining)
    ]
    # Other faults are themselves the reason why the repair failed.
    if [problem["code"] for problem in problems] == [FaultCode.DRIFT] and failure not in problems[0]["cause"]:
        problems[0]["cause"] += f" {failure[:MAX_TEXT]}"
    unknown = check_unknown_events(layout)
    if unknown and unknown.state == "rejected":
        problems.append(ProblemFields(code=FaultCode.CURSOR_REJECTS, cause=unknown.detail))
    check_soon = bool(unknown and unknown.state != "loaded")
    return {"tamper": tamper, "problems": problems, "probe": probe, "check_soon": check_soon}


def _examine(layout: Layout) -> tuple[list[Problem], Probe | None]:
    """What is wrong, and the routine test. A failed test counts only where nothing else explains it."""
    from fleet.machine.installer.drift import find_drift
    from fleet.machine.installer.self_test import routine_probe

    with installer_lock(layout, wait_s=0):
        found, release = find_drift(layout), release_in(layout.release_file)
        probe = routine_probe(layout, release, reads_hooks_file=bool(release.events)) if release else None
        if probe and not found:
            try:
                run_probe(layout, probe)
            except FleetError as error:
                found = [Problem(FaultCode.HOOK, error.cause)]
    return found, probe


def _causes(problems: list[Problem]) -> str:
    return "; ".join(problem.cause.rstrip(".") for problem in problems)[:MAX_TEXT] + "."


def _repair(layout: Layout) -> str:
    """Run the installer's repair. Returns why it failed, or ""."""
    from fleet.formats.messages import Request
    from fleet.machine.installer.call import call_installer

    request = Request(action="repair", by_service=True)
    try:
        answer = call_installer(layout, request, own_runtime())  # `current` may be what is broken.
    except FleetError as error:
        return error.cause
    return answer.failure.cause if answer.failure else ""


# By the argument of `launch.py service` that runs each.
TASKS = {"secrets": read_secrets, "probe": make_probe, "drift": repair_drift}
