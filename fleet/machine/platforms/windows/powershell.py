"""Starting a hook as Cursor does on Windows: inside a PowerShell pipeline, and without an administrator's rights."""

import msvcrt
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import win32api
import win32con
import win32event
import win32process
import win32security

assert sys.platform == "win32"

from fleet.agents.cursor.commands import powershell_wrapper
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import HOOK_TIMEOUT_S
from fleet.machine.platforms.windows import security

STATUS_DLL_INIT_FAILED = 0xC0000142
# In the environment of the service, and so of the installer when the service starts it for a repair.
IN_SERVICE = "CURSOR_FLEET_IN_SERVICE"
OPTIONS = ["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-c"]


def _powershell() -> Path:
    """PowerShell 7 if it is there, as Cursor prefers. PATH is not searched: users may be able to write to it."""
    system = Path(win32api.GetSystemDirectory())
    newer = Path(system.anchor, "Program Files/PowerShell/7/pwsh.exe")
    return newer if newer.exists() else system / "WindowsPowerShell/v1.0/powershell.exe"


def _plain_token() -> Any:
    """Our own account, without its privileges and its membership of Administrators."""
    ours, administrators = security.this_token(win32con.TOKEN_ALL_ACCESS), security.sid_of(security.ADMINISTRATORS)
    token = win32security.CreateRestrictedToken(
        ours, win32security.DISABLE_MAX_PRIVILEGE, ((administrators, 0),), (), ()
    )
    # What an elevated process makes is open to Administrators only, so this one could not use its own pipes.
    own = security.descriptor_of(f"D:(A;;GA;;;{security.this_user()})(A;;GA;;;SY)(A;;GA;;;BA)")
    win32security.SetTokenInformation(token, win32security.TokenDefaultDacl, own.GetSecurityDescriptorDacl())
    return token


@security.as_os_error()
def _run_unprivileged(arguments: list[str]) -> subprocess.CompletedProcess[bytes]:
    """Run a program with `_plain_token`, which `subprocess` cannot do."""
    with tempfile.TemporaryFile() as nothing, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        handles = [msvcrt.get_osfhandle(stream.fileno()) for stream in (nothing, output, errors)]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        startup = win32process.STARTUPINFO()
        startup.dwFlags = win32con.STARTF_USESTDHANDLES
        startup.hStdInput, startup.hStdOutput, startup.hStdError = handles
        # The child inherits this, and so fails without a dialog that nobody could close.
        win32api.SetErrorMode(win32con.SEM_FAILCRITICALERRORS)  # type: ignore[no-untyped-call]
        default: Any = None
        line, flags = subprocess.list2cmdline(arguments), subprocess.CREATE_NO_WINDOW
        process, *_ = win32process.CreateProcessAsUser(
            _plain_token(),
            arguments[0],
            line,
            default,
            default,
            True,
            flags,
            default,
            win32api.GetSystemDirectory(),
            startup,
        )
        if win32event.WaitForSingleObject(process, HOOK_TIMEOUT_S * 1000) == win32event.WAIT_TIMEOUT:
            win32process.TerminateProcess(process, 1)
            raise subprocess.TimeoutExpired(arguments, HOOK_TIMEOUT_S)
        output.seek(0)
        errors.seek(0)
        status = win32process.GetExitCodeProcess(process) & 0xFFFFFFFF
        return subprocess.CompletedProcess(arguments, status, output.read(), errors.read())


def _run(layout: Layout, arguments: list[str]) -> subprocess.CompletedProcess[bytes]:
    if layout.scope == "enterprise" and security.is_administrator():
        done = _run_unprivileged(arguments)
        # Over SSH the desktop may be open to administrators only, and PowerShell cannot load without one. The hook
        # is then tried with our own rights, and what users may do is known only from the access lists.
        if done.returncode != STATUS_DLL_INIT_FAILED:
            return done
    return _run_with_our_rights(arguments, b"")


def _run_with_our_rights(
    arguments: list[str], stdin: bytes, timeout_s: int = HOOK_TIMEOUT_S
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        arguments,
        input=stdin,
        capture_output=True,
        cwd=win32api.GetSystemDirectory(),
        timeout=timeout_s,
        creationflags=subprocess.CREATE_NO_WINDOW,
    )


def run_hook(layout: Layout, command: str, stdin: bytes, timeout_s: int) -> subprocess.CompletedProcess[bytes]:
    if IN_SERVICE in os.environ:
        # EDR tools stop a service that starts PowerShell, and no repair would then get past its self-test.
        event = command.rpartition(" ")[2]
        return _run_with_our_rights(
            [str(layout.python), "-I", "-S", str(layout.current / "hook.py"), event], stdin, timeout_s
        )
    payload = Path(tempfile.gettempdir(), f"cursor-hook-payload-{os.urandom(8).hex()}.json")
    try:
        with payload.open("xb") as file:
            file.write(stdin)
        return _run(layout, [str(_powershell()), *OPTIONS, powershell_wrapper(command, str(payload))])
    finally:
        payload.unlink(missing_ok=True)


def starts_unprivileged(layout: Layout) -> bool:
    if not security.is_administrator():
        return True
    if security.this_user() == security.SYSTEM:
        # Access lists name SYSTEM itself, so a restricted token takes none of its access to files away.
        return False
    arguments = [str(_powershell()), *OPTIONS, "exit"]
    return layout.scope == "enterprise" and _run_unprivileged(arguments).returncode != STATUS_DLL_INIT_FAILED
