"""What a machine's credential can insert, beside sound records."""

import json
import secrets
from datetime import UTC, datetime

import bson
from bson.raw_bson import RawBSONDocument

from fleet.formats.record import Record
from fleet.store.accounts import create_machine_account
from fleet.store.client.connection import connect
from tests.support.trail import as_arrived

ODD_VALUES = [
    None,
    float("nan"),
    True,
    2**63 - 1,
    "\x1b[2J[red]=1",
    b"\xff",
    [1, ["a"]],
    {"input": float("inf"), "a": {"b": None}},
    json.loads('{"a":' * 150 + "1" + "}" * 150),
    bson.DatetimeMS(2**62),
    bson.Decimal128("1e6000"),
    bson.Regex("(", "i"),
    bson.DBRef("events", 1),
    bson.Code("x"),
    bson.Code("x", {"a": 1}),
    bson.MaxKey(),
]
# The logger's validator holds these to their types.
_VALIDATED = {"_id", "v", "machine", "epoch", "time", "sig", "arrived", "received", "seq", "at", "event"}
_FREE = [*(name for name in Record.__struct_encode_fields__ if name not in _VALIDATED), "trust", "name", 'other %s "']


def insert_junk(db, address, victim):
    """Each claims to be `victim`'s and newest. Returns how many there are."""
    model = as_arrived(victim.seal(command="junk", conversation="c1", rule="junk", rules=["junk"]), datetime.now(UTC))
    victim.seq -= 1
    changes = [{name: value} for name in _FREE for value in ODD_VALUES]
    changes += [{}, {"sig": ""}, {"sig": "é"}, {"v": 99}, {"seq": 2**63 - 1}, {"machine": "x" * 5000}]
    changes += [{"time": -(2**63), "at": -(2**63)}, {"time": 2**63 - 1, "at": model["at"] + 60_000}]
    changes += [{"conversation": f"junk-{number}"} for number in range(30)]
    model["arrived"] = bson.Timestamp(0, 0)
    documents = [{**model, "_id": secrets.token_hex(16), **change} for change in changes]
    documents[-31]["at"] = int(model["received"].timestamp() * 1000) + 60_000
    # A binary value with a wrong inner length, which the server takes and the driver cannot decode.
    raw = bson.encode({**model, "_id": secrets.token_hex(16), "other": bson.Binary(b"12345", 2)})
    documents.append(RawBSONDocument(raw.replace(b"\x05\0\0\x0012345", b"\x09\0\0\x0012345")))
    before = db.events.count_documents({})
    with connect(address, create_machine_account(db, "intruder")) as intruder:
        intruder.command("insert", "events", documents=documents, ordered=False)
    return db.events.count_documents({}) - before
