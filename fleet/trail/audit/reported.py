"""The sequence numbers that a machine reported. Without them, a deleted first or last record would leave no gap."""

from typing import NamedTuple

from fleet.store.numbering import Numbering


class Reported(NamedTuple):
    """What a machine reported of one epoch, in a window of time."""

    # Every number from `first` on was delivered in the window, if at all. None where nothing says so.
    first: int | None = None
    # The highest number that it delivered, and the highest that it gave to a record.
    delivered: int = 0
    numbered: int = 0
    # A later epoch has begun, so this one's spool is gone, with whatever still waited in it.
    is_over: bool = False
    # How far these totals grew in the window.
    dropped: int = 0
    rejected: int = 0


def reported_by_epoch(numbering: Numbering) -> dict[str, Reported]:
    return {epoch: _reported(numbering, epoch) for epoch in {*numbering.registered, *numbering.check_ins}}


def _reported(numbering: Numbering, epoch: str) -> Reported:
    start = numbering.registered.get(epoch)
    if epoch not in numbering.check_ins:
        return Reported(None if start is None else start + 1)
    oldest, newest = numbering.check_ins[epoch]
    return Reported(
        first=1 + (oldest.last_seq if start is None else min(start, oldest.last_seq)),
        delivered=newest.shipped_seq,
        numbered=newest.last_seq,
        is_over=any(other.arrived > newest.arrived for other, _ in numbering.check_ins.values()),
        dropped=max(newest.dropped - (0 if start == 0 else oldest.dropped), 0),
        rejected=max(newest.rejected - (0 if start == 0 else oldest.rejected), 0),
    )
