"""The service on Linux and macOS: a small process that keeps the worker alive, as another user if it can."""

import fcntl
import json
import os
import pwd
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.service.backoff import backoff_s
from fleet.machine.service.keeper import Keeper, open_mark
from fleet.machine.service.unix import listen
from fleet.machine.users import SERVICE_ACCOUNTS
from fleet.machine.wire import SOCKET_NAME, answer_line

# A worker that is silent for this long is hung, and is replaced.
HUNG_S = 30
STOP_S = 5
LOCK_S = 30
CHORE_S = {"secrets": 30, "drift": 1000}
LONGEST_RESTART_WAIT_S = 30
# A worker that lasted this long did not fail at its start.
STEADY_S = 10
# Without these, glibc keeps what one large payload took, for each thread.
MALLOC_SETTINGS = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "131072"}


class Supervisor:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        # By their real folders: `current` may be moved or broken while we run.
        python, launch = (_in_real_folder(path) for path in (sys.executable, sys.argv[0]))
        self._command = [python, "-I", launch, "service"]
        self._keeper = Keeper(layout, self._chore)

    def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, _exit)
        # A core dump would put the secrets, and payloads that are not yet redacted, on the disk.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._keeper.read_secrets()
        failures = 0
        while True:
            started = time.monotonic()
            try:
                self._run_worker()
            except (OSError, ValueError) as error:
                _log(f"The worker is started again: {error}")
            failures = failures + 1 if time.monotonic() - started < STEADY_S else 0
            if failures > 1:
                # Its folders or its account may be what is wrong.
                self._keeper.mend_files()
                time.sleep(backoff_s(failures - 1, LONGEST_RESTART_WAIT_S))

    def _run_worker(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs, self._worker(theirs), ours.makefile("rb") as answers:
            theirs.close()
            ours.settimeout(HUNG_S)
            address = self._layout.run / SOCKET_NAME

            def tell(message: dict[str, Any]) -> dict[str, Any]:
                ours.sendall(answer_line(message))
                return dict(json.loads(answers.readline() or _gone()))

            def stops_within(seconds: float) -> bool:
                if select.select([ours], [], [], seconds)[0]:
                    _gone()
                os.lstat(address)  # If it was deleted, the next worker gets a new one.
                return False

            self._keeper.run(tell, stops_within)

    @contextmanager
    def _worker(self, channel: socket.socket) -> Iterator[None]:
        # Only the worker keeps these open. So a dead one refuses hooks at once, and holds no lock.
        with open_mark(self._layout) as mark:
            _lock(mark.fileno())
            with listen(self._layout).socket as listening:
                descriptors = (listening.fileno(), mark.fileno())
                worker = subprocess.Popen(
                    [*self._command, "worker", *map(str, descriptors), str(os.geteuid())],
                    stdin=channel.fileno(),
                    pass_fds=descriptors,
                    env={**os.environ, **MALLOC_SETTINGS},
                    cwd="/",
                    umask=0o077,
                    **_account_of_worker(self._layout),
                )
        pid_file = self._layout.run / "worker.pid"
        try:
            with suppress(OSError):
                pid_file.write_text(f"{worker.pid}\n")
            yield
        finally:
            worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(STOP_S)
            worker.kill()
            worker.wait()
            with suppress(OSError):
                pid_file.unlink()

    def _chore(self, name: str) -> dict[str, Any] | None:
        try:
            done = subprocess.run(
                [*self._command, name],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=CHORE_S[name],
                check=True,
            )
            return dict(json.loads(done.stdout))
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            _log(f"The job '{name}' failed: {error}")
            return None


def _account_of_worker(layout: Layout) -> dict[str, Any]:
    if os.geteuid() != 0 or layout.scope != "enterprise" or layout.platform not in SERVICE_ACCOUNTS:
        return {}
    try:
        account = pwd.getpwnam(SERVICE_ACCOUNTS[layout.platform])
    except KeyError as error:  # Never as root instead.
        raise OSError(f"the account {SERVICE_ACCOUNTS[layout.platform]} is missing") from error
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def _lock(mark: int) -> None:
    """Two workers would give out the same numbers. One whose supervisor was killed needs a moment to end."""
    deadline = time.monotonic() + LOCK_S
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    raise FleetError("Another fleet service is running for this install.", "Stop it first.")


def _in_real_folder(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _gone() -> bytes:
    raise ConnectionResetError("it ended")


def _exit(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(0)


def _log(text: str) -> None:
    with suppress(OSError):  # The disk may be full.
        os.write(2, f"{text}\n".encode(errors="replace"))
