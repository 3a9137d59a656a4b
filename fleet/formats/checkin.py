"""What a machine says of itself: at start, on a change of health, and every five minutes."""

from typing import Literal, TypedDict


class Problem(TypedDict):
    # drift: our files were changed and could not be repaired. cursor-rejects: Cursor discards hooks.json.
    # unknown-shape: Cursor sends payloads that we do not know. spool: it is full, corrupt or unwritable.
    code: Literal["drift", "cursor-rejects", "unknown-shape", "spool", "policy", "keyring", "webhook"]
    cause: str


class Health(TypedDict):
    """The body of a check-in. Sealing adds the machine's id, its epoch, the time and the signature."""

    host: str
    label: str
    groups: list[str]
    os: str
    arch: str
    scope: str
    version: str
    release: str
    runtime: str
    account: str
    # Random for each start of the service. Two that overlap in time are clones with one identity.
    instance: str
    # The last number given to a record, and the number up to which the logger has taken or refused every record.
    last_seq: int
    shipped_seq: int
    backlog: int
    backlog_age_s: int
    # Totals for this epoch: events dropped at the spool's cap, which get no number, and records the logger refused.
    dropped: int
    rejected: int
    # The machine's clock minus the logger's.
    clock_skew_s: int
    # Seconds since 1970, or 0.
    paused_until: int
    cursor_version: str
    problems: list[Problem]
