"""Reading documents. Where machines write, one may be so malformed that the driver fails on it."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import bson
from bson.errors import InvalidBSON
from pymongo.collection import Collection

from fleet.errors import FleetError
from fleet.formats.codec import Document, NewerFormatError, from_document
from fleet.store.client.connection import CODEC, driver_errors

T = TypeVar("T")

BATCH_SIZE = 2000
# The server stores the id first: its type, name, length and text.
_LEADING_ID = re.compile(rb"\x02_id\0.{4}([ -~]*)\0", re.DOTALL)


def read_batches(collection: Collection[Document], query: Document, **options: Any) -> Iterator[list[Document]]:
    """`find`, in constant memory. A document that cannot be decoded comes with its id alone."""
    with driver_errors(), collection.find_raw_batches(query, **{"batch_size": BATCH_SIZE, **options}) as cursor:
        for batch in cast("Iterator[bytes]", cursor):
            try:
                documents = bson.decode_all(batch, CODEC)
            except InvalidBSON:
                documents = list(_one_by_one(batch))
            yield documents


def read_ahead(batches: Iterator[list[Document]]) -> Iterator[list[Document]]:
    """Fetch the next batch in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        next_batch = pool.submit(next, batches, None)
        while (batch := next_batch.result()) is not None:
            next_batch = pool.submit(next, batches, None)
            yield batch


def read_documents(collection: Collection[Document], query: Document, **options: Any) -> Iterator[Document]:
    for batch in read_batches(collection, query, **options):
        yield from batch


def read_as(document: Document, kind: type[T]) -> T | None:
    """Read a document that a machine wrote. None if it is malformed."""
    try:
        return from_document(document, kind)
    except ValueError:
        return None


def read_managed(document: Document, kind: type[T]) -> T:
    """Read a document that only admins write, or raise: skipping one could undo a revocation or a halt."""
    try:
        return from_document(document, kind)
    except NewerFormatError as error:
        raise FleetError(f"A newer fleet set this logger up (format {error.found}).", "Upgrade fleet here.") from error
    except ValueError as error:
        raise FleetError(
            f"The logger's {kind.__name__} entry {document.get('_id')} cannot be read: {error}.",
            "Upgrade fleet here. If the entry was edited by hand, correct it.",
        ) from error


def _one_by_one(batch: bytes) -> Iterator[Document]:
    start = 0
    while start < len(batch):
        end = start + int.from_bytes(batch[start : start + 4], "little")
        try:
            yield bson.decode(batch[start:end], CODEC)
        except InvalidBSON:
            named = _LEADING_ID.match(batch, start + 4)
            yield {"_id": named[1].decode()} if named else {}
        start = end
