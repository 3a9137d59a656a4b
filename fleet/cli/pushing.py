"""What the commands that change hosts share: starting Ansible, live progress, the summary and the exit status."""

import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from fleet.durations import parse_duration
from fleet.errors import FleetError
from fleet.rollout.ansible.command import Access
from fleet.rollout.ansible.transport import start_ansible
from fleet.rollout.results import GOOD, HostOutcome, HostResult, Report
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
_NAMES_SHOWN = 20


class Console:
    """With --json, progress goes to stderr."""

    def __init__(self, *, as_json: bool, check: bool = False) -> None:
        self.as_json, self.check = as_json, check
        self.report = Report(self._step, self._result)
        self.extra: dict[str, Any] = {}
        self._printed: dict[str, HostResult] = {}

    def _step(self, text: str) -> None:
        say(plain(text), bold=True, err=self.as_json)

    def _word(self, state: HostOutcome) -> str:
        return "would change" if self.check and state == "changed" else state

    def _result(self, result: HostResult) -> None:
        self._printed[result.host] = result
        line = f"  {plain(result.host):<24} {self._word(result.state):<12} {plain(result.reason)}"
        say(line.rstrip(), _COLORS.get(result.state), err=self.as_json)
        notices = [f"Note: {notice}" for notice in result.answer.notices] if result.answer else []
        for detail in [*notices, *([f"Fix: {result.fix}"] if result.fix else [])]:
            say(f"      {plain(detail)}", err=self.as_json)

    def summarize(self, *, interrupted: bool) -> None:
        report = self.report
        results = sorted(report.results.values(), key=lambda result: result.host)
        counts = Counter(result.state for result in results)
        if self.as_json:
            hosts = [_host_json(result) for result in results]
            outcome = {"halted": report.halted, "interrupted": interrupted, "check": self.check, "notes": report.notes}
            print_json({"releases": report.releases, "hosts": hosts, "summary": counts, **outcome, **self.extra})
            return
        for result in results:
            if result.host not in self._printed and (interrupted or result.state != "skipped"):
                self._result(result)
        if untried := [result.host for result in results if result.host not in self._printed]:
            say(f"Not tried: {some_of(untried)}")
        for profile, release in report.releases.items():
            say(f"Release {release} ({plain(profile)})")
        totals = [f"{counts[state]} {self._word(state)}" for state in get_args(HostOutcome) if counts[state]]
        say(f"{'Interrupted: ' * interrupted}{', '.join(totals) or 'Nothing to do'}.", bold=True)
        if report.halted:
            say(f"The rollout halted. {plain(report.halted)}", "red")
        for note in report.notes:
            say(f"Note: {plain(note)}", "yellow")


def some_of(names: list[str]) -> str:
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
    console: Console,
    config_file: Path | None,
    inventory: str | None,
    limit: str | None,
    access: Access,
    probe_timeout: str = PROBE_TIMEOUT,
    *,
    may_all_sleep: bool = False,
) -> Iterator["Push"]:
    """A sleeping host is no failure, but a command that reached none has done nothing, unless `may_all_sleep`."""
    report, probe_timeout_s = console.report, parse_duration(probe_timeout).total_seconds()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with start_ansible(access, config_file.absolute().parent if config_file else None) as ansible:
            # These are imported while Ansible starts.
            from fleet.config.load import load_config

            config = load_config(config_file)
            ansible.load(inventory or config.inventory, limit, config.rollout.forks)

            from fleet.cli.connect import logger_of
            from fleet.rollout.deploy import our_runtimes
            from fleet.rollout.push import Push

            our_runtimes()  # Hashed now, and cached: what follows waits for Ansible.
            with logger_of(config) as db:
                other = inventory is not None and Path(inventory).resolve() != Path(config.inventory).resolve()
                yield Push(ansible, db, config, report, probe_timeout_s, other_inventory=other)
    except KeyboardInterrupt:
        console.summarize(interrupted=True)
        raise typer.Exit(INTERRUPTED) from None
    except FleetError:
        if report.results:
            console.summarize(interrupted=True)
        raise
    states = {result.state for result in report.results.values()}
    reached_none = not may_all_sleep and not states & {*GOOD, "failed", "undone"}
    if reached_none:
        report.notes.append("No host was reached.")
    console.summarize(interrupted=False)
    if report.halted or "failed" in states or reached_none:
        raise typer.Exit(1)
