"""`fleet logger`: the central database and its credentials."""

import importlib
import os
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fleet.cli.connect import logger_of, login_file_of
from fleet.cli.options import ConfigOption
from fleet.config.compile import logger_address
from fleet.config.load import load_config
from fleet.config.schema import Config
from fleet.errors import FleetError, UsageError
from fleet.formats.address import LoggerAddress
from fleet.formats.uri import credential_in, parse_uri, with_login
from fleet.store import accounts, registry
from fleet.store.client.connection import LoginRefused
from fleet.store.client.rights import check_insert_only
from fleet.store.login import (
    VARIABLES,
    Whose,
    is_open_to_anyone,
    load_login,
    login_name,
    open_as,
    save_login,
    working_login,
)
from fleet.store.setup import ADMIN_ROLE, ANALYST_ROLE, MACHINE_ROLE, RolesRefused, read_settings, set_up
from fleet.terminal.output import JsonOption, print_json, say
from fleet.wording import counted, plain

MAX_LOGIN_BYTES = 8192


class _WithLateCommands(TyperGroup):
    """These need the rollout's imports, which the other subcommands should not wait for."""

    LATE = ("rotate", "enrol")

    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *self.LATE]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.LATE:
            return super().get_command(ctx, cmd_name)
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(cmd_name)(importlib.import_module(f"fleet.cli.commands.{cmd_name}").run)
        return typer.main.get_command(alone)


app = typer.Typer(cls=_WithLateCommands)


@app.command()
def setup(
    shard: Annotated[bool, typer.Option("--shard", help="On a sharded cluster: spread the records.")] = False,
    config_path: ConfigOption = None,
) -> None:
    """Create the collections, indexes, retention and roles. Run it again after changing the retention.

    It takes an admin's login from FLEET_LOGGER_URI, the keyring, stdin or a prompt, and keeps it in the keyring.
    """
    config = load_config(config_path)
    address = logger_address(config)
    assert config.logger
    uri = _stored_login(config, address) or _given_login(address, "own")
    if is_open_to_anyone(uri, address):
        cause = "The logger runs without access control, so anyone who reaches it can read and delete the trail."
        fix = "Start mongod with --auth, or with security.authorization: enabled."
        if not parse_uri(address.uri).on_loopback:
            raise FleetError(cause, fix)
        say(f"{cause} {fix}", "yellow", err=True)
    with open_as(uri, address) as db:
        try:
            set_up(db, config.logger.retention_days, shard=shard)
        except RolesRefused:
            if config.logger.accounts != "shared":
                raise
        name = login_name(db)
    say(f"The database {db.name} is set up. It keeps records for {counted(config.logger.retention_days, 'day')}.")
    _keep(config, uri, "own", name)
    if config.logger.accounts == "shared":
        say("Machines share one account: give it to `fleet logger login --shared` before you deploy.")


@app.command()
def login(
    add: Annotated[str, typer.Option(metavar="NAME", help="Create a login for a second admin, and print it.")] = "",
    read_only: Annotated[bool, typer.Option("--read-only", help="With --add: for an analyst.")] = False,
    insert_only: Annotated[bool, typer.Option("--insert-only", help="With --add: for machines to share.")] = False,
    remove: Annotated[str, typer.Option(metavar="NAME", help="End a login that --add made.")] = "",
    shared: Annotated[bool, typer.Option("--shared", help="Keep the account that all machines share.")] = False,
    config_path: ConfigOption = None,
) -> None:
    """Keep your login on this workstation, or add one for somebody else.

    A login comes from FLEET_LOGGER_URI, stdin or a prompt: a full URI, or a user name and a password.
    """
    if sum(map(bool, (add, remove, shared))) > 1 or read_only + insert_only > bool(add):
        raise UsageError("Those options do not go together.", "See `fleet logger login --help`.")
    config = load_config(config_path)
    address = logger_address(config)
    if add:
        _add_login(config, add, ANALYST_ROLE if read_only else MACHINE_ROLE if insert_only else ADMIN_ROLE)
    elif remove:
        _remove_login(config, remove)
    elif shared:
        uri = _given_login(address, "shared")
        credential = credential_in(uri)
        check_insert_only(address, credential)
        _keep(config, uri, "shared", credential.username)
    else:
        uri = _given_login(address, "own")
        with open_as(uri, address) as db:
            read_settings(db)
            _keep(config, uri, "own", login_name(db))


