"""Which keys a list of names stands for. A key that registers itself can claim any name, so doubt means no."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import structs

from fleet.store.registry import Machine

MIN_ID_LENGTH = 8


class Choice(NamedTuple):
    name: str
    # chosen: act on `machine`. unchanged: it already is as wanted.
    outcome: Literal["chosen", "unchanged", "unknown", "refused"]
    machine: Machine | None = None
    reason: str = ""


class Directory:
    """The registry, looked up as quickly for 10,000 names as for one."""

    def __init__(self, machines: Iterable[Machine]) -> None:
        self._index: defaultdict[tuple[str, str], list[Machine]] = defaultdict(list)
        for machine in machines:
            names = (machine.label, machine.host)
            keys = {("id", machine.id[:MIN_ID_LENGTH]), ("label", machine.label.casefold())}
            keys |= {("whole", _spelled(name)) for name in names} | {
                ("short", _spelled(_short(name))) for name in names
            }
            for key in keys:
                self._index[key].append(machine)

    def with_id(self, name: str) -> list[Machine]:
        alike = self._index.get(("id", name[:MIN_ID_LENGTH].lower()), [])
        return [machine for machine in alike if machine.id.startswith(name.lower())]

    def labelled(self, name: str) -> list[Machine]:
        return self._index.get(("label", name.casefold()), [])

    def named(self, name: str) -> list[Machine]:
        """Either side may lack the domain, but two domains must agree."""
        keys = [("whole", _spelled(name)), ("short", _spelled(name)), ("whole", _spelled(_short(name)))]
        return self.labelled(name) or next((self._index[key] for key in keys if key[1] and key in self._index), [])


def choose_to_approve(
    machines: Sequence[Machine],
    names: Iterable[str],
    seen: Mapping[str, datetime],
    *,
    listed: bool,
    replace: bool,
    label: str | None = None,
) -> list[Choice]:
    """`seen` has each key's newest check-in. Names that are `listed` come from an export, not from a decision each."""
    directory = Directory(machines)
    choices = []
    for name in names:
        by_id = directory.with_id(name)
        choice = _candidate(name, by_id or directory.named(name), listed=listed and not by_id)
        if label and choice.machine and choice.outcome != "refused":
            choice = Choice(name, "chosen", structs.replace(choice.machine, label=label))
        if choice.outcome == "chosen" and (key := choice.machine):
            holders = [each for each in directory.labelled(key.label) if each.state == "bound" and each.id != key.id]
            if reason := "" if by_id else _holds_the_name(holders, key, seen, replace=replace or not listed):
                choice = choice._replace(outcome="refused", reason=reason)
            elif holders:
                # In the holder's spelling, or both would stay approved.
                successor = structs.replace(key, label=holders[0].label)
                choice = Choice(name, "chosen", successor, f"It replaces {holders[0].id[:12]}.")
        choices.append(choice)
    return _one_key_for_each_label(choices)


def choose_to_retire(machines: Sequence[Machine], names: Iterable[str]) -> list[Choice]:
    directory = Directory(machines)
    choices = []
    for name in names:
        found = directory.with_id(name) or directory.named(name)
        expected = [machine for machine in found if machine.state in ("bound", "unconfirmed")]
        if len(expected) > 1:
            choices.append(_ambiguous(name, expected))
        elif expected:
            choices.append(Choice(name, "chosen", expected[0]))
        else:
            choices.append(_settled(name, found))
    return choices


def _candidate(name: str, found: list[Machine], *, listed: bool) -> Choice:
    waiting = [machine for machine in found if machine.state == "unconfirmed"]
    bound = [machine for machine in found if machine.state == "bound"]
    if not waiting and not bound and not listed:
        waiting = [machine for machine in found if machine.state == "retired"] or found
    if len(waiting) > 1:
        return _ambiguous(name, waiting)
    if waiting and waiting[0].state == "revoked":
        return Choice(name, "refused", waiting[0], "Its key was revoked, and stays so. Reinstall fleet there.")
    return Choice(name, "chosen", waiting[0]) if waiting else _settled(name, bound or found)


def _holds_the_name(holders: list[Machine], newcomer: Machine, seen: Mapping[str, datetime], *, replace: bool) -> str:
    for holder in holders:
        by_id = f"`fleet machines approve {newcomer.id[:12]}`"
        if seen.get(holder.id, newcomer.since) > newcomer.since:
            return f"An approved machine of that name has reported since. If this one replaces it, run {by_id}."
        if not replace:
            return f"An approved machine has that name. If it was reinstalled, add --replace or run {by_id}."
    return ""


def _one_key_for_each_label(choices: list[Choice]) -> list[Choice]:
    """Approving a second key of one name would silently replace the first."""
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


def _settled(name: str, found: list[Machine]) -> Choice:
    if not found:
        return Choice(
            name, "unknown", None, "No such machine has registered. `fleet machines list` shows those that have."
        )
    newest = max(found, key=lambda machine: machine.since)
    return Choice(name, "unchanged", newest, f"It is {'approved' if newest.state == 'bound' else newest.state}.")


def _short(name: str) -> str:
    return name if name.replace(".", "").isdigit() else name.partition(".")[0]


def _spelled(name: str) -> str:
    """As a host name. A Mac that an MDM shows as "Lab's MacBook Pro" calls itself Labs-MacBook-Pro.local."""
    return re.sub(r"[\W_]+", "-", re.sub("['’]", "", name.casefold().removesuffix(".local"))).strip("-")
