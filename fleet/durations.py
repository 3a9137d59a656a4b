"""Lengths of time as people write them: 90s, 15m, 2h, 7d, 2w, 1h30m."""

import re
from datetime import timedelta

from fleet.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"([0-9]{1,5}(?:\.[0-9]+)?) ?([smhdw])"


def parse_duration(text: str) -> timedelta:
    spelled = text.strip().lower()
    if not re.fullmatch(rf"(?:{_PART} ?){{1,5}}", spelled):
        raise UsageError(f'"{text}" is not a length of time.', "Write a number and a unit, such as 30m, 2h or 7d.")
    return timedelta(seconds=sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, spelled)))
