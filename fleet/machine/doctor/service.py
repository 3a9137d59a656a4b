"""The checks that rest on what the service says of itself."""

import time
from collections.abc import Iterator

from fleet.formats.checkin import Health, Status
from fleet.formats.messages import Check
from fleet.formats.release import Release
from fleet.machine.doctor.check import fail, install_fix, note, ok, repair_fix
from fleet.machine.installed import Installed
from fleet.machine.installer.credentials import LOGGER, SIGNING_KEY, why_credential
from fleet.machine.installer.running import boot_warning, service_status
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import platform_of

CLOCK_SKEW_LIMIT_S = 300
# How long the service may take to find that the logger is gone, and that it is back.
SHIPPING_S = 60
RECOVERY_S = 3
STATES = {
    "missing": "The service is not installed.",
    "outdated": "The service's definition was changed, or it would not start at boot.",
    "stopped": "The service is stopped.",
    "running": "The service runs, but does not answer.",
}
# The problems that no other check here covers.
PROBLEM_FIXES = {
    "cursor-rejects": "Run `fleet validate` on hooks.json, and update Cursor.",
    "unknown-shape": "Cursor has changed what it sends. Have an admin update fleet.",
    "policy": "Have an admin run `fleet validate`, and deploy again.",
    "webhook": "Check the webhook's address and token in fleet.yaml.",
}


def _problems(health: Health, code: str) -> str:
    return " ".join(problem.cause for problem in health.problems if problem.code == code)


def _service(layout: Layout, installed: Installed, status: Status | None) -> Check:
    state = platform_of(layout).service_state(layout)
    if status is None:
        return fail("service", f"{STATES[state]} Rules still hold, and events wait in the inbox.", repair_fix(layout))
    if state in ("missing", "outdated"):
        return fail("service", STATES[state], repair_fix(layout))
    running = (status.health.release, status.health.runtime)
    if running != (installed.release, installed.runtime):
        return fail(
            "service", "It runs release {} on runtime {}, not what is installed.".format(*running), repair_fix(layout)
        )
    return ok("service", f"It runs and answers, as machine {installed.machine}.")


def _keyring(layout: Layout, release: Release, status: Status) -> Check:
    platform, held = platform_of(layout), set(status.secrets)
    store = platform.secret_store(layout)
    # The running service may remember what the store has lost.
    if platform.may_install(layout) and (stored := platform.secret_names(layout)) is not None:
        held &= stored
    tokens = [f"token:{webhook.name}" for webhook in release.webhooks if webhook.token]
    missing = [name for name in (SIGNING_KEY, *([LOGGER] if release.logger else []), *tokens) if name not in held]
    if not missing:
        return ok("keyring", f"The credential store is {store}. It holds: {', '.join(sorted(held))}.")
    detail = f"The credential store ({store}) lacks: {', '.join(missing)}. {_problems(status.health, 'keyring')}"
    fix = repair_fix(layout) if missing == [SIGNING_KEY] else install_fix(layout)
    return fail("keyring", detail.strip(), f"Unlock your keyring. {fix}" if layout.scope == "user" else fix)


def _logger(layout: Layout, installed: Installed, release: Release, status: Status) -> Check:
    if release.logger is None:
        return note("logger", "There is none, so the trail stays on this machine.")
    uri = release.logger.uri
    if need := why_credential(installed, release, set(status.secrets), status):
        return fail("logger", f"{need}, so events wait in the spool.", install_fix(layout))
    if status.logger == "unknown":
        return fail("logger", f"The service has not reached {uri} yet.", "Run `fleet doctor` again in a minute.")
    if status.logger != "reachable":
        return fail("logger", status.error, "Check the network, the VPN and the logger. Events wait in the spool.")
    if abs(skew := status.health.clock_skew_s) > CLOCK_SKEW_LIMIT_S:
        return fail("logger", f"This machine's clock is {skew:+} s off the logger's.", "Turn on time synchronisation.")
    return ok("logger", f"{uri} takes this machine's records.")


def _spool(health: Health) -> Check:
    if problem := _problems(health, "spool"):
        return fail("spool", problem, "Free some disk space, and let the machine reach the logger.")
    if health.dropped or health.rejected:
        detail = f"{health.dropped} event(s) were dropped and {health.rejected} refused by the logger."
        return note("spool", detail, "`fleet audit` on the workstation shows when.")
    return ok("spool", f"{health.backlog} record(s) wait in it.")


def _status_after_shipping(layout: Layout) -> Status | None:
    """An idle service holds no connection, so what it last saw of the logger may be minutes old."""
    first = status = service_status(layout)
    started = time.monotonic()
    while first and status and {LOGGER, SIGNING_KEY} <= set(status.secrets) and status.logger != "none":
        has_shipped = status.health.shipped_seq > first.health.shipped_seq or not status.health.backlog
        patience_s = RECOVERY_S if status.logger in ("unreachable", "refused") else SHIPPING_S
        if (has_shipped and status.logger == "reachable") or time.monotonic() - started > patience_s:
            break
        time.sleep(0.1)
        status = service_status(layout)
    return status


def service_checks(layout: Layout, installed: Installed, release: Release) -> Iterator[Check]:
    status = _status_after_shipping(layout)
    yield _service(layout, installed, status)
    if warning := boot_warning(layout):
        yield note("boot", warning)
    if status is None:
        yield note("keyring", f"The credential store is {platform_of(layout).secret_store(layout)}.")
        return
    yield _keyring(layout, release, status)
    yield _logger(layout, installed, release, status)
    yield _spool(status.health)
    for code, fix in PROBLEM_FIXES.items():
        if problem := _problems(status.health, code):
            yield fail(code, problem, fix)
