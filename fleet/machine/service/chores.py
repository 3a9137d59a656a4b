"""The privileged part's occasional jobs. On Unix each runs in a short process, so that the idle one stays small."""

from typing import Any

from fleet.errors import FleetError
from fleet.formats.checkin import Problem
from fleet.formats.codec import to_document
from fleet.formats.fault import FaultCode
from fleet.formats.release import Release
from fleet.machine.files import content_of
from fleet.machine.installed import release_in
from fleet.machine.installs import own_runtime
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import secret_store_of

MAX_TEXT = 1000


def wanted_secrets(release: Release | None) -> list[str]:
    tokens = [f"token:{webhook.name}" for webhook in release.webhooks if webhook.token] if release else []
    return ["signing-key", *(["logger"] if release and release.logger else []), *tokens]


def read_secrets(layout: Layout) -> dict[str, Any]:
    """One at a time, so that a locked keyring or a damaged secret does not keep the others from us."""
    secrets: dict[str, str] = {}
    problems = []
    for name in wanted_secrets(release_in(layout.release_file)):
        try:
            secrets |= secret_store_of(layout).load([name])
        except (FleetError, OSError) as error:
            problems = [Problem(code=FaultCode.KEYRING, cause=str(error)[:MAX_TEXT])]
    return to_document({"secrets": secrets, "problems": problems})


def mend_drift(layout: Layout) -> dict[str, Any]:
    """What there is to say in a tamper record, and the problems that remain."""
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
                Problem(code=FaultCode.DRIFT, cause=f"{'; '.join(remaining)[:MAX_TEXT]}. {failure}".strip())
            )
    if (content := content_of(layout.hooks_file)) is not None and (found := faults(content)):
        cause = f"Cursor discards {layout.hooks_file}: {' '.join(found)[:MAX_TEXT]}"
        problems.append(Problem(code=FaultCode.CURSOR_REJECTS, cause=cause))
    return to_document({"tamper": tamper, "problems": problems})


def _repair(layout: Layout) -> str:
    """Why it failed, or ""."""
    from fleet.formats.messages import Request
    from fleet.machine.installer.call import call_installer

    request = Request(action="repair", by_service=True)
    try:
        answer = call_installer(layout, request, own_runtime())  # `current` may be what is broken.
    except FleetError as error:
        return error.cause
    return answer.failure.cause if answer.failure else ""


CHORES = {"secrets": read_secrets, "drift": mend_drift}
