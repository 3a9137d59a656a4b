"""`fleet events`: search, follow and export records."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli import trail_options as option
from fleet.cli.connect import logger_of
from fleet.cli.options import ConfigOption
from fleet.cli.trail_output import Format, Sink, local_time, printer
from fleet.config.load import load_config
from fleet.errors import FleetError, UsageError
from fleet.store.client.connection import Database, LoginRefused, logger_time
from fleet.store.reading import BATCH_SIZE
from fleet.terminal.output import say
from fleet.trail.arrivals import follow_arrivals, position_at
from fleet.trail.export.position import resume_arrivals
from fleet.trail.filters import Filter, check_filter
from fleet.trail.search import find_events, stream_events
from fleet.trail.trust import PASSING, Entry
from fleet.wording import counted, plain

DEFAULT_LIMIT = 50
# Past this many, the newest records are streamed and not held as one page.
LARGEST_PAGE = 10_000
POLL_S = 1


def run(
    since: option.Since = "",
    until: option.Until = "",
    machine: option.Machine = "",
    user: option.User = "",
    workspace: option.Workspace = "",
    event: option.Event = "",
    tool: option.Tool = "",
    decision: option.Decision = "",
    rule: option.Rule = "",
    text: option.Text = "",
    session: Annotated[str, typer.Option(metavar="ID", help="One conversation.")] = "",
    probes: Annotated[bool, typer.Option("--probes", help="Include the records of self-tests.")] = False,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=0, max=2**53, help="The newest so many; 0 for all. [default: 50]")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on with records as they arrive.")] = False,
    style: Annotated[Format | None, typer.Option("--format", help="[default: table]")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a record a line: --format jsonl.")] = False,
    otlp: Annotated[str, typer.Option(metavar="URL", help="Send them all to this OTLP/HTTP collector.")] = "",
    position: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Export in order of arrival, from where the last run with this file ended."),
    ] = None,
    verify: Annotated[bool, typer.Option(help='Check signatures. Without, records are marked "unchecked".')] = True,
    local: Annotated[bool, typer.Option("--local", help="Read what this machine has not shipped.")] = False,
    config_path: ConfigOption = None,
) -> None:
    """Search, follow and export records, oldest first. With no logger, it reads this user's local trail."""
    window = option.parse_moment(since), option.parse_moment(until, end_of_day=True)
    wanted = Filter(*window, machine, user, workspace, event, tool, decision, rule, text, session, probes)
    check_filter(wanted)
    _refuse_together(
        ("--json", as_json, "that --format", style not in (None, Format.jsonl)),
        ("--otlp", otlp, "another format", as_json or style not in (None, Format.otlp)),
        ("--until", until, "--follow or --position", follow or position),
        ("--limit", limit, "--position", position),
    )
    config = load_config(config_path, required=False)
    is_local = local or config.logger is None
    _refuse_together(("--position", position, "the local trail", is_local))
    if limit is None:
        limit = 0 if otlp or style is Format.otlp else DEFAULT_LIMIT
    style = Format.jsonl if as_json else style or Format.table
    with suppress(*([KeyboardInterrupt] if follow else [])):
        if is_local:
            _read_local(wanted, limit, _Output(style, otlp), follow=follow, verify=verify)
            return
        with logger_of(config) as db:
            output = _Output(style, otlp)
            if position:
                _export(db, wanted, position, output, follow=follow, verify=verify)
            else:
                _search(db, wanted, limit, output, follow=follow, verify=verify)


def _refuse_together(*pairs: tuple[str, object, str, object]) -> None:
    for one, is_given, other, is_also_given in pairs:
        if is_given and is_also_given:
            raise UsageError(f"{one} does not go with {other}.", "See `fleet events --help`.")


class _Output:
    """Where records go, and what became of them."""

    def __init__(self, style: Format, collector_url: str) -> None:
        self._sink = self._sender(collector_url) if collector_url else printer(style)
        self._is_sent, self._is_table = bool(collector_url), style is Format.table
        self._count = self._failing = 0
        self._rejected = False

    def __call__(self, entries: list[Entry]) -> None:
        self._sink(entries)
        self._count += len(entries)
        self._failing += sum(entry.trust not in PASSING for entry in entries)

    def _sender(self, url: str) -> Sink:
        from fleet.trail.export.collector import collector_at, send
        from fleet.trail.export.otlp import otlp_requests

        collector = collector_at(url)

        def post(entries: list[Entry]) -> None:
            for request in otlp_requests(entries):
                if rejection := send(collector, request):
                    say(plain(rejection), "red", err=True)
                    self._rejected = True

        return post

    def finish(self) -> None:
        if self._is_sent:
            say(f"Sent {counted(self._count, 'record')}.", err=True)
        elif self._is_table and not self._count:
            say("No record matches.", err=True)
        if self._failing:
            say(f"{counted(self._failing, 'record')} failed a check. Run `fleet audit`.", "red", err=True)
        if self._rejected:
            raise typer.Exit(1)


def _search(db: Database, wanted: Filter, limit: int, output: _Output, *, follow: bool, verify: bool) -> None:
    start, shown = position_at(logger_time(db)), deque[str](maxlen=LARGEST_PAGE)
    for entries in _newest(db, wanted, limit, verify=verify):
        output(entries)
        if follow:
            shown.extend(entry.record.id for entry in entries)
    if follow:
        for entries in follow_arrivals(db, wanted, start, shown, _wait_out, verify=verify):
            output(entries)
    output.finish()


def _newest(db: Database, wanted: Filter, limit: int, *, verify: bool) -> Iterator[list[Entry]]:
    if not 0 < limit <= LARGEST_PAGE:
        yield from stream_events(db, wanted, newest=limit, verify=verify)
        return
    page = find_events(db, wanted, limit, verify=verify)
    yield page.entries[::-1]
    if page.older:
        say(f"These are the newest {limit:,}. For all, add --limit 0.", err=True)
    elif page.since and not wanted.since:
        say(f"The search went back to {local_time(page.since)}. For more, add --since or --limit 0.", err=True)


def _export(db: Database, wanted: Filter, position: Path, output: _Output, *, follow: bool, verify: bool) -> None:
    while True:
        try:
            resume_arrivals(db, wanted, position, output, verify=verify)
        except FleetError as error:
            if not follow:
                raise
            _wait_out(error)
        if not follow:
            return output.finish()


def _wait_out(error: FleetError) -> None:
    """Following outlasts a logger or a collector that is away, but not a mistake."""
    if isinstance(error, UsageError | LoginRefused):
        raise error
    say(f"{plain(error.cause)} Trying again.", "yellow", err=True)
    time.sleep(5 * POLL_S)


def _read_local(wanted: Filter, limit: int, output: _Output, *, follow: bool, verify: bool) -> None:
    from fleet.machine.installed import read_release
    from fleet.trail.local import local_install, local_matches, with_signatures_checked

    layout = local_install()
    if read_release(layout).logger:
        say("This shows only what this machine has yet to ship. For the logger, pass --config FILE.", err=True)

    def show(entries: Iterator[Entry]) -> None:
        while batch := list(islice(entries, BATCH_SIZE)):
            output(with_signatures_checked(layout, batch) if verify else batch)

    seen: set[str] = set()
    found = local_matches(layout, wanted, seen if follow else None)
    show(iter(deque(found, maxlen=limit)) if limit else found)
    while follow:
        time.sleep(POLL_S)
        show(local_matches(layout, wanted._replace(since=None), seen))
    output.finish()
