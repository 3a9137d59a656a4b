"""The record format, and the bytes that a signature covers (docs/records.md). Light to import: no driver."""

import json
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import UNSET, UnsetType, field

from fleet.errors import FleetError
from fleet.formats.codec import Document, to_document
from fleet.formats.draft import Draft
from fleet.formats.identity import Signer, is_signed_by

RECORD_FORMAT = 1
# The kind is part of the signed bytes, so that a signed document of one kind cannot pass as another.
DocumentKind = Literal["record", "check-in", "registration"]
# Stamped on arrival, and so outside the signature. The logger's validator checks them instead.
ARRIVAL_FIELDS = ("arrived", "received", "at")
# How far ahead of its arrival a record can sort. A clock in the future must not pin it to the top of every list.
CLOCK_LEAD_MS = 60_000

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
# The year 2500.
_LATEST_MS = 16_725_225_600_000
_UNSIGNED = frozenset({"sig", *ARRIVAL_FIELDS})
_canonical = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"), allow_nan=False).encode


class Record(Draft, frozen=True, kw_only=True):
    """A draft inside an envelope, as it is read. Signatures and exports use the document, which may hold more."""

    id: str = field(name="_id")
    v: int
    machine: str
    epoch: str
    # From 1 in each epoch.
    seq: int
    # The machine's clock, in milliseconds since 1970.
    time: int
    host: str
    user: str
    release: str = ""
    scope: str = ""
    # The last part of `workspace`, which differs from one developer's home to the next.
    project: str = ""
    sig: str = ""

    # Stamped on arrival. The logger's clock as a date, which retention needs.
    received: datetime | UnsetType = UNSET
    # What lists sort by: see `sort_time`.
    at: int = 0


def milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def moment_of(time_ms: int) -> datetime:
    """The time as a date. A machine can sign any number, so it is clamped to years that every platform can print."""
    return _EPOCH + _MILLISECOND * (time_ms if 0 <= time_ms < _LATEST_MS else max(0, min(time_ms, _LATEST_MS)))


def project_of(workspace: str) -> str:
    return workspace.replace("\\", "/").rstrip("/").rpartition("/")[2] or workspace


def sort_time(time_ms: int, received_ms: int) -> int:
    """A record's `at`: its own time, but at most a little later than its arrival."""
    return min(time_ms, received_ms + CLOCK_LEAD_MS)


def seal(
    signer: Signer,
    draft: Draft,
    *,
    record_id: str,
    seq: int,
    time_ms: int,
    host: str,
    user: str,
    release: str,
    scope: str,
) -> bytes:
    """A signed record as JSON, which is what the spool keeps."""
    fields = to_document(draft)
    fields.update(_id=record_id, seq=seq, time=time_ms, host=host, user=user, release=release, scope=scope)
    if draft.workspace:
        fields["project"] = project_of(draft.workspace)
    return seal_fields(signer, "record", fields)


def seal_fields(signer: Signer, kind: DocumentKind, fields: Document) -> bytes:
    body = _body({**fields, "v": RECORD_FORMAT, "machine": signer.machine, "epoch": signer.epoch})
    return b'%s,"sig":"%s"}' % (body[:-1], signer.sign(_heading(kind) + body).encode())


def unseal(sealed: bytes) -> Document:
    """Every field of a sealed record, known to us or not. This does not check its signature."""
    try:
        record: Document = json.loads(sealed.decode())
        version = record["v"]
        known = version <= RECORD_FORMAT
    except (ValueError, LookupError, TypeError, RecursionError):
        raise FleetError("A spooled record is damaged.", "Check this machine's disk.") from None
    if not known:
        raise FleetError(f"A spooled record has format {version}, from a newer fleet.", "Upgrade fleet.")
    return record


def signature_holds(kind: DocumentKind, document: Document, public_key: str) -> bool:
    """Whether that key signed exactly these fields. `document` can be anything that a collection holds."""
    signature = document.get("sig")
    try:
        body = _body({key: value for key, value in document.items() if key not in _UNSIGNED})
    except (TypeError, ValueError, RecursionError):
        return False
    return isinstance(signature, str) and is_signed_by(public_key, _heading(kind) + body, signature)


def _heading(kind: DocumentKind) -> bytes:
    return b"cursor-fleet %s\n" % kind.encode()


def _body(fields: Document) -> bytes:
    # The OS can give a user or host name with lone surrogates, which no database takes.
    return _canonical(fields).encode(errors="replace")
