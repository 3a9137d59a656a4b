"""The privileged part's round: hand over the secrets, empty the inbox, and mend drift."""

import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from fleet.formats.fault import FaultCode
from fleet.machine.layout import Layout
from fleet.machine.service.backoff import backoff_s
from fleet.machine.service.collector import Collector, Tell

INBOX_S = 1
# How often the worker must show that it is alive, and our files' status is compared with what it was.
WATCH_S = 10
# The full check runs when that status changes, and in any case this often. Windows' status does not show an ACL.
FULL_CHECK_S = 40 if sys.platform == "win32" else 900
REPAIR_RETRY_S = 300
LONGEST_KEYRING_WAIT_S = 60

# Runs a function of chores.py by name. None: it failed, and that was logged.
Chore = Callable[[str], dict[str, Any] | None]


class Keeper:
    def __init__(self, layout: Layout, chore: Chore) -> None:
        self._layout, self._chore = layout, chore
        self._collector = Collector(layout)
        self._secrets: dict[str, str] = {}
        self._problems: dict[str, list[Any]] = {}
        self._wanted: list[str] | None = None
        self._keyring_failures = 0
        self._next_secrets = float("inf")
        self._next_watch = time.monotonic() + WATCH_S
        self._next_full_check = 0.0
        self._checked_status: object = None
        self._tampers: list[str] = []
        self._unmended = ""

    def read_secrets(self) -> None:
        no_answer = [{"code": FaultCode.KEYRING, "cause": "The keyring does not answer."}]
        found = self._chore("secrets") or {"secrets": {}, "problems": no_answer}
        self._secrets |= found["secrets"]
        self._problems["secrets"] = found["problems"]

    def briefing(self) -> dict[str, Any]:
        """What the worker cannot find out for itself."""
        return {"secrets": self._secrets, "problems": [item for items in self._problems.values() for item in items]}

    def run(self, tell: Tell, stops_within: Callable[[float], bool]) -> None:
        self._plan_secrets(tell(self.briefing()))
        while True:
            has_more = self._collector.collect(tell)
            if time.monotonic() >= self._next_secrets:
                self.read_secrets()
                self._next_secrets = float("inf")
                self._plan_secrets(tell(self.briefing()))
            if time.monotonic() >= self._next_watch:
                self._plan_secrets(tell({}))
                if self.mend_files():
                    tell({**self.briefing(), "tampers": self._tampers})
                    self._tampers = []
                self._next_watch = time.monotonic() + WATCH_S
            if stops_within(0 if has_more else INBOX_S):
                return

    def mend_files(self) -> bool:
        """Whether there is something to tell the worker."""
        status = _status_of_files(self._layout)
        if status == self._checked_status and time.monotonic() < self._next_full_check:
            return bool(self._tampers)
        found = self._chore("drift")
        if found is None:
            found = {
                "tamper": "",
                "problems": [{"code": FaultCode.DRIFT, "cause": "The check of our files cannot run."}],
            }
        is_unmended = any(problem["code"] == FaultCode.DRIFT for problem in found["problems"])
        self._checked_status = status
        self._next_full_check = time.monotonic() + min(FULL_CHECK_S, REPAIR_RETRY_S if is_unmended else FULL_CHECK_S)
        # Drift that cannot be mended is recorded once, not at each attempt.
        if found["tamper"] not in ("", self._unmended):
            self._tampers.append(found["tamper"])
        self._unmended = found["tamper"] if is_unmended else ""
        has_news = found["problems"] != self._problems.get("drift", [])
        self._problems["drift"] = found["problems"]
        return has_news or bool(self._tampers)

    def _plan_secrets(self, answer: dict[str, Any]) -> None:
        """Read them again while the keyring fails, and when a new release wants another."""
        wanted, wanted_before = answer["wanted_secrets"], self._wanted
        self._wanted = wanted
        if self._secrets.keys() >= set(wanted) or self._next_secrets != float("inf"):
            return
        if self._problems["secrets"] or wanted != wanted_before:
            self._keyring_failures += 1
            self._next_secrets = time.monotonic() + backoff_s(self._keyring_failures + 1, LONGEST_KEYRING_WAIT_S)


def open_mark(layout: Layout) -> BinaryIO:
    """The file for the recorder's last number. It is out of the spool's folder, so that it outlives the spool."""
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
