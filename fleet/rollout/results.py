"""Where a command left each host, and why."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleet.formats.messages import Answer

# undone: changed, then reverted by a halt. skipped: not tried. interrupted: in progress at Ctrl-C.
HostOutcome = Literal["changed", "unchanged", "unreachable", "failed", "undone", "skipped", "interrupted"]
GOOD: tuple[HostOutcome, ...] = ("changed", "unchanged")
NOT_INSTALLED = "Fleet is not installed."


class HostResult(NamedTuple):
    host: str
    state: HostOutcome
    reason: str = ""
    fix: str = ""
    # None where no installer ran.
    answer: Answer | None = None
    # Its runtime target, where the host was asked.
    target: str = ""

    def failed(self, reason: str, fix: str = "") -> "HostResult":
        return self._replace(state="failed", reason=reason, fix=fix)


def installer_result(host: str, answer: Answer) -> HostResult:
    if failure := answer.failure:
        return HostResult(host, "failed", failure.cause, failure.fix, answer)
    if answer.changes and answer.machine and not answer.before:
        facts = answer.machine
        return HostResult(host, "changed", f"installed release {facts.release}, runtime {facts.runtime}", "", answer)
    return HostResult(host, "changed" if answer.changes else "unchanged", ", ".join(answer.changes), "", answer)


class Difference(NamedTuple):
    """What changes for some hosts of one profile."""

    profile: str
    hosts: list[str]
    lines: list[str]


@dataclass
class Report:
    """A command's results. It is updated as the command runs, so that it is accurate after an interrupt too."""

    on_step: Callable[[str], None] = lambda _: None
    on_result: Callable[[HostResult], None] = lambda _: None
    on_difference: Callable[[Difference], None] = lambda _: None
    on_warning: Callable[[str], None] = lambda _: None
    results: dict[str, HostResult] = field(default_factory=dict)
    # Profile -> release id.
    releases: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    halted: str = ""
    differences: list[Difference] = field(default_factory=list)
    # Notes that an admin must see before any host is changed.
    warnings: list[str] = field(default_factory=list)
    # Where a deploy came from: its commit, whether the tree was dirty, and fleet's version.
    origin: dict[str, object] = field(default_factory=dict)

    def add_difference(self, difference: Difference) -> None:
        self.differences.append(difference)
        self.on_difference(difference)

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            self.warnings.append(warning)
            self.on_warning(warning)

    def expect(self, hosts: list[str]) -> None:
        self.results |= {host: HostResult(host, "skipped", "Its turn did not come.") for host in hosts}

    def begin(self, host: str) -> None:
        self.results[host] = HostResult(host, "interrupted", "It was being worked on.", "Run the command again.")

    def add(self, *results: HostResult) -> None:
        for result in results:
            self.results[result.host] = result
            self.on_result(result)

    def finish(self, *, may_reach_none: bool = False) -> bool:
        """Whether the command succeeded. An unreachable host is no failure, but reaching none is, and gets a note."""
        states = {result.state for result in self.results.values()}
        if not may_reach_none and not states & {*GOOD, "failed", "undone"}:
            self.notes.append("No host was reached.")
            return False
        return not self.halted and "failed" not in states
