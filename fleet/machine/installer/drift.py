"""Finding what has changed since the install. The service checks this all day, so it reads only a few small files."""

from fleet.errors import FleetError
from fleet.formats.release import Release
from fleet.machine.files import content_of
from fleet.machine.installed import Installed
from fleet.machine.installer.hooks_file import entries_for, hooks_steps, remember_hooks
from fleet.machine.installer.lock import LOCK_FILE, InstallerBusy, installer_lock
from fleet.machine.installer.private_files import load_installed, load_release
from fleet.machine.installer.public_files import file_steps, folder_steps, rights_fault
from fleet.machine.layout import Layout
from fleet.resources import PACKAGE


def _hook_fault(layout: Layout) -> str | None:
    """Check hook.py, the one runtime file that is read as source. Without it Python exits 2, which blocks actions."""
    hook = layout.current / "hook.py"
    if not hook.exists():
        return f"{hook} is missing"
    runs_from_it = layout.current.resolve() in PACKAGE.parents
    if runs_from_it and content_of(hook) != content_of(PACKAGE / "machine/hook/script.py"):
        return f"{hook} was changed"
    return rights_fault(layout, hook)


def file_faults(layout: Layout, installed: Installed, release: Release) -> list[str]:
    faults = [step.fault for step in (*folder_steps(layout), *file_steps(layout, installed, release))]
    return [*faults, fault] if (fault := _hook_fault(layout)) else faults


def find_drift(layout: Layout) -> list[str]:
    """Each difference from what was installed, or none while an installer runs. It needs the owner's rights."""
    faults = []
    try:
        with installer_lock(layout, wait_s=0):
            installed = load_installed(layout)
            if not installed.release:
                return []
            release = load_release(layout, installed.release)
            faults += file_faults(layout, installed, release)
            faults += [step.fault for step in hooks_steps(layout, entries_for(layout, release))]
            if not faults:
                remember_hooks(layout)
    except InstallerBusy:
        # The service looks again when a file here changes, and that installer may yet be killed.
        (layout.code / LOCK_FILE).touch()
        return []
    except FleetError as error:
        faults.append(error.cause)
    except OSError as error:
        faults.append(str(error))
    return faults
