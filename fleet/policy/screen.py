"""Finding out in one pass which of many RE2 patterns are worth searching a text for."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import re2

DEFAULT_MEMORY = 8 << 20
# RE2 reports running out of memory as no match. Every text matches this, so an empty answer shows the failure.
_ANY_TEXT = rb"\A"


class Screen:
    def __init__(self, patterns: Sequence[bytes], memory: int = DEFAULT_MEMORY) -> None:
        self._count = len(patterns)
        self._set = re2.Set.SearchSet(_options(memory))
        try:
            for pattern in (*patterns, _ANY_TEXT):
                self._set.Add(pattern)
            self._set.Compile()
        except re2.error:
            self._set = None

    def candidates(self, text: bytes) -> Sequence[int]:
        """The indexes of the patterns that occur in `text`, or of all of them where they are too large for one pass."""
        found = self._set and self._set.Match(text)
        return [index for index in found if index < self._count] if found else range(self._count)


@lru_cache(maxsize=4096)
def compiled(pattern: bytes) -> Any:
    """One pattern on its own. Its search falls back on a slower method when memory is short, and never gives up."""
    return re2.compile(pattern, _options(DEFAULT_MEMORY))


def _options(memory: int) -> Any:
    options = re2.Options()
    options.max_mem, options.log_errors = memory, False
    return options
