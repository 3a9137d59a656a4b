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
from fleet.machine.platforms.interface import platform_of
from fleet.machine.platforms.posix import SYSTEM_PATH, launch_arguments

STOP_TIMEOUT_S = 20
# What a user's service needs of the session: its home, and the way to its keyring.
SESSION_VARIABLES = ("HOME", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
# Starts the service again whenever it ends. $1 is the service's pid file, and the rest its command.
KEEPER = """
pid_file=$1; shift
trap 'kill $! 2>/dev/null; wait; exit' TERM
while :; do "$@" & echo $! >"$pid_file"; wait $!; sleep 2 & wait $!; done
"""


def log_file(layout: Layout) -> Path:
    return layout.private / "service.log"


def command_line(pid: int) -> bytes:
    """Empty once the process has ended, even if nothing has reaped it."""
    if sys.platform == "linux":
        return content_of(Path(f"/proc/{pid}/cmdline")) or b""
    return subprocess.run(["/bin/ps", "-ww", "-o", "command=", "-p", str(pid)], capture_output=True).stdout


def _is_ours(layout: Layout, pid: int) -> bool:
    """A pid file outlives a restart of the machine, and its number is given out again."""
    ending = os.fsencode(" ".join(launch_arguments(layout, "service")[2:]))
    return ending in command_line(pid).replace(b"\0", b" ")


def _live_pid(layout: Layout, name: str) -> int | None:
    text = (content_of(layout.run / f"{name}.pid") or b"").strip()
    return int(text) if text.isdigit() and _is_ours(layout, int(text)) else None


def is_running(layout: Layout, *, kept: bool) -> bool:
    return _live_pid(layout, "keeper" if kept else "service") is not None


def stop(layout: Layout) -> None:
    for name in ("keeper", "service", "worker"):
        if pid := _live_pid(layout, name):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
                os.kill(pid, signal.SIGCONT)
                deadline = time.monotonic() + STOP_TIMEOUT_S
                while _is_ours(layout, pid):
                    if time.monotonic() > deadline:
                        os.kill(pid, signal.SIGKILL)
                    time.sleep(0.01)
        (layout.run / f"{name}.pid").unlink(missing_ok=True)


def restart(layout: Layout, *, kept: bool) -> None:
    """`kept`: under a keeper, which starts it again when it ends."""
    stop(layout)
    command = launch_arguments(layout, "service")
    if kept:
        command = ["/bin/sh", "-c", KEEPER, "cursor-fleet", str(layout.run / "service.pid"), *command]
    environment = {"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8"}
    if layout.scope == "user":
        environment |= {name: os.environ[name] for name in SESSION_VARIABLES if name in os.environ}
    log = log_file(layout)
    rotate_log(log)
    # The process writes its own pid file, so that it has one even if we are killed just now.
    pid_file = layout.run / ("keeper.pid" if kept else "service.pid")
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
    while process.poll() is None and not is_running(layout, kept=kept):
        time.sleep(0.002)


def main(code: Path, arguments: list[str]) -> None:
    """`launch.py start`: what a boot script or a container's entry point runs."""
    from fleet.machine.installer.lock import installer_lock

    layout = load_layout(code)
    with installer_lock(layout):
        # A user's service from an earlier login has lost its way to the keyring.
        if layout.scope == "user" or platform_of(layout).service_state(layout) != "running":
            platform_of(layout).restart_service(layout)
