"""Numbering, signing and committing records, also when the spool is full, damaged or deleted."""

import os
import socket
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from fleet.errors import FleetError
from fleet.formats.draft import Draft
from fleet.formats.identity import Signer
from fleet.formats.record import seal
from fleet.machine.layout import Layout
from fleet.machine.spool.damage import carry_over, is_damage, set_aside
from fleet.machine.spool.database import BATCH_BYTES, Row, Spool, Totals
from fleet.machine.spool.pending import Pending, own_event, pack

# What is kept in memory while the disk takes nothing.
MAX_HELD_BYTES = 16 << 20
DROP_NOTICE_GAP_S = 3600
_SEQUENCE_FILE_SIZE = 96


class SpoolFault(FleetError):
    """The spool cannot be used just now."""


class Batch(NamedTuple):
    spool: Spool
    rows: list[Row]


class Recorder:
    """The worker's one way to the spool. Any thread may call it.

    `sequence_fd` is an open file outside the spool's folder that has the last number given out, so that none is given
    twice after the spool is damaged or deleted.
    """

    def __init__(self, layout: Layout, sequence_fd: int, on_stored: Callable[[Pending], None]) -> None:
        self.signer: Signer | None = None
        self.release = ""
        # With no logger the spool is the trail, and at its cap the oldest records make way.
        self.is_local_trail = False
        self.totals = Totals()
        self._layout, self._sequence_fd, self._on_stored = layout, sequence_fd, on_stored
        self._lock = threading.RLock()
        self._spool: Spool | None = None
        self._held: deque[Pending] = deque()
        self._held_bytes = 0
        self._fault = ""
        self._next_drop_notice = 0.0

    def sign_with(self, signer: Signer) -> None:
        with self._lock:
            if self.signer is None or self.signer.epoch != signer.epoch:
                self.close()
            self.signer = signer

    def record(self, record: Pending) -> None:
        """Commit the record. Raises SpoolFault unless it is committed, was seen before, or is counted as dropped."""
        with self._lock:
            self._store_held()
            self._store(record)

    def record_or_hold(self, record: Pending) -> bool:
        """Commit the record, or else hold it in memory. Returns whether it was committed."""
        try:
            self.record(record)
        except SpoolFault:
            self._hold(record)
            return False
        return True

    def count_lost(self, record_id: str, count: int = 1) -> None:
        with self._lock:
            self._store_held()
            with self._opened() as spool:
                spool.count_lost(record_id, count)

    def was_shipped_from_memory(self, record_id: str) -> bool:
        with self._lock:
            return bool(self._spool and self._spool.was_shipped_from_memory(record_id))

    def batch(self, max_bytes: int = BATCH_BYTES) -> Batch:
        """The next records to ship: those in the spool, and then those that the disk did not take."""
        with self._opened() as spool:
            if not (rows := spool.batch(max_bytes)) and self._held and self.signer:
                self._number_held(spool, max_bytes)
                rows = spool.batch(max_bytes)
        if rows:  # A number that has left the machine must survive a loss of power.
            self.sync()
        return Batch(spool, rows)

    def settle(self, batch: Batch, refused: dict[int, str]) -> None:
        with self._opened() as spool:
            if spool is batch.spool:  # Otherwise the batch is sent again, which does no harm.
                spool.settle(batch.rows, refused)
        with suppress(SpoolFault), self._opened() as spool:
            spool.save()

    def sync(self) -> None:
        with suppress(OSError):  # A disk that fails here fails the next commit too, and that is reported.
            os.fsync(self._sequence_fd)
            if spool := self._spool:
                spool.sync()

    def catch_up(self) -> None:
        """Store, sign, sync and tidy what no hook should wait for. Raises SpoolFault if it must be tried again."""
        with self._opened() as spool:
            if spool.restore_if_deleted():
                self.close()
        with self._lock:
            self._store_held()
        while self._sign_some():
            time.sleep(0.001)  # Lets a waiting hook take the lock.
        self.sync()
        with self._opened() as spool:
            if self.signer and spool.totals.unreported_drops and time.monotonic() >= self._next_drop_notice:
                spool.record_drops(self._drop_notice, self._seal)
                self._next_drop_notice = time.monotonic() + DROP_NOTICE_GAP_S
            spool.tidy()
            if self._fault and not self._held:
                spool.check_writable()
                self._fault = ""
                if spool.is_exclusive:
                    self.close()

    def backlog(self) -> tuple[Totals, int, int]:
        """The totals, how many records wait, and for how many seconds the oldest has."""
        oldest_ms = None
        with self._lock:
            with suppress(SpoolFault), self._opened() as spool:
                oldest_ms = spool.oldest_time_ms()
            age_s = max(0, int(time.time()) - oldest_ms // 1000) if oldest_ms is not None else 0
            return self.totals, self.totals.sealed + self.totals.keyless + len(self._held), age_s

    def problem(self) -> str:
        """Why the spool last failed, until `catch_up` finds that it works again."""
        return self._fault

    def close(self) -> None:
        with self._lock:
            if self._spool:
                self._spool.close()
            self._spool = None

    def _hold(self, record: Pending) -> None:
        with self._lock:
            if self._held_bytes < MAX_HELD_BYTES:
                self._held.append(record)
                self._held_bytes += len(pack(record))

    def _store_held(self) -> None:
        while self._held:
            self._store(self._held[0])
            self._held_bytes -= len(pack(self._held.popleft()))

    def _number_held(self, spool: Spool, max_bytes: int) -> None:
        while self._held and max_bytes >= 0:
            size = spool.add_unsaved(record := self._held[0], self._seal)
            self._held_bytes -= len(pack(self._held.popleft()))
            max_bytes -= size
            if size:
                self._on_stored(record)

    def _store(self, record: Pending) -> None:
        with self._opened() as spool:
            stored = spool.add(record, self._seal if self.signer else None, may_evict=self.is_local_trail)
        if stored:
            self._on_stored(record)

    def _sign_some(self) -> bool:
        with self._opened() as spool:
            return bool(self.signer and spool.totals.keyless and spool.sign_waiting(self._seal))

    def _seal(self, record: Pending, seq: int) -> bytes:
        assert self.signer
        envelope = {"host": socket.gethostname(), "user": record.user, "release": record.release or self.release}
        scope = self._layout.scope
        return seal(
            self.signer, record.draft, record_id=record.id, seq=seq, time_ms=record.time_ms, scope=scope, **envelope
        )

    def _drop_notice(self, count: int) -> Pending:
        text = f"{count} events were dropped, because the spool or the inbox was at its cap, or the disk was full."
        return own_event(Draft(event="dropped", text=text, sizes={"events": count}))

    @contextmanager
    def _opened(self) -> Iterator[Spool]:
        with self._lock:
            try:
                spool = self._spool or self._open()
                yield spool
                if spool.totals.last_seq != self.totals.last_seq and self.signer:
                    self._write_last_seq(spool.totals)
                self.totals = spool.totals
            except (sqlite3.Error, OSError, FleetError) as error:
                self._note_fault(error)
                if is_damage(error):
                    with suppress(sqlite3.Error, OSError):
                        self._replace_damaged(str(error))
                raise SpoolFault(self._fault, "Check this machine's disk.") from error

    def _note_fault(self, error: Exception) -> None:
        self._fault = f"The spool in {self._layout.spool} cannot be used: {error}"

    def _open(self) -> Spool:
        try:
            spool = Spool(self._layout.spool)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                raise
            self._note_fault(error)  # The disk is full. What the spool holds must still be shipped.
            spool = Spool(self._layout.spool, exclusive=True)
        try:
            if self.signer:
                spool.continue_from(self.signer.epoch, self._read_last_seq(self.signer.epoch))
        except BaseException:
            spool.close()
            raise
        self._spool = spool
        return spool

    def _replace_damaged(self, cause: str) -> None:
        self.close()
        aside = set_aside(self._layout.spool)
        text = f"The spool was damaged ({cause}) and is kept in {aside}."
        with closing(Spool(self._layout.spool)) as fresh:
            saved = carry_over(aside, fresh)
        self._hold(own_event(Draft(event="dropped", text=f"{text} {saved} records were saved from it.")))

    def _read_last_seq(self, epoch: str) -> int:
        os.lseek(self._sequence_fd, 0, os.SEEK_SET)
        match os.read(self._sequence_fd, _SEQUENCE_FILE_SIZE).split():
            case [saved_epoch, last_seq] if saved_epoch == epoch.encode() and last_seq.isdigit():
                return int(last_seq)
        return 0

    def _write_last_seq(self, totals: Totals) -> None:
        """Overwrite the sequence file. Its size never changes, so this works on a full disk."""
        os.lseek(self._sequence_fd, 0, os.SEEK_SET)
        os.write(self._sequence_fd, f"{totals.epoch} {totals.last_seq}".encode().ljust(_SEQUENCE_FILE_SIZE))
