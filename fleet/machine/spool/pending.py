"""A record that has no number or signature yet, and the form that it has in the inbox and while it awaits a key."""

import json
import os
import re
import time
from functools import cache
from typing import Any, Literal, NamedTuple, cast, get_args, get_origin, get_type_hints

from fleet.formats.draft import Draft

PENDING_FORMAT = 1
# Only the install's owner may record these.
OWN_EVENTS = frozenset({"tamper", "pause", "resume", "dropped", "install", "uninstall"})
_MAX_TIME_MS = 253_402_300_799_000  # The end of the year 9999.
_UNSTORABLE = r"[\x00\ud800-\udfff]"


class Pending(NamedTuple):
    id: str
    time_ms: int
    user: str
    release: str
    draft: Draft


class NewerFormatError(ValueError):
    """A later version wrote it, so it is left as it is."""


def own_event(draft: Draft, user: str = "", release: str = "") -> Pending:
    return Pending(os.urandom(16).hex(), time.time_ns() // 1_000_000, user, release, draft)


def pack(record: Pending) -> bytes:
    """Without the user, whom a reader takes from a source that it can trust."""
    fields = {"id": record.id, "time_ms": record.time_ms, "release": record.release, "draft": record.draft}
    return json.dumps({"format": PENDING_FORMAT, **fields}).encode()


def unpack(content: bytes, user: str) -> Pending:
    """Any user can write to the inbox, so every field is checked. Raises ValueError."""
    try:
        saved = json.loads(content)
        if saved["format"] > PENDING_FORMAT:
            raise NewerFormatError
        record = Pending(saved["id"], saved["time_ms"], user, saved["release"], _checked_draft(saved["draft"]))
        is_sound = re.fullmatch("[0-9a-f]{32}", record.id) and re.fullmatch("[0-9a-f]{0,64}", record.release)
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("not a record") from error
    if not (is_sound and _fits(record.time_ms, int) and 0 <= record.time_ms <= _MAX_TIME_MS):
        raise ValueError("not a record")
    return record


def _checked_draft(draft: Any) -> Draft:
    """Raises ValueError unless it keeps the promises that `Draft` makes. Fields of a later version are left out."""
    if not isinstance(draft, dict) or not draft.get("event"):
        raise ValueError("a record needs an event")
    known = {name: value for name, value in draft.items() if name in _draft_types()}
    if wrong := [name for name, value in known.items() if not _fits(value, _draft_types()[name])]:
        raise ValueError(f"the field {wrong[0]} has a value that cannot be stored")
    return cast(Draft, known)


@cache
def _draft_types() -> dict[str, Any]:
    return get_type_hints(Draft)


def _fits(value: Any, kind: Any) -> bool:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(key.isidentifier() and _fits(value[key], arguments[1]) for key in value)
    if kind is int:
        return type(value) is int and abs(value) < 1 << 63
    return isinstance(value, kind) and not (isinstance(value, str) and re.search(_UNSTORABLE, value))
