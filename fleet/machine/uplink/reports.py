"""Signing and sending what a machine says about itself: its registration and its check-ins."""

import hashlib
import secrets
import time

from fleet.formats.checkin import Health, Registration
from fleet.formats.codec import from_document, to_document
from fleet.formats.identity import Signer
from fleet.formats.record import seal_fields
from fleet.machine.uplink.interface import Uplink


def register(uplink: Uplink, signer: Signer, health: Health) -> None:
    """Publish the public key, once for each epoch however often this is called. Call it before sending records."""
    # The same each time, yet no other machine can work it out and take it first.
    own_id = hashlib.sha256(signer.sign(b"cursor-fleet registration id\n" + signer.epoch.encode()).encode())
    registration = from_document({**to_document(health), "public_key": signer.public_key}, Registration)
    fields = {**to_document(registration), "_id": own_id.hexdigest()[:32], "time": time.time_ns() // 10**6}
    uplink.register(seal_fields(signer, "registration", fields))


def check_in(uplink: Uplink, signer: Signer, health: Health) -> int:
    """Send a check-in. Returns this machine's clock minus the logger's, in seconds.

    That skew is measured each time, so that the signed time and skew together date the check-in.
    """
    logger_ms, time_ms = uplink.time_ms(), time.time_ns() // 10**6
    skew_s = round((time_ms - logger_ms) / 1000)
    fields = {**to_document(health), "_id": secrets.token_hex(16), "time": time_ms, "clock_skew_s": skew_s}
    uplink.check_in(seal_fields(signer, "check-in", fields))
    return skew_s
