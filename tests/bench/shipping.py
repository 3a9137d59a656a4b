"""Shipping a backlog beside bare `insert_many`, and what a record and a check-in cost the logger.

    python -m tests.bench.shipping [records]

The baseline has its documents ready, and sends them in the same batches over the same account.
"""

import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from fleet.store.accounts import create_machine_account
from fleet.store.client.collections import CHECKINS, EVENTS
from fleet.store.client.connection import connect
from fleet.store.client.ingest import deliver
from tests.bench.trail_data import new_fleet, sealed_records
from tests.support.scratch import scratch_logger
from tests.support.trail import TrailMachine, as_arrived

RECORDS = 120_000
BATCH = 1000
# A developer's working day, for the sizing figure.
RECORDS_A_DAY, CHECK_INS_A_DAY = 500, 9 * 12


def ship(logger, count):
    """Records a second for each way, taken in turns, and the logger's CPU seconds for each shipped record."""
    records = [sealed for _, sealed in sealed_records(new_fleet(100), count)]
    server = psutil.Process(logger.server.process.pid)
    seconds, cpu = dict.fromkeys(("ours", "bare", "plain"), 0.0), 0.0
    with connect(logger.address, create_machine_account(logger.db, "bench")) as db:
        for start in range(0, count, 2 * BATCH):
            documents = [as_arrived(sealed, datetime.now(UTC)) for sealed in records[start + BATCH : start + 2 * BATCH]]
            cpu -= sum(server.cpu_times()[:2])
            seconds["ours"] += timed(deliver, db, records[start : start + BATCH])
            cpu += sum(server.cpu_times()[:2])
            seconds["bare"] += timed(db[EVENTS].insert_many, documents, False)
            seconds["plain"] += timed(logger.db.plain.insert_many, documents, False)
    assert logger.db[EVENTS].count_documents({}) == count
    return {way: count / 2 / spent for way, spent in seconds.items()}, cpu / (count / 2)


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def store_check_ins(db):
    machines, now = [TrailMachine(db, f"dev-{number:05}") for number in range(100)], datetime.now(UTC)
    for moment in (now - timedelta(minutes=5 * back) for back in reversed(range(288))):
        documents = [as_arrived(machine.sealed_check_in(moment), moment) for machine in machines]
        db[CHECKINS].insert_many(documents, bypass_document_validation=True)


def bytes_each(db, collection):
    """Raw, and on disk with its indexes. Blocks that wait to be used again are not counted."""
    db.client.admin.command("fsync")
    (stats,) = (row["storageStats"] for row in db[collection].aggregate([{"$collStats": {"storageStats": {}}}]))
    indexes = (detail["block-manager"]["file bytes available for reuse"] for detail in stats["indexDetails"].values())
    return stats["avgObjSize"], (stats["totalSize"] - stats["freeStorageSize"] - sum(indexes)) / stats["count"]


def main() -> None:
    count = int(sys.argv[1]) if __name__ == "__main__" and sys.argv[1:] else RECORDS
    with tempfile.TemporaryDirectory() as folder, scratch_logger(Path(folder)) as logger:
        rates, cpu = ship(logger, count)
        store_check_ins(logger.db)
        (raw, record), (raw_check_in, check_in) = (bytes_each(logger.db, name) for name in (EVENTS, CHECKINS))
    ours, day = rates["ours"], RECORDS_A_DAY * record + CHECK_INS_A_DAY * check_in
    print("| Shipping | Figure | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    for name, way, target in (("the same collection", "bare", "at least 0.5"), ("one with no index", "plain", "")):
        figures = f"{ours:,.0f}/s | {rates[way]:,.0f}/s | {ours / rates[way]:.2f}"
        print(f"| A backlog, beside insert_many into {name} | {figures} | {target} |")
    print(f"| The logger's CPU for a record | {cpu * 10**6:.0f} µs | | | |")
    for name, stored, plain in (("record", record, raw), ("check-in", check_in, raw_check_in)):
        print(f"| A {name} on disk, with indexes | {stored:.0f} B | {plain} B as BSON | {stored / plain:.2f} | |")
    print(f"| A developer's day: {RECORDS_A_DAY} records, {CHECK_INS_A_DAY} check-ins | {day / 1000:.0f} kB | | | |")


if __name__ == "__main__":
    main()
