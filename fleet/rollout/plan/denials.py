"""Whether the machines that a rollout moved deny far more than is usual. docs/rollout.md explains the test."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fleet.wording import counted

# Only a machine's newest actions count, so that one busy agent cannot outweigh the others.
ACTIONS_PER_MACHINE = 50
# Fewer denials than this are never a jump.
MIN_DENIALS = 10
# Fewer actions than this say too little to compare with.
MIN_ACTIONS = 20
# A jump is to at least this share of all actions, and to this many times the usual share.
MIN_SHARE = 0.1
JUMP_FACTOR = 3
# In standard deviations: how far the share must be beyond that.
_CONFIDENCE = 3


class Decisions(NamedTuple):
    """Of the actions that a hook could have stopped."""

    actions: int = 0
    denied: int = 0

    @property
    def share(self) -> float:
        return self.denied / self.actions if self.actions else 0.0


def total(machines: Iterable[Decisions]) -> Decisions:
    return Decisions(*map(sum, zip(*machines, strict=True)))


def wave_decisions(machines: Collection[Decisions]) -> Decisions:
    """Their total, without the machine with the most denials if the others were active enough to go by."""
    others = total(sorted(machines, key=lambda machine: machine.denied)[:-1])
    return others if others.actions >= MIN_ACTIONS else total(machines)


def is_jump(wave: Decisions, usual: Decisions) -> bool:
    # Where much is denied anyway, halfway to everything is a jump too.
    limit = max(MIN_SHARE, min(JUMP_FACTOR * usual.share, (1 + usual.share) / 2))
    return wave.denied >= MIN_DENIALS and _lowest_likely_share(wave) > limit


def why_denials_halt(profile: str, wave: Decisions, unmoved: Decisions, earlier: Decisions) -> str:
    """The reason to halt and undo, or "". `earlier` is of the moved machines themselves, before they moved."""
    if unmoved.actions >= MIN_ACTIONS:
        usual, against = unmoved, f"against {unmoved.share:.0%} on those that have not moved"
    elif earlier.actions >= MIN_ACTIONS:
        usual, against = earlier, f"against {earlier.share:.0%} before they moved"
    else:
        usual, against = Decisions(), "with too few other records to compare"
    if not is_jump(wave, usual):
        return ""
    return (
        f"Denials jumped in the profile {profile}: the machines that moved denied {wave.denied} of"
        f" {counted(wave.actions, 'action')} ({wave.share:.0%}), {against}. `fleet events --decision deny` shows them."
        " If that is meant, deploy with --accept-denials."
    )


def _lowest_likely_share(decisions: Decisions) -> float:
    """The lower end of Wilson's score interval."""
    actions, denied, square = decisions.actions, decisions.denied, _CONFIDENCE**2
    spread = _CONFIDENCE * math.sqrt(denied * (actions - denied) / actions + square / 4)
    return (denied + square / 2 - spread) / (actions + square)
