"""All that a machine does at the logger: insert records, check-ins and its registration."""

import hashlib
import secrets
import time
from datetime import datetime
from typing import Any, NamedTuple

import bson
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument
from pymongo.errors import BulkWriteError, OperationFailure

from fleet.errors import FleetError
from fleet.formats.checkin import Health, Registration
from fleet.formats.codec import Document, from_document, to_document
from fleet.formats.identity import Signer
from fleet.formats.record import milliseconds, seal_fields, sort_time, unseal
from fleet.store.client.collections import CHECKINS, EVENTS, REGISTRATIONS
from fleet.store.client.connection import Database, driver_errors, logger_time

MAX_RECORD_BYTES = 15 * 2**20
DUPLICATE_KEY, FAILED_VALIDATION = 11000, 121
# One document can fail its whole batch with these: Overflow (of nesting), InvalidBSON, BSONObjectTooLarge.
_UNREADABLE = frozenset({15, 22, 10334})
# No retry cures these either: BadValue, DollarPrefixedFieldName, InvalidIdField, CannotIndexParallelArrays.
_FOR_GOOD = _UNREADABLE | {2, 52, 53, 171}
# The server replaces this with its own time.
_STAMP_ME = bson.Timestamp(0, 0)


class Delivery(NamedTuple):
    # Place in the batch -> why the logger will never take that record. All the others are safely there.
    refused: dict[int, str]


@driver_errors()
def deliver(db: Database, sealed: list[bytes]) -> Delivery:
    """Raises FleetError if the batch should be sent again. A record that is there already counts as delivered."""
    received = logger_time(db)
    received_ms = milliseconds(received)
    refused, places, documents = {}, [], []
    for place, content in enumerate(sealed):
        try:
            record = unseal(content)
            record["at"] = sort_time(record["time"], received_ms)
            record["arrived"], record["received"] = _STAMP_ME, received
            # One at a time, because the driver fails a whole batch for one value that it cannot encode.
            encoded = bson.encode(record)
        except (FleetError, BSONError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            refused[place] = f"It cannot be encoded: {error}"[:200]
            continue
        if len(encoded) > MAX_RECORD_BYTES:
            refused[place] = f"It is larger than {MAX_RECORD_BYTES} bytes."
        else:
            places.append(place)
            documents.append(RawBSONDocument(encoded))
    if documents:
        refused.update((places[index], cause) for index, cause in _insert(db, EVENTS, documents).items())
    return Delivery(refused)


@driver_errors()
def check_in(db: Database, signer: Signer, health: Health) -> None:
    """The clock's skew is measured afresh, so that the signed time and skew together date this check-in."""
    received, time_ms = logger_time(db), time.time_ns() // 10**6
    skew_s = round((time_ms - milliseconds(received)) / 1000)
    fields = {**to_document(health), "_id": secrets.token_hex(16), "time": time_ms, "clock_skew_s": skew_s}
    _insert_one(db, CHECKINS, seal_fields(signer, "check-in", fields), received)


@driver_errors()
def register(db: Database, signer: Signer, health: Health) -> None:
    """Publish the public key, once for each epoch however often this is called. Call it before the first delivery."""
    # The same each time, yet no other machine can work it out and take it first.
    own_id = hashlib.sha256(signer.sign(b"cursor-fleet registration id\n" + signer.epoch.encode()).encode())
    registration = from_document({**to_document(health), "public_key": signer.public_key}, Registration)
    fields = {**to_document(registration), "_id": own_id.hexdigest()[:32], "time": time.time_ns() // 10**6}
    _insert_one(db, REGISTRATIONS, seal_fields(signer, "registration", fields), logger_time(db))


@driver_errors()
def clock_skew_s(db: Database) -> int:
    """This machine's clock minus the logger's."""
    logger_now = logger_time(db)
    return round(time.time() - logger_now.timestamp())


def _insert_one(db: Database, collection: str, sealed: bytes, received: datetime) -> None:
    if refused := _insert(db, collection, [{**unseal(sealed), "arrived": _STAMP_ME, "received": received}]):
        raise FleetError(f"The logger refused a document for {collection}: {refused[0]}", "Run `fleet logger setup`.")


def _insert(db: Database, collection: str, documents: list[Any]) -> dict[int, str]:
    """The documents refused for good, by place."""
    try:
        db[collection].insert_many(documents, ordered=False)
    except BulkWriteError as failure:
        faults = [fault for fault in failure.details["writeErrors"] if fault["code"] != DUPLICATE_KEY]
        passing = [*failure.details["writeConcernErrors"], *filter(_may_pass, faults)]
        if passing:
            raise FleetError(
                f"The logger did not store all that was sent: {passing[0]['errmsg'][:200]}",
                "It will be sent again. If this lasts, check the logger's disk, members and clocks.",
            ) from None
        return {fault["index"]: fault["errmsg"][:200] for fault in faults}
    except OperationFailure as failure:
        if failure.code not in _UNREADABLE:
            raise
        if len(documents) == 1:
            return {0: str(failure)[:200]}
        # The server does not say which document it could not read.
        half = len(documents) // 2
        refused = _insert(db, collection, documents[:half])
        return refused | {half + place: cause for place, cause in _insert(db, collection, documents[half:]).items()}
    return {}


def _may_pass(fault: Document) -> bool:
    if fault["code"] != FAILED_VALIDATION:
        return fault["code"] not in _FOR_GOOD
    # A laptop that slept after reading the logger's clock fails the test of the arrival stamps.
    details = fault.get("errInfo", {}).get("details", {})
    failed = [clause["details"] for clause in details.get("clausesNotSatisfied", [])] or [details]
    return any("$tsSecond" in str(clause.get("specifiedAs")) for clause in failed)
