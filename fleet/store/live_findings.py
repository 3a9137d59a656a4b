"""What `fleet verify --live` last found wrong on each host, kept for the commands that go by check-ins."""

from collections.abc import Collection, Mapping
from datetime import datetime

from msgspec import Struct, field
from pymongo import ReplaceOne

from fleet.formats.checkin import Problem
from fleet.formats.codec import to_document
from fleet.store.client.collections import LIVE_FINDINGS
from fleet.store.client.connection import Database, driver_errors
from fleet.store.reading import read_managed


class LiveFinding(Struct, frozen=True):
    # Its name in the inventory.
    host: str = field(name="_id")
    # By the logger's clock.
    at: datetime
    problems: list[Problem]


@driver_errors()
def read_live_findings(db: Database) -> dict[str, LiveFinding]:
    return {entry["_id"]: read_managed(entry, LiveFinding) for entry in db[LIVE_FINDINGS].find()}


@driver_errors()
def save_live_findings(db: Database, found: Mapping[str, list[Problem]], at: datetime) -> None:
    findings = [LiveFinding(host, at, problems) for host, problems in found.items()]
    if writes := [ReplaceOne({"_id": each.host}, to_document(each), upsert=True) for each in findings]:
        db[LIVE_FINDINGS].bulk_write(writes)


@driver_errors()
def clear_live_findings(db: Database, hosts: Collection[str]) -> None:
    if hosts:
        db[LIVE_FINDINGS].delete_many({"_id": {"$in": [*hosts]}})
