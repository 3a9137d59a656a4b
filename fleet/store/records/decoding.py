"""From stored documents to typed records."""

from collections.abc import Sequence

from bson import Timestamp
from msgspec import UNSET, UnsetType

from fleet.formats.codec import Document, from_document, readable_fields
from fleet.formats.record import Record
from fleet.store.reading import read_as

_EMPTY_ENVELOPE: Document = {
    **dict.fromkeys(("_id", "machine", "epoch", "host", "user", "event"), ""),
    **dict.fromkeys(("v", "seq", "time"), 0),
}


class StoredRecord(Record, frozen=True, kw_only=True, gc=False):
    # The logger's own stamp, which orders arrivals.
    arrived: Timestamp | UnsetType = UNSET


def decode_records(documents: list[Document]) -> Sequence[StoredRecord | None]:
    """One for each document: None if it is malformed."""
    try:
        # All at once is much quicker, and a malformed one is rare.
        return from_document(documents, list[StoredRecord])
    except ValueError:
        return [read_as(document, StoredRecord) for document in documents]


def decode_malformed(document: Document) -> tuple[StoredRecord, Document]:
    """The fields that can be read, both as a record and as a document."""
    readable = _EMPTY_ENVELOPE | readable_fields(document, StoredRecord)
    return from_document(readable, StoredRecord), readable
