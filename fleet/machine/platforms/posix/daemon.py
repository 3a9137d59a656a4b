"""The service as a plain process with a pid file, where there is no service manager."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from fleet.machine.files import content_of, rotate_log
from fleet.machine.layout import Layout, load_layout
from fleet.machine.platforms.interface import ServiceManager, ServiceState, service_manager_of

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
STOP_TIMEOUT_S = 20
# What a user's service needs of the login: its home, and the way to its keyring.
LOGIN_VARIABLES = ("HOME", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
# Starts the service again whenever it ends. $1 is the service's pid file, and the rest its command.
RESTART_LOOP = """
pid_file=$1; shift
trap 'kill $! 2>/dev/null; wait; exit' TERM
while :; do "$@" & echo $! >"$pid_file"; wait $!; sleep 2 & wait $!; done
"""
# Installed machines have a running loop under this name.
LOOP_PID = "keeper.pid"


def command_line(pid: int) -> bytes:
    """A process's arguments. Empty once it has ended, even if nothing has reaped it."""
    if sys.platform == "linux":
        return content_of(Path(f"/proc/{pid}/cmdline")) or b""
    return subprocess.run(["/bin/ps", "-ww", "-o", "command=", "-p", str(pid)], capture_output=True).stdout


def _is_ours(layout: Layout, pid: int) -> bool:
    """Whether this process is our service. A pid file outlives a reboot, after which its number is reused."""
    ending = os.fsencode(" ".join(layout.launch_arguments("service")[2:]))
    return ending in command_line(pid).replace(b"\0", b" ")


def _live_pid(layout: Layout, name: str) -> int | None:
    text = (content_of(layout.run / name) or b"").strip()
    return int(text) if text.isdigit() and _is_ours(layout, int(text)) else None


def is_running(layout: Layout, *, in_loop: bool) -> bool:
    return _live_pid(layout, LOOP_PID if in_loop else "service.pid") is not None


def stop(layout: Layout) -> None:
    for name in (LOOP_PID, "service.pid", "worker.pid"):
        if pid := _live_pid(layout, name):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
                os.kill(pid, signal.SIGCONT)
                deadline = time.monotonic() + STOP_TIMEOUT_S
                while _is_ours(layout, pid):
                    if time.monotonic() > deadline:
                        os.kill(pid, signal.SIGKILL)
                    time.sleep(0.01)
        (layout.run / name).unlink(missing_ok=True)


def restart(layout: Layout, *, in_loop: bool) -> None:
    """Stop the service and start it. `in_loop`: inside RESTART_LOOP."""
    stop(layout)
    command = layout.launch_arguments("service")
    if in_loop:
        command = ["/bin/sh", "-c", RESTART_LOOP, "cursor-fleet", str(layout.run / "service.pid"), *command]
    environment = {"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8"}
    if layout.scope == "user":
        environment |= {name: os.environ[name] for name in LOGIN_VARIABLES if name in os.environ}
    log = layout.service_log
    rotate_log(log)
    # The process writes its own pid file, so that it has one even if we are killed just now.
    pid_file = layout.run / (LOOP_PID if in_loop else "service.pid")
    with log.open("ab") as output:
        process = subprocess.Popen(
            ["/bin/sh", "-c", 'echo $$ >"$0"; exec "$@"', str(pid_file), *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=environment,
            umask=0o022,
            start_new_session=True,
        )
    while process.poll() is None and not is_running(layout, in_loop=in_loop):
        time.sleep(0.002)


class SandboxService(ServiceManager):
    """For a rootless machine under a folder, as in the demo and the tests. It touches nothing outside that folder."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def state(self) -> ServiceState:
        return "running" if is_running(self._layout, in_loop=False) else "stopped"

    def define(self) -> None:
        """A sandbox has no boot."""

    def restart(self) -> None:
        restart(self._layout, in_loop=False)

    def remove(self) -> None:
        stop(self._layout)


def main(code: Path, arguments: list[str]) -> None:
    """`launch.py start`: what a boot script or a container's entry point runs."""
    from fleet.machine.installer.lock import installer_lock

    layout = load_layout(code)
    manager = service_manager_of(layout)
    with installer_lock(layout):
        # A user's service from an earlier login has lost its way to the keyring.
        if layout.scope == "user" or manager.state() != "running":
            manager.restart()
