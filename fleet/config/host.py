"""A host of the inventory, whose groups choose its profile."""

from typing import NamedTuple


class Host(NamedTuple):
    name: str
    # Parent groups too, sorted, without `all` and `ungrouped`.
    groups: list[str]
