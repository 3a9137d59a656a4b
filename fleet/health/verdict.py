"""What is said of each machine and of the fleet."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from fleet.config.schema import Finding

State = Finding | Literal["retired", "healthy"]
# The worst first. A machine with several faults takes the state of its worst.
STATES: tuple[State, ...] = (
    "cloned",
    "revoked",
    "drifted",
    "degraded",
    "unconfirmed",
    "paused",
    "outdated",
    "unreachable",
    "not-installed",
    "silent",
    "unlisted",
    "retired",
    "healthy",
)
FINDINGS: tuple[Finding, ...] = get_args(Finding)


class Fault(NamedTuple):
    state: State
    cause: str
    # Never holds a machine's name, which it chose itself: people paste this into a shell.
    fix: str


class Verdict(NamedTuple):
    name: str
    in_inventory: bool
    profile: str
    desired: str
    # Whether the rollout of `desired` is halted.
    halted: bool
    # The worst first.
    faults: Sequence[Fault] = ()
    machine: str = ""
    os: str = ""
    release: str = ""
    runtime: str = ""
    cursor_version: str = ""
    backlog: int = 0
    seen: datetime | None = None

    @property
    def state(self) -> State:
        return self.faults[0].state if self.faults else "healthy"

    @property
    def cause(self) -> str:
        return " ".join(fault.cause for fault in self.faults)

    @property
    def fix(self) -> str:
        return self.faults[0].fix if self.faults else ""

    @property
    def is_problem(self) -> bool:
        return self.state not in ("healthy", "retired")

    def fails(self, fail_on: Collection[str]) -> bool:
        """Any fault counts, so that one that is tolerated cannot hide one that is not."""
        return any(fault.state in fail_on for fault in self.faults)


class Rollout(NamedTuple):
    """How far the machines of one profile have come."""

    profile: str
    release: str
    # Empty for a release that only fleet.yaml names.
    set_by: str
    set_at: datetime | None
    rolled_back: bool
    # Why it was halted, or "".
    halted: str
    machines: int
    # Those that last said that they run it.
    current: int


class Survey(NamedTuple):
    # By the logger's clock.
    now: datetime
    # The worst first, then by name.
    machines: list[Verdict]
    rollouts: list[Rollout]
    # Worth knowing, and no finding.
    notices: list[str]
    # Why the logger could not be asked, in a live survey.
    failure: str = ""

    def counts(self) -> dict[State, int]:
        counted = Counter(verdict.state for verdict in self.machines)
        return {state: counted[state] for state in STATES}

    def fails(self, fail_on: Collection[str]) -> bool:
        halted = "halted" in fail_on and any(rollout.halted for rollout in self.rollouts)
        return bool(self.failure) or halted or any(verdict.fails(fail_on) for verdict in self.machines)

    def pending_hosts(self) -> list[str]:
        """The inventory's hosts that are not known to be current and healthy, and that a deploy may touch."""
        return sorted(
            verdict.name
            for verdict in self.machines
            if verdict.in_inventory and verdict.is_problem and verdict.state != "revoked"
        )


def worst_first(faults: Collection[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: STATES.index(fault.state))
