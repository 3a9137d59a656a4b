"""Nothing lost, nothing twice: what concurrent hooks acknowledged against what MongoDB holds, under faults.

    python -m tests.bench.faults [events]

As root the hooks run as several users. The commands in the payloads are data, and are never run.
"""

import itertools
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from fleet.formats.record import signature_holds
from fleet.machine.users import user_of
from fleet.store.accounts import create_machine_account, drop_account
from fleet.store.client.collections import EVENTS
from fleet.store.login import open_as
from fleet.store.setup import set_up
from tests.machine.installer.helpers import other_runtime
from tests.machine.service.proxy import Proxy
from tests.machine.service.rig import (
    FORCE_PUSH,
    OTHER_UIDS,
    SHELL,
    frozen,
    give_movable_clock,
    open_machine,
    run_hook,
    shell_payload,
    start_service,
    status_of,
)
from tests.support.clusters import replica_set, tls_logger
from tests.support.sandbox import eventually, release_of

HOOKS_AT_ONCE = 4
PATIENCE_S = 600


class Soak:
    """One machine, its logger, and hooks that fire until they are told to stop."""

    def __init__(self, machine, cluster, address):
        self.machine, self.cluster, self.address = machine, cluster, address
        self.acknowledged, self.seconds = {}, []
        self.wrong_replies = 0
        self.stop = threading.Event()
        self._numbers = itertools.count()
        self._loops = []
        self.move_clock = give_movable_clock(machine, machine.place())
        with self.logger() as db:
            set_up(db, 90)
            self.credential = create_machine_account(db, "soak")
        self.facts = machine.install(release_of(logger=address), credential=self.credential)["machine"]

    def logger(self):
        return open_as(self.cluster.admin_uri, self.cluster.address)

    def start_hooks(self, pool):
        uids = (0, *OTHER_UIDS) if os.geteuid() == 0 else (os.geteuid(),)
        self._loops = [pool.submit(self._fire, uid) for uid in itertools.islice(itertools.cycle(uids), HOOKS_AT_ONCE)]

    def join_hooks(self):
        for loop in self._loops:
            loop.result()

    def let_pass(self, events):
        """Every fault lasts for a number of events, so that a slow machine tests as much as a quick one."""
        goal = len(self.acknowledged) + events
        while len(self.acknowledged) < goal:
            if any(loop.done() for loop in self._loops):
                self.stop.set()
                self.join_hooks()
            time.sleep(0.02)

    def await_status(self, condition):
        eventually(lambda: (status := status_of(self.machine)) and condition(status), PATIENCE_S)

    def await_shipping(self):
        """With no help from us: the service has to find by itself that the logger is back."""
        given = eventually(lambda: status_of(self.machine))["health"]["last_seq"]
        self.await_status(lambda status: status["health"]["shipped_seq"] >= given)

    def _fire(self, uid):
        while not self.stop.is_set():
            number = next(self._numbers)
            command, permission = (FORCE_PUSH, "deny") if number % 5 == 0 else ("git status", "allow")
            started = time.perf_counter()
            reply = run_hook(self.machine, shell_payload(command, conversation_id=str(number)), uid=uid)
            self.seconds.append(time.perf_counter() - started)
            self.wrong_replies += reply["permission"] != permission
            self.acknowledged[str(number)] = (user_of(uid)[0], reply["permission"])


def kill_service(soak):
    for _ in range(3):
        soak.machine.kill_service()
        soak.let_pass(15)
        start_service(soak.machine)
        soak.let_pass(50)


def kill_worker(soak):
    for _ in range(3):
        os.kill(eventually(lambda: status_of(soak.machine))["pid"], signal.SIGKILL)
        soak.let_pass(100)


def hang_service(soak):
    with frozen(eventually(lambda: status_of(soak.machine))["pid"]):
        soak.let_pass(12)


def kill_mongod(soak):
    [server] = soak.cluster.servers
    server.kill()
    soak.let_pass(200)
    server.start()


def fail_over(soak):
    primary = soak.cluster.primary()
    primary.kill()
    soak.let_pass(100)
    soak.await_shipping()
    primary.start()


def partition(soak):
    soak.proxy.cut()
    soak.await_status(lambda status: status["logger"] == "unreachable")
    soak.proxy.restore()


def wrong_credential(soak):
    with soak.logger() as db:
        drop_account(db, soak.credential.username)
        soak.await_status(lambda status: status["logger"] == "refused")
        soak.let_pass(100)
        soak.credential = create_machine_account(db, "soak")
    assert "failure" not in (answer := soak.machine.ask("repair", credential=soak.credential)), answer