@app.command()
def revoke(
    host: Annotated[str, typer.Argument(metavar="HOST", help="An inventory name, a host name, or a machine's id.")],
    as_json: JsonOption = False,
    config_path: ConfigOption = None,
) -> None:
    """End a machine's access at once, and for good. Its earlier records stay."""
    config = load_config(config_path)
    with logger_of(config) as db:
        is_shared = config.logger is not None and config.logger.accounts == "shared"
        revoked = registry.revoke(db, host, accounts=not is_shared)
    if as_json:
        print_json({"machines": [machine.id for machine in revoked.machines], "accounts": revoked.dropped_accounts})
        return
    for machine in revoked.machines:
        say(plain(f"Revoked the key of {machine.label} ({machine.id[:12]}). The logger takes nothing more from it."))
    for account in revoked.dropped_accounts:
        say(f"Dropped its account {plain(account)}, which ended its connections.")
    if not revoked.dropped_accounts:
        say("It has no account of its own. If it knows a shared one, replace that: see docs/logger.md.", "yellow")


@app.command()
def erase(
    user: Annotated[str, typer.Option(metavar="NAME", help="An OS user on any machine, or Cursor's e-mail address.")],
    check: Annotated[bool, typer.Option("--check", help="Only count them.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first at a terminal.")] = False,
    as_json: JsonOption = False,
    config_path: ConfigOption = None,
) -> None:
    """Delete one person's records, for a privacy request. The erasure is itself recorded."""
    from fleet.trail.erase import count_records_of, erase_user

    with logger_of(load_config(config_path)) as db:
        count = count_records_of(db, user)
        if count and not check:
            if sys.stdin.isatty() and not yes:
                typer.confirm(plain(f"Erase {counted(count, 'record')} of {user} for good?"), abort=True, err=True)
            count = erase_user(db, user).records
    if as_json:
        print_json({"user": user, "records": count, "erased": bool(count) and not check})
    elif check or not count:
        say(plain(f"The logger holds {counted(count, 'record')} of {user}. Nothing was erased."))
    else:
        say(plain(f"Erased {counted(count, 'record')} of {user}. A laptop that is offline may still send some."))


def _add_login(config: Config, name: str, role: str) -> None:
    with logger_of(config) as db:
        credential = accounts.create_account(db, name, role)
    say(with_login(logger_address(config).uri, credential))
    taker = "`fleet logger login --shared`, or to an MDM" if role == MACHINE_ROLE else "`fleet logger login`"
    say(f"This is shown only once. Give it to {taker}.", err=True)


def _remove_login(config: Config, name: str) -> None:
    with logger_of(config) as db:
        if name == login_name(db):
            raise UsageError(f"{name} is your own login.", "Ask another admin to remove it.")
        if not accounts.drop_account(db, name):
            raise UsageError(f"The database {db.name} has no login named {name}.", "Check its spelling.")
    say(f"Removed the login {plain(name)}.")


def _stored_login(config: Config, address: LoggerAddress) -> str:
    """The one that other commands would use, unless there is none or the logger no longer takes it."""
    with suppress(UsageError, LoginRefused):
        uri = load_login(address, login_file_of(config))
        with open_as(uri, address) as db:
            login_name(db)
        return uri
    return ""


def _given_login(address: LoggerAddress, whose: Whose) -> str:
    if uri := os.environ.get(VARIABLES[whose]):
        return uri
    if sys.stdin.isatty():
        lines = [typer.prompt("User name (leave it empty to paste a URI)", default="", show_default=False, err=True)]
        lines.append(typer.prompt("Password" if lines[0] else "URI", hide_input=True, err=True))
    else:
        lines = sys.stdin.buffer.read(MAX_LOGIN_BYTES).decode("utf-8-sig", errors="replace").splitlines()
    match [line for line in lines if line]:
        case [line] if "://" in line:
            return str(line).strip()
        case [line] if ":" in line:
            return working_login(address, *line.split(":", 1))
        case [username, password]:
            return working_login(address, username.strip(), password)
    raise UsageError(
        "No login was given.",
        f"Set {VARIABLES[whose]} to a full URI, or pipe in that URI, or a user name and a password on two lines.",
    )


def _keep(config: Config, uri: str, whose: Whose, name: str) -> None:
    try:
        place = save_login(logger_address(config), login_file_of(config), uri, whose)
    except UsageError:
        # The variable stands in for a keyring.
        if uri != os.environ.get(VARIABLES[whose]):
            raise
        say(f"There is no keyring to keep the login in, so go on setting {VARIABLES[whose]}.")
    else:
        say(plain(f"The login {name} is kept in {place}."))
