"""10,000 machines check in, lose the logger for half an hour, and all get it back at once.

Each machine is the service's own Shipper: it plans its check-ins and back-off, and every attempt that can succeed
connects, logs in and writes to a real mongod. One computer cannot run 10,000 of them in real time, so they run one
after another on a simulated clock. Connections and queueing are worked out on that clock, from the measured
connections for each client and the logger's measured CPU time for each attempt. The spool is a list, and an attempt
during the outage is not made: it waits out the driver's time-out, or goes through if the logger returns meanwhile.
"""

import heapq
import inspect
import os
import random
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil

from fleet.machine.service.worker import shipper
from fleet.store.accounts import create_machine_account
from fleet.store.client.collections import EVENTS
from fleet.store.client.connection import connect
from tests.support.scratch import scratch_logger
from tests.support.trail import TrailMachine

MACHINES = 10_000
BACKLOG = 20
OUTAGE_S = 1800
DRIVER_PATIENCE_S = inspect.signature(connect).parameters["timeout_s"].default


class ListSpool:
    def __init__(self):
        self.rows = []
        self.totals = SimpleNamespace(sealed=0)

    def backlog(self):
        return self.totals, len(self.rows), 0

    def batch(self, max_bytes):
        return SimpleNamespace(rows=self.rows)

    def settle(self, batch, refused):
        assert not refused, refused
        self.rows = []

    def sync(self):
        pass


class Phase:
    """What the logger saw, on the simulated clock."""

    def __init__(self):
        self.starts, self.ends, self.cpu_s = [], [], 0.0

    def peak_attempts(self):
        return max(Counter(map(int, self.starts)).values())

    def peak_clients(self):
        changes = sorted([(at, 1) for at in self.starts] + [(at + shipper.LINGER_S, -1) for at in self.ends])
        return max(accumulate(change for _, change in changes))

    def length_s(self):
        return max(self.ends) - min(self.starts)


class Herd:
    def __init__(self, logger, machines):
        self.now = 0.0
        self.mongod = psutil.Process(logger.server.process.pid)
        credential = create_machine_account(logger.db, "herd")
        self.members = []
        for machine in machines:
            spool = ListSpool()
            member = shipper.Shipper(spool, machine.health)
            member.set_route(shipper.Route(logger.address, credential, machine.signer))
            # They have been running for long: each at a point of its own between two check-ins.
            member._wants_check_in, member._due = False, random.uniform(0, shipper.CHECK_IN_S)
            self.members.append((member, machine, spool))

    def serve(self, due):
        """One real attempt by each member, at the times given."""
        phase, free_at, before = Phase(), 0.0, self._cpu_s()
        for count, (self.now, place) in enumerate(sorted(due), 1):
            member = self.members[place][0]
            state, error = member._attempt(member._route)
            assert not error, error
            member._disconnect()
            phase.cpu_s = self._cpu_s() - before
            free_at = max(free_at, self.now) + phase.cpu_s / count / os.cpu_count()
            phase.starts.append(self.now)
            phase.ends.append(free_at)
            self._plan(member, state, error)
        return phase

    def due(self):
        return [(member._due, place) for place, (member, _, _) in enumerate(self.members)]

    def outage(self, until):
        """When each member first gets through again, and how many attempts failed."""
        waiting, through, failed = sorted(self.due()), [], 0
        while waiting:
            start, place = heapq.heappop(waiting)
            if start + DRIVER_PATIENCE_S >= until:
                through.append((max(start, until), place))
                continue
            self.now, member, failed = start + DRIVER_PATIENCE_S, self.members[place][0], failed + 1
            self._plan(member, "unreachable", "The logger is down.")
            heapq.heappush(waiting, (member._due, place))
        return through, failed

    def _plan(self, member, state, error):
        with member._changed:
            member._due = float("inf")
            member._plan_next(state, error)

    def _cpu_s(self):
        return sum(self.mongod.cpu_times()[:2])


def connections_of_a_client(logger):
    def current():
        return logger.db.client.admin.command("serverStatus")["connections"]["current"]

    credential, before = create_machine_account(logger.db, "probe"), current()
    with connect(logger.address, credential) as db:
        db.command("ping")
        return current() - before


def simulate(count):
    random.seed(1)
    with tempfile.TemporaryDirectory() as folder, scratch_logger(Path(folder)) as logger:
        with ThreadPoolExecutor(8) as pool:
            machines = list(pool.map(lambda number: TrailMachine(logger.db, f"dev-{number}"), range(count)))
        each = connections_of_a_client(logger)
        clock = SimpleNamespace(monotonic=lambda: 0.0)
        with patch.object(shipper, "time", clock), patch.object(shipper.log, "disabled", True):
            herd = Herd(logger, machines)
            clock.monotonic = lambda: herd.now
            steady = herd.serve(herd.due())
            for _, machine, spool in herd.members:
                spool.rows = [SimpleNamespace(body=machine.seal(command="git status")) for _ in range(BACKLOG)]
            through, failed = herd.outage(until=herd.now + OUTAGE_S)
            back = herd.serve(through)
        return steady, back, failed, each, logger.db[EVENTS].count_documents({})


def main() -> None:
    count = int(sys.argv[1]) if __name__ == "__main__" and sys.argv[1:] else MACHINES
    steady, back, failed, each, delivered = simulate(count)
    held = count * each
    rows = [
        ("Checking in: peak connections", steady.peak_clients() * each, held, "all stay connected", "0.1 at most"),
        ("Coming back: peak connections", back.peak_clients() * each, held, "all stay connected", "0.1 at most"),
        ("Coming back: attempts in the busiest second", back.peak_attempts(), count, "all at once", "0.1 at most"),
        ("Coming back: records that arrived", delivered, count * BACKLOG, "spooled", "1"),
    ]
    print(f"| {count:,} machines | Figure | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    for name, figure, baseline, meaning, target in rows:
        print(f"| {name} | {figure:,} | {baseline:,} ({meaning}) | {figure / baseline:.3f} | {target} |")
    print(f"\n| Load on a logger with {os.cpu_count()} cores, without TLS | |\n|---|---|")
    print(f"| A check-in, with its connection and login | {1000 * steady.cpu_s / count:.1f} ms of CPU |")
    print(f"| Checking in | {count / shipper.CHECK_IN_S:.0f} a second, {steady.cpu_s / shipper.CHECK_IN_S:.2f} cores |")
    print(f"| Failed attempts in the outage | {failed / OUTAGE_S:.0f} a second |")
    print(f"| Coming back with {BACKLOG} records each | {back.cpu_s:.0f} s of CPU, over {back.length_s():.0f} s |")


if __name__ == "__main__":
    main()
