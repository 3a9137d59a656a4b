"""Where a command left each host, and why."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleet.formats.messages import Answer

# undone: changed, then taken back by a halt. skipped: not tried. interrupted: cut off at work, by Ctrl-C.
State = Literal["changed", "unchanged", "unreachable", "failed", "undone", "skipped", "interrupted"]
GOOD: tuple[State, ...] = ("changed", "unchanged")


class HostResult(NamedTuple):
    host: str
    state: State
    reason: str = ""
    fix: str = ""
    # None where no installer ran.
    answer: Answer | None = None
    # Its runtime target, where the host was asked.
    target: str = ""

    def failed(self, reason: str, fix: str = "") -> "HostResult":
        return self._replace(state="failed", reason=reason, fix=fix)


@dataclass
class Report:
    """Filled as the command goes, so that it is true whenever the command ends."""

    on_step: Callable[[str], None] = lambda _: None
    on_result: Callable[[HostResult], None] = lambda _: None
    results: dict[str, HostResult] = field(default_factory=dict)
    # Profile -> release id.
    releases: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    halted: str = ""

    def expect(self, hosts: list[str]) -> None:
        self.results |= {host: HostResult(host, "skipped", "Its turn did not come.") for host in hosts}

    def begin(self, host: str) -> None:
        self.results[host] = HostResult(host, "interrupted", "It was being worked on.", "Run the command again.")

    def add(self, result: HostResult) -> None:
        self.results[result.host] = result
        self.on_result(result)
