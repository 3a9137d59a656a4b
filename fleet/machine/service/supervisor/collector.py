"""Emptying the inbox. Any user can put anything there, so the supervisor only passes the bytes to the worker."""

import os
import time
from binascii import b2a_base64
from contextlib import suppress

from fleet.machine.layout import Layout
from fleet.machine.service.messages import AskWorker, InboxFile
from fleet.machine.service.transport.interface import transport

# Above the largest record that capture makes.
MAX_FILE_BYTES = 2 << 20
# The limits of one round, after which the supervisor does its other work.
ROUND_FILES = 200
ROUND_BYTES = 2 << 20
# A hook takes milliseconds from starting a file to renaming it. One that takes this long was killed.
UNFINISHED_S = 600
JUNK_NOTICE_GAP_S = 3600


class Collector:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._unfinished: dict[str, float] = {}
        # After a rollback, files of a later format wait for that version to return.
        self._newer: set[str] = set()
        self._junk = 0
        self._next_junk_notice = 0.0

    def collect(self, ask_worker: AskWorker) -> bool:
        """Pass one round of files to the worker, and delete those that it took. Returns whether there may be more."""
        files, removed = self._read_round()
        outcomes = ask_worker({"files": list(files.values())})["outcomes"] if files else []
        for name, outcome in zip(files, outcomes, strict=True):
            if outcome == "newer":
                self._newer.add(name)
            elif outcome != "later":
                removed += self._remove(name, is_junk=outcome == "junk")
        if self._junk and time.monotonic() >= self._next_junk_notice:
            ask_worker({"tampers": [f"Removed {self._junk} files that were not records from {self._layout.inbox}."]})
            self._junk, self._next_junk_notice = 0, time.monotonic() + JUNK_NOTICE_GAP_S
        return removed > 0

    def _read_round(self) -> tuple[dict[str, InboxFile], int]:
        files: dict[str, InboxFile] = {}
        size = removed = 0
        with suppress(OSError), os.scandir(self._layout.inbox) as entries:  # A missing inbox is drift.
            for entry in entries:
                if len(files) + removed >= ROUND_FILES or size >= ROUND_BYTES:
                    break
                if entry.name in self._newer or entry.is_dir(follow_symlinks=False) or self._is_unfinished(entry.name):
                    continue
                try:
                    found = transport().read_inbox_file(entry.path, MAX_FILE_BYTES)
                except OSError:  # Gone, or on Windows still open.
                    continue
                if found is None:
                    removed += self._remove(entry.name, is_junk=True)
                    continue
                content, owner = found
                size += len(content)
                files[entry.name] = {
                    "name": entry.name.partition(".")[0],
                    "content": b2a_base64(content, newline=False).decode(),
                    "user": owner.user,
                    "is_owner": owner.is_owner,
                }
        return files, removed

    def _is_unfinished(self, name: str) -> bool:
        if not name.endswith(".tmp"):
            return False
        if len(self._unfinished) > 10 * ROUND_FILES:  # Most were renamed long ago.
            self._unfinished.clear()
        return time.monotonic() - self._unfinished.setdefault(name, time.monotonic()) < UNFINISHED_S

    def _remove(self, name: str, *, is_junk: bool) -> bool:
        try:
            os.unlink(self._layout.inbox / name)
        except OSError:
            return False
        self._junk += is_junk and not name.endswith(".tmp")
        return True
