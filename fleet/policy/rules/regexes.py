"""Searching a text for many RE2 patterns in one pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from fleet.policy.context import RuleContext
from fleet.policy.rules.guard import Matcher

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
                text = context.field(field)
                hits = context.regex_hits[field] = found_in(text.encode(errors="replace"), patterns) if text else set()
            return _first_match(pattern, context.field(field)) if index in hits else None

        return check


def found_in(text: bytes, patterns: Sequence[str]) -> set[int]:
    """The indexes of the patterns that occur in `text`."""
    return set(_search_set(tuple(patterns)).Match(text) or ())


@lru_cache(maxsize=64)
def _search_set(patterns: tuple[str, ...]) -> Any:
    import re2

    options = re2.Options()
    options.max_mem = _SET_MEMORY
    search = re2.Set.SearchSet(options)
    for pattern in patterns:
        search.Add(pattern.encode())
    search.Compile()
    return search


def _first_match(pattern: str, text: str) -> str:
    import re2

    match = re2.search(pattern.encode(), text.encode(errors="replace"))
    return str(match[0].decode(errors="replace")) or pattern
