"""The supervisor's main loop on every system: pass the secrets to the worker, empty the inbox, and repair drift."""

import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from fleet.formats.fault import FaultCode
from fleet.machine.layout import Layout
from fleet.machine.service.backoff import backoff_s
from fleet.machine.service.messages import AskWorker, DriftResult, FromWorker, ProblemFields, SecretsResult, ToWorker
from fleet.machine.service.supervisor.collector import Collector

INBOX_S = 1
# How often we check that the worker answers, and compare our files' status with what it was.
WATCH_S = 10
# The full check runs when that status changes, and in any case this often. Windows' status does not show an ACL.
FULL_CHECK_S = 40 if sys.platform == "win32" else 900
REPAIR_RETRY_S = 300
LONGEST_KEYRING_WAIT_S = 60


class Monitor:
    def __init__(
        self,
        layout: Layout,
        read_secrets: Callable[[], SecretsResult | None],
        repair_drift: Callable[[], DriftResult | None],
    ) -> None:
        """The two functions run those of tasks.py. Each returns None if its task failed, and has logged that."""
        self._layout, self._read_secrets, self._repair_drift = layout, read_secrets, repair_drift
        self._collector = Collector(layout)
        self._secrets: dict[str, str] = {}
        self._problems: dict[str, list[ProblemFields]] = {}
        self._wanted: list[str] | None = None
        self._keyring_failures = 0
        self._next_secrets = float("inf")
        self._next_watch = time.monotonic() + WATCH_S
        self._next_full_check = 0.0
        self._checked_status: object = None
        self._tampers: list[str] = []
        self._unrepaired = ""

    def read_secrets(self) -> None:
        no_answer = [ProblemFields(code=FaultCode.KEYRING, cause="The keyring does not answer.")]
        found = self._read_secrets() or SecretsResult(secrets={}, problems=no_answer)
        self._secrets |= found["secrets"]
        self._problems["secrets"] = found["problems"]

    def _secrets_and_problems(self) -> ToWorker:
        return {"secrets": self._secrets, "problems": [item for items in self._problems.values() for item in items]}

    def run(self, ask_worker: AskWorker, stops_within: Callable[[float], bool]) -> None:
        """Loop until `stops_within`, which sleeps for that many seconds at most, returns True."""
        self._schedule_secrets(ask_worker(self._secrets_and_problems()))
        while True:
            has_more = self._collector.collect(ask_worker)
            if time.monotonic() >= self._next_secrets:
                self.read_secrets()
                self._next_secrets = float("inf")
                self._schedule_secrets(ask_worker(self._secrets_and_problems()))
            if time.monotonic() >= self._next_watch:
                self._schedule_secrets(ask_worker({}))
                if self.check_files():
                    ask_worker({**self._secrets_and_problems(), "tampers": self._tampers})
                    self._tampers = []
                self._next_watch = time.monotonic() + WATCH_S
            if stops_within(0 if has_more else INBOX_S):
                return

    def check_files(self) -> bool:
        """Run the drift task if it is due. Returns whether there is something to send to the worker."""
        status = _status_of_files(self._layout)
        if status == self._checked_status and time.monotonic() < self._next_full_check:
            return bool(self._tampers)
        found = self._repair_drift()
        if found is None:
            found = {
                "tamper": "",
                "problems": [{"code": FaultCode.DRIFT, "cause": "The check of our files cannot run."}],
            }
        is_unrepaired = any(problem["code"] == FaultCode.DRIFT for problem in found["problems"])
        self._checked_status = status
        self._next_full_check = time.monotonic() + min(FULL_CHECK_S, REPAIR_RETRY_S if is_unrepaired else FULL_CHECK_S)
        # Drift that cannot be repaired is recorded once, not at each attempt.
        if found["tamper"] not in ("", self._unrepaired):
            self._tampers.append(found["tamper"])
        self._unrepaired = found["tamper"] if is_unrepaired else ""
        have_problems_changed = found["problems"] != self._problems.get("drift", [])
        self._problems["drift"] = found["problems"]
        return have_problems_changed or bool(self._tampers)

    def _schedule_secrets(self, answer: FromWorker) -> None:
        """Schedule another read of the secrets while the keyring fails, and when a new release wants one more."""
        wanted, wanted_before = answer["wanted_secrets"], self._wanted
        self._wanted = wanted
        if self._secrets.keys() >= set(wanted) or self._next_secrets != float("inf"):
            return
        if self._problems["secrets"] or wanted != wanted_before:
            self._keyring_failures += 1
            self._next_secrets = time.monotonic() + backoff_s(self._keyring_failures + 1, LONGEST_KEYRING_WAIT_S)


def open_sequence_file(layout: Layout) -> BinaryIO:
    """The file for the last record number. It is outside the spool's folder, so that it outlives the spool."""
    return open(
        layout.private / "sequence", "r+b", 0, opener=lambda path, flags: os.open(path, flags | os.O_CREAT, 0o600)
    )


def _status_of_files(layout: Layout) -> object:
    paths = [layout.hooks_file, layout.hooks_file.parent, layout.code, layout.current / "hook.py", layout.state]
    for folder in (layout.code, layout.state):
        with suppress(OSError):
            paths += sorted(folder.iterdir())
    paths += sorted((layout.code / "scripts").rglob("*"))
    return [(path, _status(path)) for path in paths]


def _status(path: os.PathLike[str]) -> object:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    # A folder's times move with every file that comes and goes.
    times = () if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return status.st_ino, status.st_mode, status.st_uid, status.st_gid, *times
