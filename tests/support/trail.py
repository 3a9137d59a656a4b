"""A set-up logger, and machines that sign real records and check-ins into it."""

import secrets
import time
from datetime import UTC, datetime, timedelta

import pytest
from bson import Timestamp
from msgspec.structs import asdict

from fleet.formats.checkin import Health
from fleet.formats.codec import from_document, to_document
from fleet.formats.draft import Draft
from fleet.formats.identity import load_signer, new_epoch, new_signing_key
from fleet.formats.messages import MachineFacts
from fleet.formats.record import milliseconds, seal, seal_fields, sort_time, unseal
from fleet.machine.uplink import reports
from fleet.machine.uplink.mongodb import MongoUplink
from fleet.store import registry
from fleet.store.client import ingest
from fleet.store.client.collections import CHECKINS, EVENTS, REGISTRATIONS
from fleet.store.login import open_as
from fleet.store.records.decoding import StoredRecord
from fleet.store.setup import set_up
from fleet.trail.trust import Entry

RETENTION_DAYS = 90


@pytest.fixture
def logger_db(mongod, logger_address):
    """This test's own database, set up, as the admin."""
    with open_as(mongod.admin_uri, logger_address) as db:
        set_up(db, RETENTION_DAYS)
        yield db
        db.command("dropAllUsersFromDatabase")
        db.client.drop_database(db.name)


@pytest.fixture
def logger_project(tmp_path, mongod, logger_address, logger_db):
    """Keyword arguments for `run_fleet`: a folder whose fleet.yaml names `logger_db`, and the admin's login."""
    write_config(tmp_path, logger_address)
    return {"cwd": tmp_path, "env": {"FLEET_LOGGER_URI": mongod.admin_uri, "TZ": "UTC"}}


def write_config(folder, address, *logger_lines):
    lines = [f"uri: {address.uri}", f"database: {address.database}", *logger_lines]
    (folder / "fleet.yaml").write_text("version: 1\nlogger:\n" + "".join(f"  {line}\n" for line in lines))


def now_ms():
    return time.time_ns() // 10**6


def as_arrived(sealed, when):
    """The document that the logger would hold, had it received this at `when`."""
    document = {**unseal(sealed), "received": when, "arrived": Timestamp(when, 1)}
    return {**document, "at": sort_time(document["time"], milliseconds(when))} if "seq" in document else document


def sound_entry(fields, name=""):
    """As a reader would get a record with these fields."""
    envelope = {"_id": "1", "v": 1, "machine": "m", "epoch": "e", "seq": 1, "time": 0, "host": "h", "user": "u"}
    document = {**envelope, "event": "stop", **fields}
    return Entry(from_document(document, StoredRecord), "sound", name, document)


class TrailMachine:
    """A key and a counter. `ago=timedelta(...)` plants a document as if it had arrived then, which takes an admin."""

    def __init__(self, db, label="laptop-1", *, groups=(), bound=True, signing_key=None, epoch=None, **health):
        self.db, self.label, self.groups = db, label, list(groups)
        self.signing_key = signing_key or new_signing_key()
        self.signer = load_signer(self.signing_key, epoch or new_epoch())
        self.id = self.signer.machine
        self.seq = 0
        self.standing = {"instance": secrets.token_hex(8), **health}
        if bound:
            registry.bind(db, self.facts(), label, groups)
        else:
            self.register()

    def health(self, **changes):
        fields = {
            "host": f"{self.label}.example.com",
            "label": self.label,
            "groups": self.groups,
            "account": "",
            "os": "linux",
            "arch": "x86_64",
            "scope": "enterprise",
            "version": "0.1.0",
            "cursor_version": "3.28.0",
            "release": "r1",
            "runtime": "t1",
            "hook_test_age_s": 0,
            "last_seq": self.seq,
            "shipped_seq": self.seq,
            **self.standing,
            **changes,
        }
        return Health(**fields)

    def facts(self):
        health = self.health()
        own = {"id": self.id, "public_key": self.signer.public_key, "epoch": self.signer.epoch, "hostname": health.host}
        return from_document({**asdict(health), **own}, MachineFacts)

    def seal(self, event="beforeShellExecution", *, user="dev", time_ms=None, host=None, **draft):
        self.seq += 1
        return seal(
            self.signer,
            Draft(event=event, **{"decision": "allow", **draft}),
            record_id=secrets.token_hex(16),
            seq=self.seq,
            time_ms=now_ms() if time_ms is None else time_ms,
            host=host or f"{self.label}.example.com",
            user=user,
            release=self.standing.get("release", "r1"),
            scope="enterprise",
        )

    def log(self, event="beforeShellExecution", *, ago=None, **fields):
        """Seal and deliver one record, and return it."""
        if ago is None:
            sealed = self.seal(event, **fields)
            assert not ingest.deliver(self.db, [sealed]).refused
        else:
            sealed = self.seal(event, **{"time_ms": milliseconds(datetime.now(UTC) - ago), **fields})
            self._plant(EVENTS, sealed, ago)
        return unseal(sealed)

    def sealed_check_in(self, when, **changes):
        fields = {**to_document(self.health(**changes)), "_id": secrets.token_hex(16)}
        return seal_fields(
            self.signer, "check-in", {**fields, "time": milliseconds(when) + 1000 * fields["clock_skew_s"]}
        )

    def check_in(self, *, ago=timedelta(0), **changes):
        """`changes` are fields of Health, `clock_skew_s` among them."""
        self._plant(CHECKINS, self.sealed_check_in(datetime.now(UTC) - ago, **changes), ago)

    def register(self, *, ago=None):
        reports.register(MongoUplink(self.db), self.signer, self.health())
        if ago:
            ours = {"machine": self.id, "epoch": self.signer.epoch}
            change = {"$set": {"received": datetime.now(UTC) - ago}}
            self.db[REGISTRATIONS].update_one(ours, change, bypass_document_validation=True)

    def _plant(self, collection, sealed, ago):
        document = as_arrived(sealed, datetime.now(UTC) - ago)
        if not ago:
            document["arrived"] = Timestamp(0, 0)
        self.db[collection].insert_one(document, bypass_document_validation=bool(ago))
