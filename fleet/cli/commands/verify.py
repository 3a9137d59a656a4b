"""`fleet verify`: one state for each machine."""

import sys
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from typing import Annotated

import typer

from fleet.cli.access import with_access
from fleet.cli.connect import logger_of
from fleet.cli.health_text import print_survey
from fleet.cli.options import ConfigOption, InventoryOption, LimitOption
from fleet.config.load import load_config
from fleet.config.schema import Config
from fleet.durations import parse_duration
from fleet.errors import FleetError, UsageError
from fleet.health.judge import judge_fleet
from fleet.health.reports import as_json, as_junit, as_prometheus
from fleet.health.survey import profiles_in, read_known
from fleet.health.verdict import FINDINGS, Survey
from fleet.rollout.ansible.command import Access
from fleet.rollout.inventory import expected_hosts
from fleet.rollout.live import ask_hosts
from fleet.rollout.live_health import judge_live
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
    settings = load_config(config)
    findings = settings.verify.fail_on if fail_on is None else _findings(fail_on)
    patience = parse_duration(silent_after or settings.verify.silent_after)
    if live:
        survey = _ask(settings, inventory, limit, access)
    else:
        # Ansible reads the inventory in a process of its own, while we check signatures.
        with logger_of(settings) as db, ThreadPoolExecutor(1) as pool:
            known = pool.submit(read_known, db)
            hosts = expected_hosts(settings, inventory, limit, access)
            survey = judge_fleet(known.result(), hosts, profiles_in(settings), patience, limited=limit is not None)
    if json or output == Format.json:
        print_json(as_json(survey, findings))
    elif output == Format.text:
        print_survey(survey, failed=survey.fails(findings), everything=everything)
    else:
        sys.stdout.buffer.write((as_junit if output == Format.junit else as_prometheus)(survey, findings).encode())
    if survey.fails(findings):
        raise typer.Exit(1)


def _findings(given: list[str]) -> list[str]:
    words = [word.strip().lower().replace(" ", "-").replace("_", "-") for listed in given for word in listed.split(",")]
    for word in words:
        if word not in FINDINGS and words != ["none"]:
            cause = f'"{word}" is not a finding.{suggestion(word, FINDINGS)}'
            raise UsageError(cause, f"Give --fail-on none, or any of: {', '.join(FINDINGS)}.")
    return words


def _ask(config: Config, inventory: str | None, limit: str | None, access: Access) -> Survey:
    """A logger that is down is a reason to ask the hosts, so it does not stop that."""
    results, known, failure = ask_hosts(config, inventory, limit, access), None, ""
    if config.logger:
        try:
            with logger_of(config) as db:
                known = read_known(db)
        except FleetError as error:
            failure = f"Keys were not checked, and releases were compared with fleet.yaml. {error}"
    return judge_live(known, results, profiles_in(config))._replace(failure=failure)
