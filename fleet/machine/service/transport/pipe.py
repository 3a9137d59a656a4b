"""The service's end of the Windows named pipe. pipe_client.py says how clients find it."""

import _winapi
import contextlib
import functools
import os
import sys
import time
import winreg
from pathlib import Path

import win32api
import win32con
import win32event
import win32file
import win32pipe
import win32security

from fleet.machine import pipe_client
from fleet.machine.layout import Layout
from fleet.machine.platforms.windows import security
from fleet.machine.service.transport.interface import Peer

assert sys.platform == "win32"

# Windows lets only administrators make a pipe under this prefix.
PROTECTED_PREFIX = "ProtectedPrefix\\Administrators\\"
PROFILES = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion\ProfileList"


@functools.lru_cache(maxsize=1024)
def _name_and_home(sid: str) -> tuple[str, str]:
    """A user's name and home. Cached, since a look-up may go to a domain controller."""
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, f"{PROFILES}\\{sid}") as profile:
            home = winreg.ExpandEnvironmentStrings(winreg.QueryValueEx(profile, "ProfileImagePath")[0])
    except OSError:
        home = ""
    return security.account_name(sid), home


def read_inbox_file(path: str, limit: int) -> tuple[bytes, Peer] | None:
    # Every check uses one handle, so that the file cannot be swapped in between.
    with security.opened(Path(path), win32con.GENERIC_READ) as file:
        rights = security.rights_of_handle(file)
        *_, size_high, size, links, _, _ = win32file.GetFileInformationByHandle(file)
        if rights.is_link or rights.is_folder or links != 1 or size_high or size > limit:
            return None
        content = bytes(win32file.ReadFile(file, size)[1]) if size else b""
    # What an elevated program makes belongs to Administrators.
    is_owner = rights.owner in (security.SYSTEM, security.ADMINISTRATORS, security.this_user())
    return content, Peer(*_name_and_home(rights.owner), is_owner)


class Connection:
    def __init__(self, layout: Layout, pipe: int) -> None:
        self._layout = layout
        self._pipe = pipe

    def receive(self, limit: int, timeout_s: float) -> bytes:
        return pipe_client.read(self._pipe, limit, time.monotonic() + timeout_s)

    @security.as_os_error()
    def peer(self) -> Peer:
        win32security.ImpersonateNamedPipeClient(self._pipe)
        try:
            token = win32security.OpenThreadToken(win32api.GetCurrentThread(), win32con.TOKEN_QUERY, True)
        finally:
            win32security.RevertToSelf()
        sid = security.user_of(token)
        is_owner = sid == security.this_user() if self._layout.scope == "user" else security.is_administrator(token)
        return Peer(*_name_and_home(sid), is_owner)

    def send(self, answer: bytes, timeout_s: float) -> None:
        pipe_client.write(self._pipe, answer, time.monotonic() + timeout_s)

    def close(self) -> None:
        # DisconnectNamedPipe would discard what the client has not read yet.
        if pipe := self._pipe:
            self._pipe = 0
            _winapi.CloseHandle(pipe)


class Listener:
    """One instance of the pipe always waits. Each client takes it, and a new one is made."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        name = f"{PROTECTED_PREFIX if layout.scope == 'enterprise' else ''}CursorFleet-{os.urandom(12).hex()}"
        self._address = pipe_client.PIPES + name
        self._attributes = security.attributes(security.sddl_for(layout, pipe_client.CLIENT_RIGHTS))
        self._closed = win32event.CreateEvent(None, True, False, None)
        self._waiting = self._new_instance(_winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)
        for stale in layout.run.glob(f"*{pipe_client.ANNOUNCED}"):
            with contextlib.suppress(OSError):
                stale.unlink()
        # With O_TEMPORARY, Windows deletes the file when this process ends, however it ends.
        announcement = layout.run / (name.replace("\\", "+") + pipe_client.ANNOUNCED)
        self._announcements = [os.open(announcement, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)]

    @security.as_os_error()
    def _new_instance(self, flags: int = 0) -> int:
        instance = win32pipe.CreateNamedPipe(
            self._address,
            _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED | flags,
            # Not a rule against the NETWORK group, which an administrator who came in over SSH belongs to.
            win32pipe.PIPE_TYPE_BYTE | win32pipe.PIPE_REJECT_REMOTE_CLIENTS,
            _winapi.PIPE_UNLIMITED_INSTANCES,
            pipe_client.CHUNK,
            pipe_client.CHUNK,
            0,
            self._attributes,
        )
        return int(instance.Detach())

    def accept(self) -> Connection:
        if not self._waiting:
            raise ConnectionAbortedError("The pipe is closed.")
        # A client that has already left is handed on like any other, and its first read says so.
        with contextlib.suppress(BrokenPipeError):
            pending = _winapi.ConnectNamedPipe(self._waiting, overlapped=True)
            if _winapi.WaitForMultipleObjects([int(self._closed), pending.event], False, _winapi.INFINITE) == 0:
                pending.cancel()
                pending.GetOverlappedResult(True)
                _winapi.CloseHandle(self._waiting)
                self._waiting = 0
                raise ConnectionAbortedError("The pipe is closed.")
        taken, self._waiting = self._waiting, self._new_instance()
        return Connection(self._layout, taken)

    def close(self) -> None:
        while self._announcements:
            os.close(self._announcements.pop())
        win32event.SetEvent(self._closed)


def listen(layout: Layout) -> Listener:
    return Listener(layout)
