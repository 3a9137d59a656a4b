"""From the spool to a real MongoDB."""

import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing

import psutil
import pytest
from msgspec.structs import replace

from fleet.formats.address import Credential
from fleet.formats.draft import Draft
from fleet.formats.record import signature_holds
from fleet.machine.service.backoff import backoff_s
from fleet.machine.spool.database import SPOOL_NAME
from fleet.machine.spool.inbox import leave_record
from fleet.machine.spool.pending import own_event
from fleet.machine.uplink.interface import open_uplink
from fleet.store.accounts import create_machine_account, drop_account
from fleet.store.client import connection, ingest
from fleet.store.client.collections import CHECKINS, EVENTS, REGISTRATIONS
from fleet.store.login import open_as
from fleet.store.setup import set_up
from fleet.trail.audit.run import audit_trail
from tests.machine.service.proxy import Proxy
from tests.machine.service.rig import FORCE_PUSH, SHELL, give_movable_clock, start_service, trail
from tests.support.clusters import Authority, tls_logger
from tests.support.sandbox import eventually, release_of
from tests.support.trail import TrailMachine


@pytest.fixture
def proxy(mongod):
    with Proxy(int(mongod.uri.rstrip("/").rpartition(":")[2])) as made:
        yield made


@pytest.fixture
def install(new_machine, logger_db, logger_address, proxy):
    def run(machine=None):
        machine = machine or new_machine()
        machine.credential = create_machine_account(logger_db, "laptop")
        address = replace(logger_address, uri=f"mongodb://127.0.0.1:{proxy.port}/?directConnection=true")
        machine.facts = machine.install(release_of(logger=address), credential=machine.credential)["machine"]
        return machine

    return run


def commands(db):
    return [record["command"] for record in db[EVENTS].find({"event": SHELL}).sort("seq")]


def assert_whole(db, machine):
    """Every number that was given out is there once, soundly signed."""
    health = eventually(lambda: (health := machine.service("flush")["health"])["backlog"] == 0 and health)
    records = list(db[EVENTS].find().sort("seq"))
    assert [record["seq"] for record in records] == list(range(1, health["last_seq"] + 1))
    assert all(signature_holds("record", record, machine.facts["public_key"]) for record in records)


def last_check_in(db):
    return db[CHECKINS].find_one(sort=[("arrived", -1)]) or {}


def test_it_registers_checks_in_ships_unasked_and_then_holds_no_connection(install, logger_db):
    machine = install()
    machine.shell(FORCE_PUSH)
    eventually(lambda: commands(logger_db) == [FORCE_PUSH] and last_check_in(logger_db))
    assert logger_db[REGISTRATIONS].distinct("public_key") == [machine.facts["public_key"]]
    assert last_check_in(logger_db)["account"] == machine.credential.username
    worker = psutil.Process(machine.service()["pid"])
    eventually(lambda: not worker.children() and not worker.net_connections("tcp"))
    check_ins = logger_db[CHECKINS].count_documents({})
    machine.shell("ls")
    eventually(lambda: len(commands(logger_db)) == 2)
    machine.fire(SHELL, {"argv": []})
    eventually(lambda: [problem["code"] for problem in last_check_in(logger_db)["problems"]] == ["unknown-shape"])
    # News is worth a check-in, and a record alone is not.
    assert logger_db[CHECKINS].count_documents({}) == check_ins + 1


def test_a_stop_is_the_last_word_and_a_start_takes_it_back(install, logger_db):
    machine = install()
    assert_whole(logger_db, machine)
    assert (last_check_in(logger_db)["stopping"], last_check_in(logger_db)["interval_s"]) == (False, 300)
    machine.stop_service()
    eventually(lambda: last_check_in(logger_db)["stopping"])
    start_service(machine)
    eventually(lambda: not last_check_in(logger_db)["stopping"])


def test_after_the_database_is_set_up_again_the_key_comes_before_the_records(install, logger_db):
    machine = install()
    assert_whole(logger_db, machine)
    for collection in (EVENTS, CHECKINS, REGISTRATIONS):
        logger_db[collection].delete_many({})
    machine.shell("ls")
    machine.service("flush")
    [audit] = audit_trail(logger_db).machines
    assert (audit.machine, [finding.kind for finding in audit.findings]) == (machine.facts["id"], ["unconfirmed"])


def test_a_record_that_needs_longer_than_the_timeout_gets_through(logger_db, logger_address, proxy, monkeypatch):
    for module in (connection, ingest):
        monkeypatch.setattr(module, "MACHINE_TIMEOUT_S", 1)
    address = replace(logger_address, uri=f"mongodb://127.0.0.1:{proxy.port}/?directConnection=true")
    proxy.bytes_per_s, record = 100_000, TrailMachine(logger_db).seal(event=SHELL, command="x" * 200_000)
    with open_uplink(address, create_machine_account(logger_db, "laptop")) as uplink:
        assert uplink.send([record]) == {}
    assert commands(logger_db) == ["x" * 200_000]


def test_a_kept_ca_needs_no_more_room_on_the_disk(logger_address, tmp_path, monkeypatch):
    address = replace(logger_address, ca_pem=Authority(tmp_path / "ca").ca_file.read_text())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    files = set()
    for _ in range(2):
        with open_uplink(address, Credential("laptop", "password"), tmp_path):
            files.add((tmp_path / "logger-ca.pem").stat().st_ino)
    assert len(files) == 1 and (tmp_path / "logger-ca.pem").read_text() == address.ca_pem


