"""Finding what has changed since the install."""

from collections.abc import Iterator
from contextlib import suppress

from fleet.errors import FleetError
from fleet.formats.checkin import Problem
from fleet.formats.fault import FaultCode
from fleet.formats.release import Release
from fleet.machine.installed import Installed
from fleet.machine.installer.hooks_file import HooksFileInvalid, entries_for, hooks_steps, remember_hooks
from fleet.machine.installer.private_files import load_installed, load_release, require_known_install
from fleet.machine.installer.public_files import file_steps, folder_steps, rights_fault
from fleet.machine.installer.runtime_files import RuntimeDamaged, runtime_steps
from fleet.machine.installer.self_test import FolderClosed, require_open_folders
from fleet.machine.layout import Layout
from fleet.machine.withdrawal import WITHDRAWN


def file_faults(layout: Layout, installed: Installed, release: Release) -> list[str]:
    faults = [step.fault for step in (*folder_steps(layout), *file_steps(layout, installed, release))]
    # On Windows the runtime's own check does not read access lists.
    hook = layout.current / "hook.py"
    return [*faults, fault] if hook.exists() and (fault := rights_fault(layout, hook)) else faults


def runtime_fault(layout: Layout, installed: Installed, *, remember: bool = False) -> Problem | None:
    """The first damage to the runtime. Its files are hashed only if one was touched since the last check."""
    runtime = layout.runtimes / installed.runtime
    try:
        if steps := list(runtime_steps(layout, runtime, runtime, remember=remember)):
            return Problem(FaultCode.DRIFT, steps[0].fault)
    except RuntimeDamaged as damage:
        return Problem(FaultCode.RUNTIME_DAMAGED, str(damage))
    except OSError as error:
        return Problem(FaultCode.DRIFT, str(error))
    return None


def _problems(layout: Layout, installed: Installed) -> Iterator[Problem]:
    if damage := runtime_fault(layout, installed, remember=True):
        yield damage
        if damage.code == FaultCode.RUNTIME_DAMAGED and (layout.private / WITHDRAWN).exists():
            return  # We took our entries out ourselves.
    require_open_folders(layout)
    release = load_release(layout, installed.release)
    yield from (Problem(FaultCode.DRIFT, fault) for fault in file_faults(layout, installed, release))
    yield from (Problem(FaultCode.DRIFT, step.fault) for step in hooks_steps(layout, entries_for(layout, release)))


def find_drift(layout: Layout) -> list[Problem]:
    """Each difference from what was installed. It needs the owner's rights, and the installer's lock."""
    found: list[Problem] = []
    try:
        if (installed := load_installed(layout)).release:
            found.extend(_problems(layout, installed))
            if not found:
                with suppress(OSError):
                    remember_hooks(layout)
        else:
            require_known_install(layout)
    except FolderClosed as error:
        found.append(Problem(FaultCode.FOLDER_CLOSED, f"{error.cause} {error.fix}"))
    except HooksFileInvalid as error:
        found.append(Problem(FaultCode.HOOKS_FILE_INVALID, error.cause))
    except FleetError as error:
        found.append(Problem(FaultCode.DRIFT, error.cause))
    except OSError as error:
        found.append(Problem(FaultCode.DRIFT, str(error)))
    return found
