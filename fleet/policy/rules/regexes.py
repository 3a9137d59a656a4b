"""Searching a text for many RE2 patterns in one pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from fleet.policy.context import RuleContext
from fleet.policy.rules.guard import Matcher

if TYPE_CHECKING:
    from fleet.policy.screen import Screen

_SET_MEMORY = 64 << 20


class Regexes:
    """The admin's patterns, by field. None is compiled before an event has its field."""

    def __init__(self) -> None:
        self._patterns: dict[str, list[str]] = {}

    def add(self, field: str, pattern: str) -> Matcher:
        patterns = self._patterns.setdefault(field, [])
        index = len(patterns)
        patterns.append(pattern)

        def check(context: RuleContext) -> str | None:
            hits = context.regex_hits.get(field)
            if hits is None:
                hits = context.regex_hits[field] = _candidates(context.field(field), patterns)
            return _first_match(pattern, context.field(field)) if index in hits else None

        return check


def found_in(text: bytes, patterns: Sequence[str]) -> set[int]:
    """The indexes of the patterns that occur in `text`."""
    from fleet.policy.screen import compiled

    return {
        index for index in _screen(tuple(patterns)).candidates(text) if compiled(patterns[index].encode()).search(text)
    }


def _candidates(text: str, patterns: list[str]) -> set[int]:
    return set(_screen(tuple(patterns)).candidates(text.encode(errors="replace"))) if text else set()


@lru_cache(maxsize=64)
def _screen(patterns: tuple[str, ...]) -> "Screen":
    from fleet.policy.screen import Screen

    return Screen([pattern.encode() for pattern in patterns], _SET_MEMORY)


def _first_match(pattern: str, text: str) -> str | None:
    from fleet.policy.screen import compiled

    match = compiled(pattern.encode()).search(text.encode(errors="replace"))
    return (str(match[0].decode(errors="replace")) or pattern) if match else None
