"""The checks of one install: its files, its service, its secrets, the logger, the spool and the real hook."""

import os
import time
from collections.abc import Iterator

from msgspec.structs import replace

from fleet.agents.cursor.hooksfile import other_entries, our_entries
from fleet.errors import FleetError
from fleet.formats.fault import MACHINE_CODES, FaultCode
from fleet.formats.messages import Check
from fleet.formats.release import Release
from fleet.machine.cursor_log import check_unknown_events
from fleet.machine.doctor.check import fail, note, ok, reinstall_fix, repair_fix
from fleet.machine.doctor.service import service_checks
from fleet.machine.files import content_of
from fleet.machine.installed import Installed, read_installed, read_release
from fleet.machine.installer.drift import file_faults, runtime_fault
from fleet.machine.installer.hooks_file import entries_for, hooks_steps, rejected_files
from fleet.machine.installer.private_files import load_installed, load_release
from fleet.machine.installer.self_test import FolderClosed, denies_force_push, self_test
from fleet.machine.layout import Layout
from fleet.machine.pause import paused_until
from fleet.machine.platforms.interface import files_of, path_command_of
from fleet.machine.probe import NO_SERVICE
from fleet.machine.withdrawal import WITHDRAWN


def _hooks_file(layout: Layout, release: Release) -> Check:
    entries = entries_for(layout, release)
    try:
        faults = [step.fault for step in hooks_steps(layout, entries)]
    except FleetError as error:
        fix = error.fix.removesuffix(" Nothing was written.")
        return fail("hooks.json", FaultCode.HOOKS_FILE_INVALID, error.cause, fix=fix)
    except OSError as error:
        faults = [f"{layout.hooks_file} cannot be read: {error.strerror}"]
    if faults:
        return fail("hooks.json", FaultCode.DRIFT, f"{'; '.join(faults)}.", layout)
    if (unknown := check_unknown_events(layout)) and unknown.state == "rejected":
        return fail("hooks.json", FaultCode.CURSOR_REJECTS, unknown.detail, fix=unknown.fix)
    if unknown:
        return note("hooks.json", unknown.detail, unknown.fix)
    others = sum(map(len, other_entries(content_of(layout.hooks_file) or b"").values()))
    ours = sum(map(len, entries.values()))
    return ok("hooks.json", f"{layout.hooks_file} is valid, with {ours} entries of ours and {others} of others.")


def _files(layout: Layout, installed: Installed, release: Release) -> Check:
    try:
        faults = file_faults(layout, installed, release)
    except OSError as error:
        faults = [str(error)]
    if faults:
        return fail("files", FaultCode.DRIFT, f"{'; '.join(faults)}.", layout)
    return ok("files", f"Release {release.id} is intact, and owners and permissions are right.")


def _runtime(layout: Layout, installed: Installed) -> Check:
    if fault := runtime_fault(layout, installed):
        return fail("runtime", MACHINE_CODES[fault.code], f"{fault.cause}.", layout)
    return ok("runtime", f"Every file of runtime {installed.runtime} matches its hash.")


def _hook(layout: Layout, release: Release) -> Check:
    try:
        self_test(layout, release)
    except FolderClosed as error:
        return fail("hook", FaultCode.FOLDER_CLOSED, error.cause, fix=error.fix)
    except FleetError as error:
        return fail("hook", FaultCode.HOOK, error.cause, layout)
    denies = ", and denies a force push" if denies_force_push(layout, release) else ""
    return ok("hook", f"The real command answers a plain user through the service{denies}.")


def _with_one_cause(layout: Layout, hooks_file: Check, runtime: Check, hook: Check) -> tuple[Check, Check, Check]:
    """Report a broken hook's cause once. A repair writes hooks.json only after the hook has passed its test."""
    if hook.code != FaultCode.HOOK or NO_SERVICE in hook.detail:
        return hooks_file, runtime, hook
    is_lost = runtime.code == FaultCode.RUNTIME_DAMAGED
    cause = runtime if is_lost else hook
    if hooks_file.code == FaultCode.DRIFT and (is_lost or os.path.exists(layout.private / WITHDRAWN)):
        if our_entries(content_of(layout.hooks_file) or b""):
            hooks_file = replace(hooks_file, fix=cause.fix)
        else:
            effect = (
                f"Our entries stay out of {layout.hooks_file} until the hook works. Nothing is guarded or recorded."
            )
            cause = replace(cause, detail=f"{cause.detail} {effect}")
            hooks_file = note("hooks.json", f"It has no entries of ours: see `{cause.name}`.")
    if is_lost:
        return hooks_file, cause, note("hook", "It does not work: see `runtime`.")
    return hooks_file, runtime, cause


def _notes(layout: Layout) -> Iterator[Check]:
    if until := paused_until(layout):
        ends = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(until))
        yield Check(
            "pause", "note", f"Rules are not enforced until {ends}.", FaultCode.PAUSED.local_fix, FaultCode.PAUSED
        )
    for path in rejected_files(layout):
        detail = f"Another vendor's entry that Cursor rejects was taken out of hooks.json, and is kept in {path}."
        yield note("set aside", detail, "Have that vendor correct it, then delete the file.")
    state = path_command_of(layout).state()
    if state == "missing":
        yield note("command", "The fleet command is not on PATH.", repair_fix(layout))
    elif state == "foreign":
        yield note("command", "Another `fleet` command is on this machine. Ours is `cursor-fleet`.")


def _may_be_repairable(layout: Layout) -> bool:
    """Whether a repair has a release to restore. A plain user cannot see the private copies, and so cannot tell."""
    try:
        load_release(layout, load_installed(layout).release)
    except FleetError:
        return not files_of(layout).may_install()
    return True


def machine_checks(layout: Layout) -> list[Check]:
    try:
        installed, release = read_installed(layout), read_release(layout)
    except FleetError as error:
        if load_installed(layout).release or layout.release_file.exists():
            fix = repair_fix(layout) if _may_be_repairable(layout) else reinstall_fix(layout)
            return [fail("files", FaultCode.DRIFT, error.cause, fix=fix)]
        return [fail("install", FaultCode.NOT_INSTALLED, "fleet is not installed on this machine.", layout)]
    # First, so that the service has a record to try the logger with.
    hook = _hook(layout, release)
    hooks_file = _hooks_file(layout, release)
    # The service reads every user's Cursor log, and so may know more than we do, but not a second cause.
    said = FaultCode.CURSOR_REJECTS if hooks_file.state == "fail" else None
    files, runtime = _files(layout, installed, release), _runtime(layout, installed)
    hooks_file, runtime, hook = _with_one_cause(layout, hooks_file, runtime, hook)
    is_intact = all(check.state == "ok" for check in (hooks_file, files, runtime))
    rules_hold = is_intact and NO_SERVICE in hook.detail and not paused_until(layout)
    service = [
        check for check in service_checks(layout, installed, release, rules_hold=rules_hold) if check.code != said
    ]
    return [hooks_file, files, runtime, *service, hook, *_notes(layout)]
