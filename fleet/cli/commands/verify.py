"""`fleet verify`: one state for each machine."""

import sys
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from fleet.cli.access import with_access
from fleet.cli.connect import logger_of
from fleet.cli.health_text import print_health
from fleet.cli.options import ConfigOption, InventoryOption, LimitOption
from fleet.config.load import load_settings
from fleet.durations import parse_duration
from fleet.errors import UsageError
from fleet.health.reports import as_json, as_junit
from fleet.health.results import FINDINGS
from fleet.health.verify import verify_fleet
from fleet.rollout.ansible.command import Access
from fleet.rollout.inventory import expected_hosts
from fleet.rollout.live_health import verify_live
from fleet.spelling import suggestion
from fleet.terminal.output import JsonOption, print_json


class Format(StrEnum):
    text = "text"
    json = "json"
    junit = "junit"
    prometheus = "prometheus"


@with_access
def run(
    access: Access,
    live: Annotated[bool, typer.Option("--live", help="Ask the hosts over Ansible, not their check-ins.")] = False,
    everything: Annotated[bool, typer.Option("--all", "-a", help="List every machine, healthy ones too.")] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="STATE,...", help=f"What makes it exit 1: none, or any of {', '.join(FINDINGS)}."),
    ] = None,
    silent_after: Annotated[
        str | None, typer.Option(metavar="TIME", help="No check-in for this long, such as 3d, is silence.")
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="All but text list every machine.")] = Format.text,
    json: JsonOption = False,
    inventory: InventoryOption = None,
    limit: LimitOption = None,
    config: ConfigOption = None,
) -> None:
    """Show the health of every machine: the summary, then each problem with its cause and fix."""
    if json and output not in (Format.text, Format.json):
        raise UsageError(f"--json and --format {output} ask for different things.", "Give one of them.")
    settings = load_settings(config)
    findings = settings.verify.fail_on if fail_on is None else _parse_fail_on(fail_on)
    silence = parse_duration(silent_after or settings.verify.silent_after)
    if live:
        report = verify_live(settings, inventory, limit, access, partial(logger_of, settings))
    else:
        read_hosts = partial(expected_hosts, settings, inventory, limit, access)
        with logger_of(settings) as db:
            report = verify_fleet(db, settings, read_hosts, silent_after=silence, limited=limit is not None)
    if json or output == Format.json:
        print_json(as_json(report, findings))
    elif output == Format.text:
        print_health(report, failed=report.fails(findings), everything=everything)
    elif output == Format.junit:
        sys.stdout.buffer.write(as_junit(report, findings).encode())
    else:
        # Its library is slow to import.
        from fleet.health.prometheus import as_prometheus

        sys.stdout.buffer.write(as_prometheus(report, findings).encode())
    if report.fails(findings):
        raise typer.Exit(1)


def _parse_fail_on(given: list[str]) -> list[str]:
    words = [word.strip().lower().replace(" ", "-").replace("_", "-") for listed in given for word in listed.split(",")]
    for word in words:
        if word not in FINDINGS and words != ["none"]:
            cause = f'"{word}" is not a finding.{suggestion(word, FINDINGS)}'
            raise UsageError(cause, f"Give --fail-on none, or any of: {', '.join(FINDINGS)}.")
    return words
