"""A difference between a machine and what it should be. Drift, doctor, `--check` and a real run share these."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from fleet.formats.messages import Answer
from fleet.machine.layout import Layout


class Step(NamedTuple):
    # What is wrong, for doctor and tamper records, and how the installer's answer names the change.
    fault: str
    change: str
    # It may return notices.
    apply: Callable[[], list[str] | None]


class Run(NamedTuple):
    """One request being carried out. With `check`, steps are only reported."""

    layout: Layout
    check: bool
    answer: Answer

    def take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if not self.check:
                self.answer.notices += step.apply() or []
            self.changed(step.change)

    def changed(self, change: str) -> None:
        if change not in self.answer.changes:
            self.answer.changes.append(change)

    def notice(self, text: str) -> None:
        if text not in self.answer.notices:
            self.answer.notices.append(text)
