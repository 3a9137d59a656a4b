"""`fleet stats`: activity by day, user, project, model and rule."""

from enum import StrEnum
from typing import Annotated

import typer

from fleet.cli import trail_options as option
from fleet.cli.connect import logger_of
from fleet.cli.options import ConfigOption
from fleet.cli.trail_output import local_time, shortened
from fleet.config.load import load_settings
from fleet.store.records.counts import Activity
from fleet.terminal.output import JsonOption, print_json, print_table, say
from fleet.trail.filters import Filter
from fleet.trail.stats import Period, Stats, gather_stats
from fleet.wording import counted

CHECKED_RECORDS = 50_000
_ACTIVITY = {name.upper(): name for name in ("sessions", "prompts", "commands", "edits", "denied", "records")}
_TOKENS = {"TOKENS IN": "input_tokens", "TOKENS OUT": "output_tokens"}
_RULES = {"MATCHED": "records", **{name.upper(): name for name in ("denied", "asked", "monitored", "sessions")}}


class Breakdown(StrEnum):
    day = "day"
    hour = "hour"
    user = "user"
    project = "project"
    model = "model"
    rule = "rule"


def run(
    since: option.Since = "",
    until: option.Until = "",
    machine: option.Machine = "",
    user: option.User = "",
    workspace: option.Workspace = "",
    rule: option.Rule = "",
    by: Annotated[Breakdown | None, typer.Option(help="Only this breakdown.")] = None,
    top: Annotated[int, typer.Option(min=0, max=20_000, help="Rows in each ranking; 0 for all.")] = 10,
    verify_all: Annotated[
        bool, typer.Option("--verify-all", help=f"Check every signature, not only the newest {CHECKED_RECORDS:,}.")
    ] = False,
    as_json: JsonOption = False,
    config_path: ConfigOption = None,
) -> None:
    """Count activity by day, user, project, model and rule. Without --since, for the last seven days."""
    window = option.parse_moment(since), option.parse_moment(until, end_of_day=True)
    period: Period = "hour" if by is Breakdown.hour else "day"
    with logger_of(load_settings(config_path)) as db:
        wanted = Filter(*window, machine, user, workspace, rule=rule)
        stats = gather_stats(db, wanted, period, top, None if verify_all else CHECKED_RECORDS)
    everything = {
        period: stats.by_time,
        "user": stats.by_user,
        "project": stats.by_project,
        "model": stats.by_model,
        "rule": stats.by_rule,
    }
    tables = {name: rows for name, rows in everything.items() if by in (None, name)}
    if as_json:
        print_json(_as_json(stats, tables))
    else:
        _show(stats, tables)


def _as_json(stats: Stats, tables: dict[str, list[Activity]]) -> dict[str, object]:
    return {
        "since": stats.since.isoformat(),
        "until": stats.until.isoformat(),
        "total": {name: value for name, value in stats.total._asdict().items() if name != "name"},
        **{f"by_{name}": [row._asdict() for row in rows] for name, rows in tables.items()},
        **{name: getattr(stats, name) for name in ("failing", "unconfirmed", "unchecked")},
    }


def _show(stats: Stats, tables: dict[str, list[Activity]]) -> None:
    total = stats.total
    say(f"{counted(total.records, 'record')} in {counted(total.sessions, 'session')} since {local_time(stats.since)}.")
    activity = {**_ACTIVITY, **(_TOKENS if total.input_tokens or total.output_tokens else {})}
    for name, rows in tables.items():
        if rows and total.records:
            columns = _RULES if name == "rule" else activity
            say()
            cells = (
                [shortened(row.name, 64) or "(none)", *(f"{getattr(row, field):,}" for field in columns.values())]
                for row in rows
            )
            print_table((name.upper(), *columns), cells)
    cautions = (
        (stats.failing, "failed a check and went uncounted. Run `fleet audit`."),
        (stats.unconfirmed, "came from machines that nobody has approved. See `fleet machines`."),
        (stats.unchecked, "had no signature check. For that, add --verify-all."),
    )
    for count, caution in cautions:
        if count:
            say(f"{counted(count, 'record')} {caution}", "yellow", err=True)
