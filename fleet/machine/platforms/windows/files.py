"""Replacing, linking and removing files on a system where an open file, or a running program, stays where it is."""

import contextlib
import os
import stat
import struct
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import win32con
import win32file

assert sys.platform == "win32"

from fleet.errors import FleetError
from fleet.machine.files import move_aside
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import Files
from fleet.machine.platforms.windows import security

FSCTL_SET_REPARSE_POINT = 0x900A4
IN_USE_WAIT_S = 10
_THIS_RUN = os.urandom(4).hex()

T = TypeVar("T")


def retry_while_in_use(path: Path, action: Callable[[], T]) -> T:
    """Retry `action` while the file is in use: Cursor, a hook or a virus scanner may have it open for a moment."""
    deadline = time.monotonic() + IN_USE_WAIT_S
    while True:
        try:
            return action()
        except PermissionError as error:
            if time.monotonic() >= deadline:
                raise FleetError(
                    f"{path} is held open or locked by another program ({error.strerror}).",
                    "Close that program, or restart the machine, and try again.",
                ) from error
            time.sleep(0.02)


def set_aside(path: Path) -> Path:
    # With these, an administrator may rename what its owner has locked them out of.
    security.enable_privileges("SeBackupPrivilege", "SeRestorePrivilege")
    return retry_while_in_use(path, lambda: move_aside(path))


def _replace(fresh: Path, path: Path) -> None:
    _make_writable(path)
    with security.as_os_error(path):
        win32file.MoveFileEx(
            str(fresh), str(path), win32file.MOVEFILE_REPLACE_EXISTING | win32file.MOVEFILE_WRITE_THROUGH
        )


def _make_writable(path: Path) -> None:
    """Clear the read-only attribute, with which a file can be neither replaced nor deleted."""
    with contextlib.suppress(OSError):
        if path.lstat().st_file_attributes & stat.FILE_ATTRIBUTE_READONLY:
            path.chmod(stat.S_IWRITE)


def _is_plain_folder(path: Path) -> bool:
    kind: int = win32file.GetFileAttributesW(str(path))
    return kind & (stat.FILE_ATTRIBUTE_DIRECTORY | stat.FILE_ATTRIBUTE_REPARSE_POINT) == stat.FILE_ATTRIBUTE_DIRECTORY


def remove_tree(layout: Layout, path: Path) -> None:
    """Remove whatever is there, following no link, although programs in it may be running."""
    if not os.path.lexists(path):
        return
    if _is_plain_folder(path):
        for inner in list(path.iterdir()):
            remove_tree(layout, inner)
        # A folder that is some process's working folder stays, empty.
        with contextlib.suppress(OSError):
            path.rmdir()
        return
    _make_writable(path)
    try:
        path.unlink()
    except PermissionError:
        retry_while_in_use(path, lambda: _remove_later(layout, path))


def _remove_later(layout: Layout, path: Path) -> None:
    """Move a running program or a loaded library away, to be deleted at the next boot.

    Its own name must be free at once, or the deletion at the next boot would hit a new install.
    """
    trash = Path(tempfile.gettempdir()) if layout.scope == "user" else layout.code.parent
    trash /= f"CursorFleet.removed-{_THIS_RUN}"
    trash.mkdir(exist_ok=True)
    moved = path.rename(trash / f"{os.urandom(4).hex()}-{path.name}")
    if layout.scope == "enterprise":
        # Windows works through these in order, and removes the folder only once it is empty.
        with security.as_os_error(moved):
            for leftover in (moved, trash):
                win32file.MoveFileEx(str(leftover), None, win32file.MOVEFILE_DELAY_UNTIL_REBOOT)  # type: ignore[arg-type]


class WindowsFiles(Files):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def may_install(self) -> bool:
        if self._layout.scope == "user":
            return True
        # Whatever writes to an install asks this first. A file that the admin's own account owned would not be trusted.
        security.create_as_administrators()
        return security.is_administrator()

    def why_untrusted(self, path: Path) -> str | None:
        layout = self._layout
        if layout.scope == "user":
            return None if path.is_file() else "it is not a regular file"
        try:
            rights = security.rights_of(path)
        except PermissionError:
            return "its access list is hidden"
        if rights.is_link:
            return "it is a link"
        if rights.is_folder:
            return "it is not a regular file"
        if rights.owner not in security.trusted_sids(layout):
            return f"it belongs to {security.account_name(rights.owner)}"
        if writer := security.who_exceeds(layout, rights, security.READ_AND_RUN, security.FULL):
            return f"{writer} may write it"
        return None

    def readable_by_all(self, path: Path) -> bool:
        return self._layout.scope == "user" or security.all_users_have(security.rights_of(path), security.READ)

    def publish(self, path: Path, content: bytes) -> None:
        layout = self._layout
        if layout.scope == "user" and path == layout.hooks_file:
            # The user's own file may be a link into a repository of dotfiles.
            path = path.resolve()
        # A random name: a user could have left a file under a fixed one before the folder was ours, and keep it open.
        for stale in path.parent.glob(f".{path.name}.*.new"):
            with contextlib.suppress(OSError):
                stale.unlink()
        fresh = path.with_name(f".{path.name}.{os.urandom(8).hex()}.new")
        attributes = security.attributes(security.sddl_for(layout, security.READ_AND_RUN))
        try:
            with security.as_os_error(fresh):
                file = win32file.CreateFile(
                    str(fresh), win32con.GENERIC_WRITE, 0, attributes, win32con.CREATE_NEW, 0, None
                )
                with contextlib.closing(file):
                    win32file.WriteFile(int(file), content)
                    win32file.FlushFileBuffers(int(file))
            retry_while_in_use(path, lambda: _replace(fresh, path))
        finally:
            fresh.unlink(missing_ok=True)

    def point_current(self, runtime: Path) -> None:
        """One folder cannot be renamed over another. Setting a junction's target again changes it in one step."""
        layout = self._layout
        if _is_plain_folder(layout.current) or layout.current.is_symlink() or layout.current.is_file():
            remove_tree(layout, layout.current)
        if not os.path.lexists(layout.current):
            layout.current.mkdir()
        shown = str(runtime.absolute()).encode("utf-16-le")
        target = "\\??\\".encode("utf-16-le") + shown
        # The MountPointReparseBuffer of REPARSE_DATA_BUFFER: each name's offset and length, then the names.
        names = struct.pack("<4H", 0, len(target), len(target) + 2, len(shown)) + target + b"\0\0" + shown + b"\0\0"
        with security.opened(layout.current, win32con.GENERIC_WRITE) as junction:
            header = struct.pack("<IHH", stat.IO_REPARSE_TAG_MOUNT_POINT, len(names), 0)
            win32file.DeviceIoControl(junction, FSCTL_SET_REPARSE_POINT, header + names, 0)
