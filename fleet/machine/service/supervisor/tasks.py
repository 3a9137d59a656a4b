"""The supervisor's occasional tasks. On Unix each runs in a short-lived process, so that the idle one stays small."""

from fleet.errors import FleetError
from fleet.formats.fault import FaultCode
from fleet.machine.files import content_of
from fleet.machine.installed import release_in
from fleet.machine.installs import own_runtime
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import secret_store_of
from fleet.machine.platforms.secrets.names import wanted_secrets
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


def repair_drift(layout: Layout) -> DriftResult:
    """Check our files, and have the installer repair what has changed."""
    from fleet.agents.cursor.hooksfile import faults
    from fleet.machine.installer.drift import find_drift

    tamper, problems = "", []
    if drift := find_drift(layout):
        failure = _repair(layout)
        remaining = find_drift(layout)
        outcome = f"It could not be repaired. {failure}" if remaining else "It was repaired."
        tamper = f"{'; '.join(drift)[:MAX_TEXT].rstrip('.')}. {outcome}".strip()
        if remaining:
            problems.append(
                ProblemFields(code=FaultCode.DRIFT, cause=f"{'; '.join(remaining)[:MAX_TEXT]}. {failure}".strip())
            )
    if (content := content_of(layout.hooks_file)) is not None and (found := faults(content)):
        cause = f"Cursor discards {layout.hooks_file}: {' '.join(found)[:MAX_TEXT]}"
        problems.append(ProblemFields(code=FaultCode.CURSOR_REJECTS, cause=cause))
    return {"tamper": tamper, "problems": problems}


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
TASKS = {"secrets": read_secrets, "drift": repair_drift}
