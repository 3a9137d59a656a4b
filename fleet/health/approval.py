"""Deciding which keys to approve or retire, given names or ids. No I/O.

A key that registers itself can claim any name, so an ambiguous name is refused.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import structs

from fleet.store.registry import MIN_ID_LENGTH, Machine


class Choice(NamedTuple):
    """What to do about one name."""

    name: str
    # chosen: act on `machine`. unchanged: it is already in that state.
    outcome: Literal["chosen", "unchanged", "unknown", "refused"]
    machine: Machine | None = None
    reason: str = ""


class MachineIndex:
    """An index of the registry by id, label and host name, so that a list of 10,000 names is quick."""

    def __init__(self, machines: Iterable[Machine]) -> None:
        self._index: defaultdict[tuple[str, str], list[Machine]] = defaultdict(list)
        for machine in machines:
            names = (machine.label, machine.host)
            keys = {("id", machine.id[:MIN_ID_LENGTH]), ("label", machine.label.casefold())}
            keys |= {("whole", _normalized(name)) for name in names} | {
                ("short", _normalized(_without_domain(name))) for name in names
            }
            for key in keys:
                self._index[key].append(machine)

    def with_id(self, name: str) -> list[Machine]:
        alike = self._index.get(("id", name[:MIN_ID_LENGTH].lower()), [])
        return [machine for machine in alike if machine.id.startswith(name.lower())]

    def labelled(self, name: str) -> list[Machine]:
        return self._index.get(("label", name.casefold()), [])

    def named(self, name: str) -> list[Machine]:
        """The machines with this label or host name. Either name may lack its domain, but two domains must match."""
        keys = [
            ("whole", _normalized(name)),
            ("short", _normalized(name)),
            ("whole", _normalized(_without_domain(name))),
        ]
        return self.labelled(name) or next((self._index[key] for key in keys if key[1] and key in self._index), [])


def choose_to_approve(
    machines: Sequence[Machine],
    names: Iterable[str],
    seen: Mapping[str, datetime],
    *,
    from_file: bool,
    replace: bool,
    label: str | None = None,
) -> list[Choice]:
    """One choice for each name. `seen` has the time of each key's newest check-in.

    The admin has not looked at each name `from_file`, so those bring back no retired machine, and take an approved
    machine's name only with `replace`.
    """
    index = MachineIndex(machines)
    choices = []
    for name in names:
        by_id = index.with_id(name)
        choice = _candidate(name, by_id or index.named(name), from_file=from_file and not by_id)
        if label and choice.machine and choice.outcome != "refused":
            choice = Choice(name, "chosen", structs.replace(choice.machine, label=label))
        if choice.outcome == "chosen" and (key := choice.machine):
            holders = [each for each in index.labelled(key.label) if each.state == "bound" and each.id != key.id]
            if reason := "" if by_id else _name_conflict(holders, key, seen, replace=replace or not from_file):
                choice = choice._replace(outcome="refused", reason=reason)
            elif holders:
                # Take the label as the holder spells it, or both keys would stay approved.
                successor = structs.replace(key, label=holders[0].label)
                choice = Choice(name, "chosen", successor, f"It replaces {holders[0].id[:12]}.")
        choices.append(choice)
    return _one_key_for_each_label(choices)


def choose_to_retire(machines: Sequence[Machine], names: Iterable[str]) -> list[Choice]:
    index = MachineIndex(machines)
    choices = []
    for name in names:
        found = index.with_id(name) or index.named(name)
        expected = [machine for machine in found if machine.state in ("bound", "unconfirmed")]
        if len(expected) > 1:
            choices.append(_ambiguous(name, expected))
        elif expected:
            choices.append(Choice(name, "chosen", expected[0]))
        else:
            choices.append(_nothing_to_do(name, found))
    return choices


def _candidate(name: str, found: list[Machine], *, from_file: bool) -> Choice:
    waiting = [machine for machine in found if machine.state == "unconfirmed"]
    bound = [machine for machine in found if machine.state == "bound"]
    if not waiting and not bound and not from_file:
        waiting = [machine for machine in found if machine.state == "retired"] or found
    if len(waiting) > 1:
        return _ambiguous(name, waiting)
    if waiting and waiting[0].state == "revoked":
        return Choice(name, "refused", waiting[0], "Its key was revoked, and stays so. Reinstall fleet there.")
    return Choice(name, "chosen", waiting[0]) if waiting else _nothing_to_do(name, bound or found)


def _name_conflict(holders: list[Machine], newcomer: Machine, seen: Mapping[str, datetime], *, replace: bool) -> str:
    for holder in holders:
        by_id = f"`fleet machines approve {newcomer.id[:12]}`"
        if seen.get(holder.id, newcomer.since) > newcomer.since:
            return f"An approved machine of that name has reported since. If this one replaces it, run {by_id}."
        if not replace:
            return f"An approved machine has that name. If it was reinstalled, add --replace or run {by_id}."
    return ""


def _one_key_for_each_label(choices: list[Choice]) -> list[Choice]:
    """Refuses the choices that share a label, since the second key would silently replace the first."""
    keys: defaultdict[str, dict[str, Machine]] = defaultdict(dict)
    for choice in choices:
        if choice.outcome == "chosen" and choice.machine:
            keys[choice.machine.label.casefold()][choice.machine.id] = choice.machine
    rivals = {own_id: alike.values() for alike in keys.values() if len(alike) > 1 for own_id in alike}
    return [
        _ambiguous(choice.name, rivals[choice.machine.id]) if choice.machine and choice.machine.id in rivals else choice
        for choice in choices
    ]


def _ambiguous(name: str, machines: Iterable[Machine]) -> Choice:
    ids = ", ".join(sorted(machine.id[:12] for machine in machines)[:10])
    reason = f"Several keys have that name: {ids}. Name one by its id, which `fleet doctor` shows on the machine."
    return Choice(name, "refused", None, reason)


def _nothing_to_do(name: str, found: list[Machine]) -> Choice:
    if not found:
        return Choice(
            name, "unknown", None, "No such machine has registered. `fleet machines list` shows those that have."
        )
    newest = max(found, key=lambda machine: machine.since)
    return Choice(name, "unchanged", newest, f"It is {'approved' if newest.state == 'bound' else newest.state}.")


def _without_domain(name: str) -> str:
    return name if name.replace(".", "").isdigit() else name.partition(".")[0]


def _normalized(name: str) -> str:
    """The name in one spelling: an MDM's "Lab's MacBook Pro" is the host Labs-MacBook-Pro.local."""
    return re.sub(r"[\W_]+", "-", re.sub("['’]", "", name.casefold().removesuffix(".local"))).strip("-")
