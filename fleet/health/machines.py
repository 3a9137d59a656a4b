"""Listing, approving and retiring machines in the logger's registry. approval.py decides which keys are meant."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from fleet.health.approval import Choice, choose_to_approve, choose_to_retire
from fleet.store import registry
from fleet.store.checkins import latest_check_ins
from fleet.store.client.connection import Database
from fleet.store.registry import Machine

# Each write waits for the logger's journal, which commits several at a time.
WRITERS = 16


def machines_by_name(db: Database, *, only_unconfirmed: bool) -> list[Machine]:
    machines = [each for each in registry.list_machines(db) if each.state == "unconfirmed" or not only_unconfirmed]
    return sorted(machines, key=lambda machine: (machine.label, machine.since))


def approve_machines(
    db: Database, names: Sequence[str], *, from_file: bool, replace: bool, label: str | None, check: bool
) -> list[Choice]:
    """Approves the keys that the names clearly mean. With `check`, it only says which."""
    machines = registry.list_machines(db)
    seen = _last_seen_of_holders(db, machines, label)
    choices = choose_to_approve(machines, names, seen, from_file=from_file, replace=replace, label=label)
    if not check:
        _apply(db, registry.approve, choices)
    return choices


def retire_machines(db: Database, names: Sequence[str], *, check: bool) -> list[Choice]:
    """Retires the keys that the names clearly mean. With `check`, it only says which."""
    choices = choose_to_retire(registry.list_machines(db), names)
    if not check:
        _apply(db, registry.retire, choices)
    return choices


def has_failed(choices: Sequence[Choice], *, from_file: bool) -> bool:
    """Whether a name was refused or unknown. An MDM's export may hold unknown names, as long as not all are."""
    outcomes = {choice.outcome for choice in choices}
    return "refused" in outcomes or outcomes == {"unknown"} or ("unknown" in outcomes and not from_file)


def _last_seen_of_holders(db: Database, machines: Sequence[Machine], label: str | None) -> dict[str, datetime]:
    """The time of the newest check-in, by id, of each approved machine whose name another key may take."""
    claimed = {machine.label.casefold() for machine in machines if machine.state != "bound"}
    claimed.add((label or "").casefold())
    holders = {each.id: each.public_key for each in machines if each.label.casefold() in claimed and each.confirmed}
    return {machine: check_in.seen for machine, check_in in latest_check_ins(db, holders).items()}


def _apply(db: Database, change: Callable[[Database, Machine], None], choices: list[Choice]) -> None:
    chosen = {choice.machine.id: choice.machine for choice in choices if choice.machine and choice.outcome == "chosen"}
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(lambda machine: change(db, machine), chosen.values()))
