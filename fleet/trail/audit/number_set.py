"""Sets of sequence numbers, kept as runs, so that memory grows with the gaps and not with the records."""

from bisect import bisect_right
from collections.abc import Iterator


class NumberSet:
    def __init__(self) -> None:
        # The start and the end (exclusive) of each run, in order.
        self._edges: list[int] = []

    def __contains__(self, number: int) -> bool:
        return bisect_right(self._edges, number) % 2 == 1

    def add(self, first: int, last: int) -> None:
        """Add every number from `first` to `last`."""
        low, high = bisect_right(self._edges, first - 1), bisect_right(self._edges, last + 1)
        self._edges[low:high] = [edge for edge, place in ((first, low), (last + 1, high)) if place % 2 == 0]

    def runs(self) -> list[tuple[int, int]]:
        """The first and the last number of each run."""
        return [(start, end - 1) for start, end in zip(self._edges[::2], self._edges[1::2], strict=True)]

    def gaps(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """The runs from `first` to `last` that are absent."""
        for start, end in self.runs():
            if first < start and first <= last:
                yield first, min(start - 1, last)
            first = max(first, end + 1)
        if first <= last:
            yield first, last
