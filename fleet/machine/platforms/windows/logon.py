"""The user scope's service: started at logon from the user's Run key, which needs no administrator.

A restart loop (host.py) starts the service again when it fails. Both hold `running.lock` open, so the system tells us
whether either is left. The file names the event that stops them.
"""

import contextlib
import subprocess
import sys
import time
import winreg
from pathlib import Path

import win32event

assert sys.platform == "win32"

from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import ServiceManager, ServiceState
from fleet.machine.platforms.windows.security import as_os_error
from fleet.machine.platforms.windows.service import NAME, START_TIMEOUT_S, STOP_TIMEOUT_S, command_line, host_arguments

RUN = r"Software\Microsoft\Windows\CurrentVersion\Run"
# Where Settings and Task Manager note a start-up program that was switched off: its first byte is then odd.
APPROVED = r"Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"
# The argument that starts the restart loop. Installed machines have it in their Run key.
LOOP_ROLE = "keeper"


def running_file(layout: Layout) -> Path:
    return layout.private / "running.lock"


def _loop_arguments(layout: Layout) -> list[str]:
    # pythonw.exe opens no console window.
    return host_arguments(layout, "pythonw.exe", LOOP_ROLE)


def _value(key: str) -> str | bytes | None:
    with contextlib.suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, key) as opened:
        value: str | bytes = winreg.QueryValueEx(opened, NAME)[0]
        return value
    return None


def _delete_value(key: str) -> None:
    if _value(key) is not None:
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, key, access=winreg.KEY_SET_VALUE) as opened:
            winreg.DeleteValue(opened, NAME)


def _is_running(layout: Layout) -> bool:
    try:
        running_file(layout).open("r+b").close()
    except FileNotFoundError:
        return False
    except PermissionError:
        return True
    return False


def _stop(layout: Layout) -> None:
    deadline = time.monotonic() + 2 * STOP_TIMEOUT_S
    while _is_running(layout):
        if time.monotonic() >= deadline:
            raise FleetError("Your fleet service does not stop.", "Log off and on again, and try once more.")
        # A loop that has only just started has not named its event yet.
        with contextlib.suppress(OSError), as_os_error():
            name = running_file(layout).read_text("ascii")
            win32event.SetEvent(win32event.OpenEvent(win32event.EVENT_MODIFY_STATE, False, name))
        time.sleep(0.05)


class LogonProgram(ServiceManager):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def state(self) -> ServiceState:
        command, approval = _value(RUN), _value(APPROVED)
        if command is None:
            return "missing"
        is_switched_off = isinstance(approval, bytes) and approval[:1] and approval[0] % 2
        if command != command_line(_loop_arguments(self._layout)) or is_switched_off:
            return "outdated"
        return "running" if _is_running(self._layout) else "stopped"

    def define(self) -> None:
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, RUN) as key:
            winreg.SetValueEx(key, NAME, 0, winreg.REG_SZ, command_line(_loop_arguments(self._layout)))
        _delete_value(APPROVED)

    def restart(self) -> None:
        layout = self._layout
        _stop(layout)

        def start(flags: int) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                _loop_arguments(layout), cwd=layout.root, creationflags=subprocess.DETACHED_PROCESS | flags
            )

        try:
            # A terminal or an SSH session ends all the processes of its job when it closes.
            loop = start(subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            loop = start(0)
        deadline = time.monotonic() + START_TIMEOUT_S
        while not _is_running(layout):
            if loop.poll() is not None or time.monotonic() >= deadline:
                raise FleetError("Your fleet service did not start.", f"See {layout.service_log}.")
            time.sleep(0.05)

    def remove(self) -> None:
        _delete_value(RUN)
        _delete_value(APPROVED)
        _stop(self._layout)
