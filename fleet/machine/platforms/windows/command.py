"""`fleet` on the machine's PATH: a folder of ours, added at its end."""

import contextlib
import ctypes
import os
import sys
import winreg
from pathlib import Path

assert sys.platform == "win32"

from fleet.machine.files import content_of
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import CommandState, PathCommand
from fleet.machine.platforms.windows.files import WindowsFiles, remove_tree

MACHINE_ENVIRONMENT = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"
# Relative to the script, which cmd.exe reads in the console's code page.
_RUN = rb'"%~dp0..\current\python.exe" -I "%~dp0..\current\launch.py" cli %*'
# An uninstall deletes the script, and cmd.exe would then fail to read on. A failed `goto` lets go of it first.
SCRIPT = b'@if "%~1"=="uninstall" goto #nowhere# 2>nul || ' + _RUN + b"\r\n@" + _RUN + b"\r\n"
HWND_BROADCAST, WM_SETTINGCHANGE, SMTO_ABORTIFHUNG = 0xFFFF, 0x1A, 0x2


def _folder(layout: Layout) -> Path:
    return layout.code / "bin"


def _path_entries(hive: int = winreg.HKEY_LOCAL_MACHINE, key: str = MACHINE_ENVIRONMENT) -> list[str]:
    """The folders on PATH as they are stored, with their %VARIABLES%."""
    with contextlib.suppress(FileNotFoundError), winreg.OpenKey(hive, key) as environment:
        return str(winreg.QueryValueEx(environment, "Path")[0]).split(";")
    return []


def _set_path(entries: list[str]) -> None:
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, MACHINE_ENVIRONMENT, access=winreg.KEY_SET_VALUE) as environment:
        winreg.SetValueEx(environment, "Path", 0, winreg.REG_EXPAND_SZ, ";".join(entries))
    # Explorer then gives the new PATH to new terminals. From SSH or an MDM this reaches no desktop.
    ctypes.windll.user32.SendMessageTimeoutW(
        HWND_BROADCAST, WM_SETTINGCHANGE, 0, "Environment", SMTO_ABORTIFHUNG, 1000, None
    )


def _as_path(entry: str) -> Path:
    return Path(winreg.ExpandEnvironmentStrings(entry.strip('" ')))


def _scripts(layout: Layout) -> list[Path]:
    """The scripts to write: only `cursor-fleet` where another product has `fleet`."""
    # A share on PATH could keep us waiting, and would get this machine's login.
    others = [path for path in map(_as_path, _path_entries()) if path != _folder(layout) and path.drive.endswith(":")]
    taken = any(os.path.isfile(path / f"fleet.{kind}") for path in others for kind in ("exe", "cmd", "bat", "ps1"))
    return [_folder(layout) / name for name in ["cursor-fleet.cmd"] + ["fleet.cmd"] * (not taken)]


def _is_on_path(layout: Layout) -> bool:
    return _folder(layout) in map(_as_path, _path_entries())


class WindowsCommand(PathCommand):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def state(self) -> CommandState:
        layout = self._layout
        if layout.scope == "user":
            # Whoever installs for themselves has the full command.
            return "ours"
        scripts = _scripts(layout)
        if not _is_on_path(layout) or any(content_of(script) != SCRIPT for script in scripts):
            return "missing"
        return "ours" if scripts[-1].stem == "fleet" else "foreign"

    def add(self) -> None:
        layout = self._layout
        if layout.scope == "enterprise":
            _folder(layout).mkdir(exist_ok=True)
            for script in _scripts(layout):
                WindowsFiles(layout).publish(script, SCRIPT)
            if not _is_on_path(layout):
                _set_path([*filter(None, _path_entries()), str(_folder(layout))])

    def remove(self) -> None:
        layout = self._layout
        if layout.scope == "enterprise":
            if _is_on_path(layout):
                _set_path([entry for entry in _path_entries() if _as_path(entry) != _folder(layout)])
            remove_tree(layout, _folder(layout))
