"""A host of the inventory, whose groups choose its profile."""

from typing import NamedTuple


class Host(NamedTuple):
    name: str
    # Parent groups too, sorted, without `all`. A host in no other group is in `ungrouped`.
    groups: list[str]