def expired_certificate(soak):
    [server] = soak.cluster.servers
    server.kill()
    soak.cluster.authority.issue(valid_s=30)
    server.start()
    time.sleep(30)
    # A connection that was made in time would go on working.
    soak.proxy.restore()
    soak.await_status(lambda status: "expired" in status["error"])
    server.kill()
    soak.cluster.authority.issue()
    server.start()


def upgrade(soak):
    soak.machine.install(release_of(logger=soak.address, fail_closed=True), other_runtime(soak.machine, "next"))
    soak.await_status(lambda status: status["health"]["runtime"] == "next")


def roll_back(soak):
    assert "failure" not in (answer := soak.machine.ask("rollback", soak.machine.layout.current.resolve())), answer
    soak.await_status(lambda status: status["health"]["runtime"] == soak.facts["runtime"])


def jump_clock(soak):
    for days in (-400, 400, 0):
        soak.move_clock(days * 86400)
        soak.let_pass(100)
        soak.await_shipping()


def compare(soak):
    eventually(lambda: not any(soak.machine.layout.inbox.glob("*.json")), PATIENCE_S)
    soak.await_shipping()
    health = soak.machine.service()["health"]
    with soak.logger() as db:
        records = list(db[EVENTS].find())
    hooked = [record for record in records if record["event"] == SHELL]
    stored = Counter(record["conversation"] for record in hooked)
    numbers = Counter(record["seq"] for record in records)
    return {
        "Lost": len(soak.acknowledged.keys() - stored.keys()),
        "Stored twice": stored.total() - len(stored),
        "Wrong replies": soak.wrong_replies,
        "Wrong user or decision": sum(
            soak.acknowledged.get(r["conversation"]) != (r["user"], r["decision"]) for r in hooked
        ),
        "Numbers missing or used twice": sum(numbers[seq] != 1 for seq in range(1, health["last_seq"] + 1)),
        "Bad signatures": sum(not signature_holds("record", record, soak.facts["public_key"]) for record in records),
        "False tamper records": sum(record["event"] == "tamper" for record in records),
    }, sum("inbox" in record.get("oddities", ()) for record in hooked)


def run(start_logger, faults, events):
    with ExitStack() as stack:
        cluster = stack.enter_context(start_logger(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        address, proxy = cluster.address, None
        if len(cluster.servers) == 1:
            proxy = stack.enter_context(Proxy(cluster.servers[0].port))
            address = replace(address, uri=f"mongodb://127.0.0.1:{proxy.port}/?tls=true")
        soak = Soak(stack.enter_context(open_machine()), cluster, address)
        soak.proxy = proxy
        soak.start_hooks(stack.enter_context(ThreadPoolExecutor(HOOKS_AT_ONCE)))
        stack.callback(soak.stop.set)
        for done, fault in enumerate(faults):
            soak.let_pass(max(50, (events - len(soak.acknowledged)) // (len(faults) - done + 1)))
            print(f"{len(soak.acknowledged)} events: {fault.__name__}", file=sys.stderr)
            fault(soak)
            soak.await_shipping()
        soak.let_pass(events - len(soak.acknowledged))
        soak.stop.set()
        soak.join_hooks()
        wrongs, via_inbox = compare(soak)
    percentiles = statistics.quantiles(soak.seconds, n=100)
    facts = {
        "Events acknowledged": len(soak.acknowledged),
        "OS users": len({user for user, _ in soak.acknowledged.values()}),
        "Events that came through the inbox": via_inbox,
        "Hook, median / 99th percentile / slowest, ms": " / ".join(
            f"{1000 * seconds:.0f}" for seconds in (percentiles[49], percentiles[98], max(soak.seconds))
        ),
    }
    return facts, wrongs


def main() -> None:
    events = int(sys.argv[1]) if sys.argv[1:] and sys.argv[1].isdigit() else 20_000
    on_the_machine = [kill_service, kill_worker, hang_service, upgrade, roll_back, jump_clock]
    one = run(tls_logger, [*on_the_machine, kill_mongod, partition, wrong_credential, expired_certificate], events)
    three = run(replica_set, [fail_over, kill_service, fail_over], events // 5)
    print("| Figure | One server over TLS, ten faults | Replica set, two failovers | Target |\n|---|---|---|---|")
    for part, target in ((0, ""), (1, 0)):
        for name in one[part]:
            print(f"| {name} | {one[part][name]} | {three[part][name]} | {target} |")
    if any(one[1].values()) or any(three[1].values()):
        sys.exit(1)


if __name__ == "__main__":
    main()
