"""`fleet verify` of 10,000 machines with a day of check-ins, beside `ansible -m ping` of 20 lab hosts.

    python -m tests.bench.verify [machines]

The newest check-in of each machine is signed. The older ones are copies of it, with ids and arrival times of their own.
"""

import json
import secrets
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bson import Timestamp

from fleet.config.compile import compile_release
from fleet.config.load import load_config
from fleet.store.client.collections import CHECKINS
from tests.lab.lab import running_lab
from tests.support.desired import set_desired
from tests.support.trail import TrailMachine, as_arrived

MACHINES = 10_000
LAB_HOSTS = 20
CHECK_INS = 288
ROUNDS = 3


def fill(project, count):
    """One machine in 50 is outdated, and one in 5 restarted during the day."""
    db, folder = project.db, project.folder
    release = set_desired(db, "all", compile_release(load_config(folder / "fleet.yaml")), {}).release
    names = [f"dev-{number:05}" for number in range(count)]
    (folder / "inventory.yml").write_text("all:\n  hosts:\n" + "".join(f"    {name}:\n" for name in names))
    with ThreadPoolExecutor(8) as pool:
        machines = list(pool.map(lambda name: TrailMachine(db, name, release=release), names))
    now = datetime.now(UTC)
    newest = [
        as_arrived(machine.sealed_check_in(now, **({} if place % 50 else {"release": "older"})), now)
        for place, machine in enumerate(machines)
    ]
    for back in reversed(range(1, CHECK_INS)):
        when = now - timedelta(minutes=5 * back)
        stamps = {"received": when, "arrived": Timestamp(when, 1)}
        copies = [{**document, **stamps, "_id": secrets.token_hex(16)} for document in newest]
        for copy in copies[::5] if back > CHECK_INS // 2 else ():
            copy["instance"] = copy["instance"][::-1]
        db[CHECKINS].insert_many(copies, ordered=False, bypass_document_validation=True)
    db[CHECKINS].insert_many(newest, bypass_document_validation=True)


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def verify(project, count):
    ran = project.fleet("verify", "--json")
    summary = json.loads(ran.stdout)["summary"]
    outdated = len(range(0, count, 50))
    assert (summary["healthy"], summary["outdated"]) == (count - outdated, outdated), summary


def ping(project):
    ran = project.run(
        Path(sys.executable).with_name("ansible"), "-i", "inventory.yml", "all", "-m", "ping", "-f", LAB_HOSTS
    )
    assert ran.stdout.count('"pong"') == LAB_HOSTS, ran.stdout + ran.stderr


def main() -> None:
    count = int(sys.argv[1]) if __name__ == "__main__" and sys.argv[1:] else MACHINES
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_lab(Path(scratch)) as lab,
        lab.project(Path(scratch, "fleet")) as fleet,
        lab.project(Path(scratch, "ping")) as pinged,
    ):
        fill(fleet, count)
        lab.add_hosts(LAB_HOSTS, python=True)
        pinged.list_hosts(lab.inventory())
        ours, theirs = [], []
        for _ in range(ROUNDS):
            ours.append(seconds(verify, fleet, count))
            lab.close_connections()
            theirs.append(seconds(ping, pinged))
    figure, baseline = statistics.median(ours), statistics.median(theirs)
    print("| | Figure | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    print(
        f"| `fleet verify`, {count:,} machines, {count * CHECK_INS:,} check-ins | {figure:.2f} s "
        f"| {baseline:.2f} s (`ansible -m ping`, {LAB_HOSTS} hosts) | {figure / baseline:.2f} | under 1 |"
    )


if __name__ == "__main__":
    main()
