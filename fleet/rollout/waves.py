"""Splitting hosts into waves, and how many of them may fail."""

import math
from collections.abc import Sequence
from fractions import Fraction

from fleet.config.host import Host

# What goes first when no host has yet shown the release to be healthy.
SMALL_WAVE = 3


def _share(percentage: str, total: int) -> Fraction:
    return Fraction(percentage.removesuffix("%")) * total / 100


def plan_waves(hosts: Sequence[Host], waves: Sequence[str | int]) -> list[list[str]]:
    """A group takes its members, a count that many more, and a percentage fills up to that share of all the hosts.

    Hosts go by name, and those left over make a last wave. A wave may be empty.
    """
    left = sorted(hosts)
    planned = []
    for wave in waves:
        if isinstance(wave, int):
            taken = left[:wave]
        elif wave.endswith("%"):
            taken = left[: max(0, math.ceil(_share(wave, len(hosts))) - (len(hosts) - len(left)))]
        else:
            taken = [host for host in left if wave == "all" or wave in host.groups]
        planned.append([host.name for host in taken])
        names = set(planned[-1])
        left = [host for host in left if host.name not in names]
    return [*planned, [host.name for host in left]] if left else planned


def small_wave(awake: Sequence[str]) -> list[str]:
    """A tenth of them, but at least one and at most a few."""
    return list(awake[: min(SMALL_WAVE, math.ceil(len(awake) / 10))])


def allowed_failures(max_failures: str | int, tried: int) -> int:
    return max_failures if isinstance(max_failures, int) else math.floor(_share(max_failures, tried))
