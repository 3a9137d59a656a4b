"""Splitting hosts into waves."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from fleet.config.host import Host

# How many go first, at most, when no host of a profile has yet shown its release to be healthy.
SMALL_WAVE = 3


def share_of(percentage: str, total: int) -> Fraction:
    return Fraction(percentage.removesuffix("%")) * total / 100


def plan_waves(hosts: Sequence[Host], waves: Sequence[str | int]) -> list[list[str]]:
    """The hosts of each wave, by name. Those left over make a last wave, and a wave may be empty.

    A group takes its members, a count that many more, and a percentage fills up to that share of all the hosts.
    """
    left = sorted(hosts)
    planned = []
    for wave in waves:
        if isinstance(wave, int):
            taken = left[:wave]
        elif wave.endswith("%"):
            taken = left[: max(0, math.ceil(share_of(wave, len(hosts))) - (len(hosts) - len(left)))]
        else:
            taken = [host for host in left if wave == "all" or wave in host.groups]
        planned.append([host.name for host in taken])
        names = set(planned[-1])
        left = [host for host in left if host.name not in names]
    return [*planned, [host.name for host in left]] if left else planned


def small_wave(awake: Sequence[str]) -> list[str]:
    """The hosts that stand in for the canaries: a tenth, but at least one and at most SMALL_WAVE."""
    return list(awake[: min(SMALL_WAVE, math.ceil(len(awake) / 10))])


def empty_groups(waves: Sequence[str | int], members: Mapping[str, list[str]]) -> list[str]:
    """The waves that name a group in which the inventory has no host."""
    return [wave for wave in waves if isinstance(wave, str) and not wave.endswith("%") and not members.get(wave)]
