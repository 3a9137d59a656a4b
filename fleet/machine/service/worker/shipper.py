"""Sending records and check-ins to the logger, from one thread that holds a connection only while there is work."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from fleet.errors import FleetError
from fleet.formats.address import Credential, LoggerAddress
from fleet.formats.checkin import CHECK_IN_S, Health, LoggerState, lacks_hook_test
from fleet.formats.identity import Signer
from fleet.machine.service.backoff import backoff_s
from fleet.machine.service.worker.recorder import Recorder, SpoolFault
from fleet.machine.spool.database import BATCH_BYTES
from fleet.machine.uplink.interface import CredentialRefused, Uplink, open_uplink
from fleet.machine.uplink.reports import check_in, register

# How long a record waits for others to share its batch, and a connection for more work.
GATHER_S = 0.5
LINGER_S = 5
# How often an idle shipper looks at the clocks, and how far they must have parted to mean a sleep or a new time.
CLOCK_CHECK_S = 10
CLOCK_JUMP_S = 5
# How long a stop waits for the last records and a check-in.
STOP_WAIT_S = 2
LONGEST_BACKOFF_S = 300
# A batch is sized to take this long, or one check-in interval if that is less. It grows by at most BATCH_STEP times,
# and shrinks by as much after a failure. Only failures take it below SMALL_BATCH_BYTES, down to one record.
BATCH_S = 10
BATCH_STEP = 8
FIRST_BATCH_BYTES = 64 << 10
SMALL_BATCH_BYTES = 16 << 10
# A check-in is sent when the backlog gets this old, and again when it has cleared.
OLD_BACKLOG_S = 60

log = logging.getLogger(__name__)


class Route(NamedTuple):
    """Where records go, and as whom."""

    address: LoggerAddress
    credential: Credential
    signer: Signer
    # Where the uplink keeps its files.
    folder: Path | None = None


class Shipper:
    def __init__(self, recorder: Recorder, health: Callable[[], Health]) -> None:
        self.state: LoggerState = "unknown"
        self.error = ""
        self.clock_skew_s = 0
        self.interval_s = CHECK_IN_S
        self._recorder, self._health = recorder, health
        self._changed = threading.Condition()
        self._route: Route | None = None
        # When the next attempt is due, on the monotonic clock, and how many have begun and ended.
        self._due = float("inf")
        self._begun = self._ended = self._failures = 0
        self._wants_check_in = False
        self._next_check_in = 0.0
        # The rest belongs to the shipping thread.
        self._connection = ExitStack()
        self._open: tuple[Route, Uplink] | None = None
        self._is_registered = False
        self._last_used = 0.0
        self._batch_bytes = FIRST_BATCH_BYTES
        self._reported: Health | None = None
        self._clock_gap_s = time.time() - time.monotonic()

    def start(self) -> None:
        threading.Thread(target=self._run, name="shipper", daemon=True).start()

    def set_route(self, route: Route | None) -> None:
        with self._changed:
            if route != self._route:
                self._route, self._failures = route, 0
                self.state, self.error = "unknown", ""
                self._wants_check_in = True
                self._attempt_in(0)

    def ship_soon(self) -> None:
        """Schedule an attempt, for a new record or a change of health. It does not cut a back-off short."""
        with self._changed:
            if not self._failures:
                self._attempt_in(GATHER_S)

    def ship_now(self, *, wait_s: float = 0) -> None:
        """Ship and check in at once, and wait for the end of that attempt."""
        with self._changed:
            # An attempt that is under way checks in after its batch. The next one does in any case.
            self._wants_check_in, self._next_check_in = True, 0
            self._attempt_in(0)
            attempt = self._begun + 1
            self._changed.wait_for(lambda: self._ended >= attempt or not self._route, wait_s)

    def check_in_before_stop(self) -> None:
        """Report the stop, and the last record number, with which an audit notices records missing at the end."""
        if self.state in ("reachable", "unknown"):
            self.ship_now(wait_s=STOP_WAIT_S)

    def _attempt_in(self, seconds: float) -> None:
        if (due := time.monotonic() + seconds) < self._due:
            self._due = due
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            self._check_in_after_sleep()
            if self._open and time.monotonic() >= self._last_used + LINGER_S:
                self._disconnect()
            if not self._wait_until_due(LINGER_S if self._open else CLOCK_CHECK_S):
                # A supervisor that hangs sends no message, so only the time shows that its hook test has lapsed.
                if self._reported and not lacks_hook_test(self._reported) and lacks_hook_test(self._health()):
                    self.ship_soon()
                continue
            with self._changed:
                route, self._due = self._route, float("inf")
                self._begun += 1
                if self._wants_check_in:
                    self._wants_check_in, self._next_check_in = False, 0
            state, error = self._attempt(route) if route else ("unknown", "")
            with self._changed:
                self._ended += 1
                if route and route == self._route:
                    self._plan_next(state, error)
                self._changed.notify_all()

    def _check_in_after_sleep(self) -> None:
        """On some systems the monotonic clock stops during a sleep, while the logger counts the missed check-ins."""
        before, self._clock_gap_s = self._clock_gap_s, time.time() - time.monotonic()
        if abs(self._clock_gap_s - before) > CLOCK_JUMP_S:
            with self._changed:
                self._failures = 0  # The network may need a moment, so the back-off starts again from a second.
                self.ship_now()

    def _wait_until_due(self, longest_s: float) -> bool:
        give_up = time.monotonic() + longest_s
        with self._changed:
            while (wait_s := min(self._due, give_up) - time.monotonic()) > 0:
                self._changed.wait(wait_s)
            return self._due <= time.monotonic()

    def _plan_next(self, state: LoggerState, error: str) -> None:
        if error != self.error:
            log.warning("%s", error or "Records reach the logger again.")
        self.state, self.error = state, error
        # A fault of the spool must not delay the check-in that says that it is over.
        self._failures = 0 if state == "reachable" else self._failures + 1
        if self._failures and not self._wants_check_in:
            self._due = time.monotonic() + backoff_s(self._failures, min(self.interval_s, LONGEST_BACKOFF_S))
        else:
            self._attempt_in(self._next_check_in - time.monotonic())

    def _attempt(self, route: Route) -> tuple[LoggerState, str]:
        try:
            self._ship(route)
        except SpoolFault as fault:
            return "reachable", str(fault)
        except Exception as error:
            self._disconnect()
            self._next_check_in = 0  # Check in as soon as the outage is over.
            state: LoggerState = "refused" if isinstance(error, CredentialRefused) else "unreachable"
            return state, str(error) if isinstance(error, FleetError) else f"Shipping failed: {error!r}"
        return "reachable", ""

    def _ship(self, route: Route) -> None:
        """A check-in that is due goes before each batch, so that no backlog can keep the machine unheard."""
        was_due = time.monotonic() >= self._next_check_in
        self._check_in(route)
        # Records that come meanwhile ask for an attempt of their own.
        waiting = self._recorder.backlog()[1]
        while route == self._route and (sent := self._ship_batch(route)):
            waiting -= sent
            if waiting <= 0:
                # The first check-in said that these waited. A flush, a stop and an audit need their delivery told.
                self._check_in(route, force=was_due)
                return
            self._check_in(route)

    def _ship_batch(self, route: Route) -> int:
        """Send the oldest records. Returns how many."""
        batch = self._recorder.batch(self._batch_bytes)
        if not batch.rows:
            return 0
        records = [row.body for row in batch.rows]
        size, uplink = sum(map(len, records)), self._connect(route)
        started = time.monotonic()
        try:
            refused = uplink.send(records)
        except Exception:
            self._batch_bytes = size // BATCH_STEP
            raise
        self._last_used = time.monotonic()
        target_s = min(BATCH_S, self.interval_s)
        self._batch_bytes = next_batch_bytes(self._batch_bytes, size, self._last_used - started, target_s)
        if refused:
            log.warning("The logger refused %d records: %s", len(refused), next(iter(refused.values())))
        self._recorder.settle(batch, refused)
        return len(records)

    def _check_in(self, route: Route, *, force: bool = False) -> None:
        """Check in if it is time, or if health has changed."""
        health = self._health()
        is_due = time.monotonic() >= self._next_check_in
        if not (force or is_due or _is_news(health, self._reported)):
            return
        if is_due:
            self._is_registered = False  # A busy machine keeps one connection for hours.
        self._recorder.sync()
        self.clock_skew_s = check_in(self._connect(route), route.signer, health)
        self._reported = health
        self._next_check_in = time.monotonic() + self.interval_s * random.uniform(0.8, 1.2)

    def _connect(self, route: Route) -> Uplink:
        if self._open is None or self._open[0] != route:
            self._disconnect()
            uplink = open_uplink(route.address, route.credential, route.folder)
            self._open = (route, self._connection.enter_context(uplink))
        if not self._is_registered:
            # The database may have been set up again, or restored, and our account cannot look.
            register(self._open[1], route.signer, self._health())
            self._is_registered = True
        self._last_used = time.monotonic()
        return self._open[1]

    def _disconnect(self) -> None:
        self._open, self._is_registered = None, False
        # The next connection may be on another network.
        self._batch_bytes = min(self._batch_bytes, FIRST_BATCH_BYTES)
        with suppress(FleetError, OSError):
            self._connection.close()


def next_batch_bytes(limit: int, size: int, took_s: float, target_s: float) -> int:
    """The limit for the next batch, after one of `size` bytes under `limit`."""
    fitting = int(size * target_s / max(took_s, target_s / BATCH_STEP))
    if took_s > target_s:
        return max(fitting, SMALL_BATCH_BYTES)
    # A small batch's time is mostly round trips, so it is no reason to lower the limit.
    return min(max(fitting, limit), BATCH_BYTES)


def _is_news(health: Health, reported: Health | None) -> bool:
    return reported is None or _summary_of(health) != _summary_of(reported)


def _summary_of(health: Health) -> object:
    """What is worth a check-in when it changes: all but the figures that move with every record."""
    moving = ("last_seq", "shipped_seq", "backlog", "backlog_age_s", "clock_skew_s", "hook_test_age_s")
    steady = [value for name, value in asdict(health).items() if name not in moving]
    return steady, health.backlog_age_s > OLD_BACKLOG_S, lacks_hook_test(health)
