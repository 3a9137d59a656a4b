"""`fleet machines`: the registry of keys."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from fleet.cli.connect import logger_of
from fleet.cli.options import ConfigOption
from fleet.config.load import load_config
from fleet.errors import UsageError
from fleet.health.approval import Choice, choose_to_approve, choose_to_retire
from fleet.health.machine_list import read_names
from fleet.store import registry
from fleet.store.checkins import latest_check_ins
from fleet.store.client.connection import Database
from fleet.store.registry import Machine
from fleet.terminal.output import JsonOption, print_json, print_table, say
from fleet.wording import counted, plain

# Each write waits for the logger's journal, which takes several at a time.
WRITERS = 16
app = typer.Typer()

Names = Annotated[
    list[str] | None, typer.Argument(metavar="[HOST|ID]...", help="Names, or ids (8 characters will do).")
]
FromOption = Annotated[
    Path | None, typer.Option("--from", metavar="FILE", help="A CSV from Jamf or Intune, or one name a line.")
]
ColumnOption = Annotated[str | None, typer.Option("--column", metavar="TITLE", help="The CSV's column of names.")]
CheckOption = Annotated[bool, typer.Option("--check", help="Only show what would change.")]


@app.command("list")
def list_(
    unconfirmed: Annotated[bool, typer.Option("--unconfirmed", help="Only those that wait for approval.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List every key that the logger knows, and whose it is."""
    with logger_of(load_config(config)) as db:
        machines = [each for each in registry.list_machines(db) if each.state == "unconfirmed" or not unconfirmed]
    machines.sort(key=lambda machine: (machine.label, machine.since))
    if as_json:
        print_json([{**asdict(machine), "since": machine.since.isoformat(timespec="seconds")} for machine in machines])
    elif machines:
        headers = ["NAME", "ID", "STATE", "SINCE", "HOST NAME", "OS", "GROUPS"]
        print_table(headers, map(_row, machines), {"unconfirmed": "yellow", "revoked": "red"})
    else:
        say("No machine waits for approval." if unconfirmed else "No machine yet. Run `fleet deploy`.")


@app.command()
def approve(
    names: Names = None,
    file: FromOption = None,
    column: ColumnOption = None,
    replace: Annotated[bool, typer.Option("--replace", help="With --from, also approve reinstalled machines.")] = False,
    label: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Its name in the inventory.")] = None,
    check: CheckOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Confirm machines that registered themselves, or expect a retired one again."""
    wanted = _names(names, file, column)
    if label is not None and (len(wanted) > 1 or not label.strip()):
        raise UsageError("--as gives one machine one name.", "Run `fleet machines approve ID --as NAME` for each.")
    with logger_of(load_config(config)) as db:
        machines = registry.list_machines(db)
        claimed = {machine.label.casefold() for machine in machines if machine.state != "bound"} | {
            (label or "").casefold()
        }
        holders = {each.id: each.public_key for each in machines if each.label.casefold() in claimed and each.confirmed}
        seen = {machine: check_in.seen for machine, check_in in latest_check_ins(db, holders).items()}
        choices = choose_to_approve(machines, wanted, seen, listed=file is not None, replace=replace, label=label)
        if not check:
            _apply(db, registry.approve, choices)
    _report(choices, "approved", listed=file is not None, check=check, as_json=as_json)


@app.command()
def retire(
    names: Names = None,
    file: FromOption = None,
    column: ColumnOption = None,
    check: CheckOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Stop expecting machines. Their records stay; `fleet logger revoke` ends a machine's access."""
    wanted = _names(names, file, column)
    with logger_of(load_config(config)) as db:
        choices = choose_to_retire(registry.list_machines(db), wanted)
        if not check:
            _apply(db, registry.retire, choices)
    _report(choices, "retired", listed=file is not None, check=check, as_json=as_json)


def _row(machine: Machine) -> list[str]:
    since, groups = f"{machine.since.astimezone():%Y-%m-%d %H:%M}", ",".join(machine.groups)
    cells = [machine.label, machine.id[:12], machine.state, since, machine.host, f"{machine.os} {machine.arch}", groups]
    return [cell[:100] for cell in cells]


def _names(names: list[str] | None, file: Path | None, column: str | None) -> list[str]:
    if bool(names) == bool(file):
        raise UsageError("Name the machines, or give a list with --from FILE.", "`fleet machines list` shows them all.")
    return read_names(file, column) if file else list(dict.fromkeys(names or []))


def _apply(db: Database, change: Callable[[Database, Machine], None], choices: list[Choice]) -> None:
    chosen = {choice.machine.id: choice.machine for choice in choices if choice.machine and choice.outcome == "chosen"}
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(lambda machine: change(db, machine), chosen.values()))


def _report(choices: list[Choice], done: str, *, listed: bool, check: bool, as_json: bool) -> None:
    done = f"would be {done}" if check else done
    results: list[dict[str, Any]] = [
        {
            "name": choice.name,
            "result": done if choice.outcome == "chosen" else choice.outcome,
            "machine": choice.machine.id if choice.machine else "",
            "reason": choice.reason,
        }
        for choice in choices
    ]
    # An MDM's export also names machines that were approved long ago, and those that never had fleet.
    usual = ("unchanged", "unknown") if listed else ()
    if as_json:
        print_json(results)
    else:
        for result in results:
            if result["result"] not in usual:
                which = f" ({result['machine'][:12]})" if result["machine"] else ""
                say(plain(f"{result['name']}{which}: {result['result']}. {result['reason']}".rstrip()))
        if listed:
            counts = Counter(result["result"] for result in results)
            say(f"{counted(len(results), 'name')}: {', '.join(f'{n:,} {what}' for what, n in counts.items())}.")
    outcomes = {choice.outcome for choice in choices}
    if "refused" in outcomes or outcomes == {"unknown"} or ("unknown" in outcomes and not listed):
        raise typer.Exit(1)
