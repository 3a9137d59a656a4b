"""Which records a reader wants: as a query for the logger, and as a test for the local trail."""

import re
from datetime import datetime
from typing import NamedTuple

from fleet.errors import UsageError
from fleet.formats.codec import Document
from fleet.formats.record import milliseconds, project_of
from fleet.store.client.connection import Database
from fleet.store.registry import find_machines
from fleet.trail.trust import Entry

DECISIONS = ("allow", "ask", "deny", "monitor")
SEARCHED_FIELDS = ("command", "text", "path", "input", "edits", "output", "error")
MAX_VALUE_LENGTH = 2000


class Filter(NamedTuple):
    """Every value is plain text, never a pattern or an operator. "" means any."""

    # Both with a time zone. `until` itself is left out.
    since: datetime | None = None
    until: datetime | None = None
    # A label, a host name, or the start of an id.
    machine: str = ""
    # An OS user, or Cursor's e-mail.
    user: str = ""
    # A whole path, or the name of its last folder.
    workspace: str = ""
    event: str = ""
    tool: str = ""
    # One of DECISIONS. monitor: a rule matched, and the action went ahead.
    decision: str = ""
    # Any rule that matched, not only the one that decided.
    rule: str = ""
    # Anywhere in SEARCHED_FIELDS, in either case.
    text: str = ""
    conversation: str = ""
    # Self-tests are left out unless this is set, or `event` is "probe".
    probes: bool = False


_ALLOWED = Filter(decision="allow")


def check_filter(wanted: Filter) -> None:
    for name, value in wanted._asdict().items():
        if isinstance(value, str) and (len(value) > MAX_VALUE_LENGTH or re.search("[\0\ud800-\udfff]", value)):
            raise UsageError(f"The {name} filter is too long, or is not text.", "Give up to 2,000 characters of UTF-8.")
    if wanted.decision and wanted.decision not in DECISIONS:
        raise UsageError(f'"{wanted.decision}" is not a decision.', f"Use one of {', '.join(DECISIONS)}.")
    if wanted.since and wanted.until and wanted.since >= wanted.until:
        raise UsageError("The time window ends before it starts.", "Make `since` earlier than `until`.")


def query_for(db: Database, wanted: Filter) -> Document:
    check_filter(wanted)
    query: Document = dict(_equalities(wanted))
    bounds = (("$gte", wanted.since), ("$lt", wanted.until))
    if window := {operator: milliseconds(moment) for operator, moment in bounds if moment}:
        query["at"] = window
    if wanted.machine:
        query["machine"] = {"$in": [machine.id for machine in find_machines(db, wanted.machine)]}
    if wanted.rule:
        query["rules"] = wanted.rule
    if wanted.decision == "monitor":
        query["rule"] = {"$exists": True}
    if not (wanted.event or wanted.probes):
        query["event"] = {"$ne": "probe"}
    choices: list[list[Document]] = []
    if wanted.user:
        choices.append([{field: wanted.user} for field in _user_fields(wanted.user)])
    if wanted.text:
        choices.append([{field: {"$regex": re.escape(wanted.text), "$options": "i"}} for field in SEARCHED_FIELDS])
    return {**query, "$and": [{"$or": choice} for choice in choices]} if choices else query


def hint_for(wanted: Filter) -> Document:
    """Options for `query_for`'s query. Left to itself, the server would race other indexes against that of time."""
    has_own_index = wanted._replace(since=None, until=None, text="", probes=False) not in (Filter(), _ALLOWED)
    return {} if has_own_index else {"hint": "time"}


def matches(wanted: Filter, entry: Entry) -> bool:
    record = entry.document
    name = wanted.machine.lower()
    texts = (record.get(field, "") for field in SEARCHED_FIELDS)
    return (
        all(record.get(field) == value for field, value in _equalities(wanted).items())
        and (not wanted.since or record["time"] >= milliseconds(wanted.since))
        and (not wanted.until or record["time"] < milliseconds(wanted.until))
        and (
            name in ("", entry.name.lower(), record["host"].lower())
            or (len(name) >= 8 and record["machine"].startswith(name))
        )
        and (not wanted.rule or wanted.rule in record.get("rules", ()))
        and (wanted.decision != "monitor" or "rule" in record)
        and bool(wanted.event or wanted.probes or record["event"] != "probe")
        and (not wanted.user or any(record.get(field) == wanted.user for field in _user_fields(wanted.user)))
        and (not wanted.text or any(wanted.text.lower() in text.lower() for text in texts))
    )


def _equalities(wanted: Filter) -> dict[str, str]:
    project = project_of(wanted.workspace)
    workspace = wanted.workspace.rstrip("/\\")
    fields = {
        "event": wanted.event,
        "tool": wanted.tool,
        "conversation": wanted.conversation,
        "decision": "allow" if wanted.decision == "monitor" else wanted.decision,
        "project": project,
        "workspace": "" if workspace == project else workspace,
    }
    return {field: value for field, value in fields.items() if value}


def _user_fields(user: str) -> tuple[str, ...]:
    # The names of directory accounts can have an @ too.
    return ("user", "email") if "@" in user else ("user",)
