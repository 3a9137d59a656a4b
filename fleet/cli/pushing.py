"""What the commands that change hosts share: live progress, the summary and the exit status."""

import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from fleet.durations import parse_duration
from fleet.errors import FleetError
from fleet.rollout.ansible.command import Access
from fleet.rollout.results import Difference, HostOutcome, HostResult, Report
from fleet.rollout.start import start_push
from fleet.terminal.output import print_json, say
from fleet.wording import plain

if TYPE_CHECKING:
    from fleet.rollout.push import Push

PROBE_TIMEOUT = "30s"
ProbeTimeoutOption = Annotated[
    str, typer.Option("--probe-timeout", metavar="TIME", help="How long a host's probe record may take to arrive.")
]
INTERRUPTED = 130
_COLORS = {"changed": "yellow", "unchanged": "green", "failed": "red", "undone": "magenta", "interrupted": "red"}
_DIFF_COLORS = {"+": "green", "-": "red", "~": "yellow"}
_NAMES_SHOWN = 20


class ReportPrinter:
    """Prints a report as it fills, and its summary. With --json, progress goes to stderr."""

    def __init__(self, *, as_json: bool, check: bool = False) -> None:
        self.as_json, self.check = as_json, check
        self.report = Report(self._print_step, self._print_result, self._print_difference, self._print_warning)
        self._printed: dict[str, HostResult] = {}
        self._printed_in_full: set[str] = set()

    def _print_step(self, text: str) -> None:
        say(plain(text), bold=True, err=self.as_json)

    def _print_difference(self, difference: Difference) -> None:
        say(f"On {list_hosts(difference.hosts)} ({plain(difference.profile)}):", bold=True, err=self.as_json)
        for line in difference.lines:
            say(f"  {plain(line)}", _DIFF_COLORS.get(line.lstrip()[:1]), err=self.as_json)

    def _print_warning(self, text: str) -> None:
        say(f"Note: {plain(text)}", "yellow", err=self.as_json)

    def _label(self, state: HostOutcome) -> str:
        return "would change" if self.check and state == "changed" else state

    def _print_result(self, result: HostResult) -> None:
        self._printed[result.host] = result
        reason, *details = self._lines_of(result.reason)
        line = f"  {plain(result.host):<24} {self._label(result.state):<12} {plain(reason)}"
        say(line.rstrip(), _COLORS.get(result.state), err=self.as_json)
        for notice in result.answer.notices if result.answer else []:
            first, *rest = self._lines_of(notice)
            details += [f"Note: {first}", *rest]
        for detail in [*details, *([f"Fix: {result.fix}"] if result.fix else [])]:
            say(f"      {plain(detail)}", err=self.as_json)

    def _lines_of(self, text: str) -> list[str]:
        """A text of several lines, such as a traceback, in full the first time, and then its first and last line.

        The bar keeps a host's lines from passing as our own.
        """
        first, *rest = text.rstrip().replace("\r\n", "\n").split("\n")
        if rest and text in self._printed_in_full:
            return [f"{first} ... {rest[-1].strip()}"]
        self._printed_in_full.add(text)
        return [first, *(f"| {line}" for line in rest)]

    def summarize(self, *, interrupted: bool) -> None:
        report = self.report
        results = sorted(report.results.values(), key=lambda result: result.host)
        counts = Counter(result.state for result in results)
        if self.as_json:
            hosts = [_host_json(result) for result in results]
            outcome = {"halted": report.halted, "interrupted": interrupted, "check": self.check}
            details = {
                "notes": [*report.warnings, *report.notes],
                "diffs": [difference._asdict() for difference in report.differences],
                "origin": report.origin or None,
            }
            print_json({"releases": report.releases, "hosts": hosts, "summary": counts, **outcome, **details})
            return
        for result in results:
            if result.host not in self._printed and (interrupted or result.state != "skipped"):
                self._print_result(result)
        if untried := [result.host for result in results if result.host not in self._printed]:
            say(f"Not tried: {list_hosts(untried)}")
        for profile, release in report.releases.items():
            say(f"Release {release} ({plain(profile)})")
        totals = [f"{counts[state]} {self._label(state)}" for state in get_args(HostOutcome) if counts[state]]
        say(f"{'Interrupted: ' * interrupted}{', '.join(totals) or 'Nothing to do'}.", bold=True)
        if report.halted:
            say(f"The rollout halted. {plain(report.halted)}", "red")
        for note in report.notes:
            say(f"Note: {plain(note)}", "yellow")


def list_hosts(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return plain(", ".join(sorted(names)[:_NAMES_SHOWN])) + more


def _host_json(result: HostResult) -> dict[str, object]:
    answer = result.answer
    facts = answer.machine if answer else None
    return {
        "host": result.host,
        "state": result.state,
        "reason": result.reason,
        "fix": result.fix,
        "changes": answer.changes if answer else [],
        "notices": answer.notices if answer else [],
        "machine": facts and facts.id,
        "release": facts and facts.release,
        "runtime": facts and facts.runtime,
    }


@contextmanager
def pushing(
    printer: ReportPrinter,
    config_file: Path | None,
    inventory: str | None,
    limit: str | None,
    access: Access,
    probe_timeout: str = PROBE_TIMEOUT,
    *,
    may_reach_none: bool = False,
    sends_policy: bool = False,
) -> Iterator["Push"]:
    """Start a push for the command's body. However that ends, print the summary and set the exit status."""
    report, probe_timeout_s = printer.report, parse_duration(probe_timeout).total_seconds()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with start_push(
            config_file, inventory, limit, access, report, probe_timeout_s, sends_policy=sends_policy
        ) as push:
            yield push
    except KeyboardInterrupt:
        printer.summarize(interrupted=True)
        raise typer.Exit(INTERRUPTED) from None
    except FleetError:
        if report.results:
            printer.summarize(interrupted=True)
        raise
    succeeded = report.finish(may_reach_none=may_reach_none)
    printer.summarize(interrupted=False)
    if not succeeded:
        raise typer.Exit(1)
