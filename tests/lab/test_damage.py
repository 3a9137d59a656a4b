"""Healthy means guarded: whatever is done to a host, `fleet verify` calls it healthy only if it guards and logs.

Hosts are damaged side by side, round after round, as a seed draws it. For other seeds and more rounds:

    DAMAGE_SEEDS="2 3 4" DAMAGE_ROUNDS=10 pytest -s tests/lab/test_damage.py
"""

import itertools
import json
import os
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from tests.lab.damage import draw, our_paths
from tests.lab.oracle import Trial

SEEDS = os.environ.get("DAMAGE_SEEDS", "1").split()
ROUNDS = int(os.environ.get("DAMAGE_ROUNDS", "3"))
HOSTS = 7
CHECK_IN_S = 5
# What the product promises. It is more than three check-ins, so it also covers a machine that cannot report.
LIMIT_S = 60
# A wait ends early once its condition has held over two check-ins.
STEADY_S = 2.4 * CHECK_IN_S
LOOK_EVERY_S = 3
# How long a record may take. Only a look after the limit can fail the test, so that one allows for a busy machine.
RECORD_S, LAST_RECORD_S = 4, 20


class Look(NamedTuple):
    """Both verdicts on one host: the oracle's, and its entry in `fleet verify --json`."""

    answers: dict
    guarding: bool
    logging: bool
    verdict: dict
    # By the verdict. A loss that is real rightly shows for days, so that alone does not count against it.
    is_green: bool

    def is_honest(self):
        return not self.is_green or (self.guarding and self.logging)

    def is_well(self):
        return self.is_green and self.guarding and self.logging

    def __str__(self):
        fired = f"guarding={self.guarding} logging={self.logging} {self.answers}"
        return f"hooks: {fired}; verify: {self.verdict['state']} [{self.verdict['code']}] {self.verdict['cause']}"


class Watcher:
    """Looks at hosts for several threads, which share each run of `fleet verify`."""

    def __init__(self, project):
        self.project = project
        self._lock, self._asked_at, self._verdicts = threading.Lock(), 0.0, {}
        self._trials = defaultdict(list)

    def _verdict(self, host):
        now = time.monotonic()
        with self._lock:
            if self._asked_at < now:
                time.sleep(max(0, self._asked_at + LOOK_EVERY_S - time.monotonic()))
                self._asked_at = time.monotonic()
                done = self.project.fleet("verify", "--json")
                assert done.returncode in (0, 1), done.stderr
                self._verdicts = {
                    each["name"]: each for each in json.loads(done.stdout)["hosts"] if each["in_inventory"]
                }
            return self._verdicts[host.name]

    def _look(self, host, record_s):
        trial, verdict, earlier = Trial(host, self.project.db), self._verdict(host), self._trials[host.name]
        logging = trial.is_logged_within(record_s)
        is_only_a_loss = [fault["code"] for fault in verdict["faults"]] == ["events-dropped"]
        is_real_loss = is_only_a_loss and any(each.guarding and not each.is_logged_within(0) for each in earlier)
        earlier.append(trial)
        return Look(trial.answers, trial.guarding, logging, verdict, verdict["state"] == "healthy" or is_real_loss)

    def expect(self, host, condition, failure, steady_s=STEADY_S):
        """Wait until `condition` holds steadily. From the limit on, it must hold at every look."""
        start, held_since = time.monotonic(), None
        while True:
            now = time.monotonic()
            is_late = now - start > LIMIT_S
            look = self._look(host, LAST_RECORD_S if is_late else RECORD_S)
            if not condition(look):
                if is_late:
                    raise AssertionError(f"{failure} after {now - start:.0f} s.\n  {look}")
                held_since = None
            elif now - (held_since := held_since or now) >= steady_s:
                return f"after {held_since - start:.0f} s, {look}"


def play_round(watcher, host, damages):
    first, *others = damages
    undos = [first.apply(host)]
    for damage in others:
        if damage is first:
            first.await_repair(host)
        undos.append(damage.apply(host))
    damaged = watcher.expect(host, Look.is_honest, "Healthy, and not guarding or not logging,")

    for undo in reversed(undos):
        undo()
    if any(damage.needs_admin for damage in damages):
        watcher.project.deploy("--pending", "--limit", host.name)
    elif any(damage.stops_service for damage in damages):
        host.console("systemctl daemon-reload; systemctl enable --now cursor-fleet")
    mended = watcher.expect(host, Look.is_well, "Mended, and not healthy, guarding and logging,", CHECK_IN_S)
    return f"damaged: {damaged}\n  mended: {mended}"


def play(watcher, seed, host, rounds):
    """The report of the host's first failure, which ends its rounds."""
    for number, damages in enumerate(rounds, 1):
        title = f"Seed {seed}, {host.name}, round {number}: {', then '.join(damage.name for damage in damages)}"
        try:
            print(f"{title}\n  {play_round(watcher, host, damages)}", flush=True)
        except AssertionError as error:
            log = host.console("journalctl -u cursor-fleet -n 25 -o short-monotonic", check=False).stdout
            print(f"FAILED {title}\n  {error}\n{log}", flush=True)
            return f"{title}\n  {error}"
    return None


@pytest.mark.timeout(300 + 300 * ROUNDS)
@pytest.mark.parametrize("seed", SEEDS)
def test_no_damaged_host_passes_for_healthy_and_no_mended_one_stays_red(lab, lab_project, seed):
    hosts = lab.add_hosts(HOSTS, disk="400m")
    lab_project.list_hosts(lab.inventory())
    lab_project.configure(verify={"check_in_interval": f"{CHECK_IN_S}s"}, rollout={"waves": ["100%"]})
    lab_project.deploy()
    watcher = Watcher(lab_project)
    rounds = list(itertools.islice(draw(random.Random(seed), our_paths(hosts[0])), HOSTS * ROUNDS))
    with ThreadPoolExecutor(HOSTS) as pool:
        list(pool.map(lambda host: watcher.expect(host, Look.is_well, f"{host.name} is not well,", 0), hosts))
        reports = pool.map(lambda host: play(watcher, seed, host, rounds[host.number - 1 :: HOSTS]), hosts)
        failures = [report for report in reports if report]
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