@pytest.mark.slow
def test_a_large_backlog_gets_through_a_slow_link_with_check_ins_on_the_way(install, logger_db, proxy):
    machine = install()
    proxy.cut()
    machine.stop_service()
    for _ in range(160):
        leave_record(machine.layout, own_event(Draft(event=SHELL, command="x" * 16_000)))
    proxy.restore()
    proxy.bytes_per_s = 256_000 / 8
    start_service(machine)
    eventually(lambda: len(commands(logger_db)) > 5)
    machine.fire(SHELL, {"argv": []})
    eventually(lambda: (found := last_check_in(logger_db))["problems"] and found["backlog"] > 10)
    eventually(lambda: logger_db[EVENTS].count_documents({"event": SHELL}) == 161, 300)
    assert_whole(logger_db, machine)


@pytest.mark.slow
@pytest.mark.root
def test_with_a_full_disk_and_a_ca_it_ships_and_checks_in_also_after_a_restart(new_machine, tmp_path):
    machine = new_machine()
    state = machine.layout.state
    state.mkdir(parents=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m,mode=755", "fleet-test", state]).returncode:
        pytest.skip("this machine does not let root mount a tmpfs")
    filler = machine.layout.private / "filler"
    with ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", state], check=True)
        cluster = stack.enter_context(tls_logger(tmp_path))
        db = stack.enter_context(open_as(cluster.admin_uri, cluster.address))
        stack.callback(machine.stop_service)
        set_up(db, 1)
        credential = create_machine_account(db, "laptop")
        machine.facts = machine.install(release_of(logger=cluster.address), credential=credential)["machine"]
        assert_whole(db, machine)
        machine.stop_service()
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(4 << 20))
        start_service(machine)
        machine.shell("ls")
        eventually(lambda: commands(db) == ["ls"])
        eventually(lambda: "spool" in [problem["code"] for problem in last_check_in(db)["problems"]])
        filler.unlink()
        eventually(lambda: not last_check_in(db)["problems"] and not any(machine.layout.inbox.glob("*.json")))
        assert_whole(db, machine)
        assert last_check_in(db)["dropped"] == 0


def test_a_logger_added_later_gets_the_local_trail(machine, install, logger_db):
    machine.shell("ls")
    eventually(lambda: trail(machine, event=SHELL))
    assert machine.service("flush")["logger"] == "none"
    assert_whole(logger_db, install(machine))
    assert commands(logger_db) == ["ls"] and not trail(machine)


def test_an_outage_and_a_crash_lose_nothing(install, logger_db, proxy):
    machine = install()
    proxy.cut()
    assert machine.shell(FORCE_PUSH)["permission"] == "deny"
    machine.kill_service()
    machine.shell("echo while down")
    start_service(machine)
    machine.shell("echo after")
    proxy.restore()
    eventually(lambda: len(commands(logger_db)) == 3)
    assert_whole(logger_db, machine)


def test_a_batch_that_arrived_unacknowledged_is_not_stored_twice(install, logger_db):
    machine = install()
    assert_whole(logger_db, machine)
    with closing(sqlite3.connect(machine.layout.spool / SPOOL_NAME, isolation_level=None)) as spool:
        spool.execute("CREATE TRIGGER crash BEFORE DELETE ON sealed BEGIN SELECT RAISE(ABORT, 'crash'); END")
        machine.shell("ls")
        eventually(lambda: commands(logger_db))
        machine.kill_service()
        assert spool.execute("SELECT count(*) FROM sealed").fetchone() == (1,)
        spool.execute("DROP TRIGGER crash")
    start_service(machine)
    assert_whole(logger_db, machine)
    assert (commands(logger_db), machine.service()["health"]["rejected"]) == (["ls"], 0)


def test_a_refused_credential_is_named_and_a_new_one_ships_the_backlog(install, logger_db):
    machine = install()
    drop_account(logger_db, machine.credential.username)
    machine.shell("ls")
    status = machine.service("flush")
    assert status["logger"] == "refused" and status["health"]["backlog"] and "login" in status["error"]
    assert_whole(logger_db, install(machine))


def test_a_rejected_record_is_counted_and_holds_up_no_other(install, logger_db):
    machine = install()
    logger_db.command("collMod", EVENTS, validator={"command": {"$ne": "echo 1"}})
    for number in range(3):
        machine.shell(f"echo {number}")
    eventually(lambda: commands(logger_db) == ["echo 0", "echo 2"] and last_check_in(logger_db).get("rejected") == 1)


def test_a_clock_jump_stops_nothing_and_is_reported(new_machine, install, logger_db):
    machine = new_machine()
    move_clock = give_movable_clock(machine, machine.place())
    install(machine)
    for count, offset in enumerate((-400 * 86400, 400 * 86400), 1):
        move_clock(offset)
        machine.shell("ls")
        eventually(lambda: len(commands(logger_db)) == count)  # noqa: B023
        assert machine.service("flush")["health"]["clock_skew_s"] == pytest.approx(offset, abs=120)
        assert last_check_in(logger_db)["clock_skew_s"] == pytest.approx(offset, abs=120)
    assert_whole(logger_db, machine)


def test_back_off_grows_to_its_cap_and_is_spread():
    assert 0.5 <= backoff_s(1, 60) <= 1
    late = [backoff_s(10_000, 60) for _ in range(1000)]
    assert 30 <= min(late) < 35 and 55 < max(late) <= 60
