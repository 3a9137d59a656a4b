"""`fleet install`, and `fleet uninstall --local`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from fleet.cli import project
from fleet.cli.options import ConfigOption
from fleet.config.compile import compile_release, named_groups, policy_groups
from fleet.config.load import DEFAULT_NAME, load_config
from fleet.errors import FleetError, UsageError
from fleet.formats.address import Credential, LoggerAddress
from fleet.formats.install_paths import Scope
from fleet.formats.release import Release
from fleet.machine.commands.answers import print_answer
from fleet.machine.installed import installed_in, release_in
from fleet.machine.layout import Layout, layout_for
from fleet.rollout import local
from fleet.terminal.output import JsonOption, say
from fleet.wording import plain

CREDENTIAL_LIMIT = 10_000
CREDENTIAL_FIX = (
    "Run `fleet logger login` as an admin. Or give an insert-only account on stdin, as mongodb://USER:PASSWORD@HOST/."
)


class InstallScope(StrEnum):
    enterprise = "enterprise"
    user = "user"
    project = "project"


def _parse_credential(text: str) -> Credential:
    from fleet.formats.uri import credential_in

    if not text:
        raise UsageError("fleet.yaml names a logger, and this machine has no credential for it.", CREDENTIAL_FIX)
    if not text.startswith("{"):
        return credential_in(text)
    try:
        given = json.loads(text)
        return Credential(
            username=str(given["username"]),
            password=str(given["password"]),
            auth_source=str(given.get("auth_source", "admin")),
        )
    except (ValueError, KeyError):
        raise UsageError("The credential is not JSON with a username and a password.", CREDENTIAL_FIX) from None


def _read_credential(address: LoggerAddress | None) -> Credential:
    from fleet.machine.uplink.mongodb import check_if_reachable

    if address is None:
        raise UsageError("fleet.yaml names no logger, so no credential is needed.", "Leave out --credential-stdin.")
    if sys.stdin.isatty():
        text = typer.prompt("The URI of an insert-only account, with its login", hide_input=True, err=True)
    else:
        text = sys.stdin.buffer.read(CREDENTIAL_LIMIT).decode("utf-8-sig", errors="replace")
    credential = _parse_credential(text.strip())
    if unchecked := check_if_reachable(address, credential):
        say(f"Note: {plain(unchecked)}", "yellow", err=True)
    return credential


def _outline(release: Release) -> object:
    """What fleet.yaml decides, without what a new version of fleet may change."""
    policy = release.policy
    rules = [(rule.id, rule.action) for rule in policy.rules]
    return rules, policy.mode, policy.capture, policy.redact, release.logger, release.hooks


def _refuse_to_forget(layout: Layout, starter: Release) -> None:
    """Running it again from another folder must not swap a chosen policy and logger for the starter rules."""
    if (installed := release_in(layout.release_file)) and _outline(installed) != _outline(starter):
        raise UsageError(
            f"This machine has a configuration, and there is no {DEFAULT_NAME} in {Path.cwd()}.",
            "Pass --config FILE. `fleet doctor --fix` repairs it as it is, and --force goes back to the starter rules.",
        )


def run(
    scope: Annotated[
        InstallScope, typer.Option(help="enterprise: every user, as root. user: you. project: this repository.")
    ] = InstallScope.user,
    config_file: ConfigOption = None,
    group: Annotated[list[str] | None, typer.Option(help="Apply this group's overrides. May be repeated.")] = None,
    label: Annotated[str | None, typer.Option(help="The machine's name. [default: its host name]")] = None,
    credential_stdin: Annotated[
        bool, typer.Option("--credential-stdin", help="Replace the logger credential with the one on stdin.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Only show what would change.")] = False,
    force: Annotated[bool, typer.Option("--force", help="With no fleet.yaml, go back to the starter rules.")] = False,
    auto: Annotated[
        bool, typer.Option("--auto", help="With --scope project: hidden from git, and without reading fleet.yaml.")
    ] = False,
    git_template: Annotated[
        bool, typer.Option("--git-template", help="Have every new clone install the project hooks, hidden from git.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Install on this machine, without Ansible. With no fleet.yaml: the starter rules, and a trail that stays here."""
    if (auto and scope != InstallScope.project) or (check and (auto or git_template)):
        raise UsageError("--auto goes with --scope project, and --check with neither --auto nor --git-template.")
    if git_template:
        project.install_git_template(as_json=as_json)
    elif auto:
        project.install_automatically()
    elif scope == InstallScope.project:
        project.install_project(config_file, group or [], check=check, as_json=as_json)
    else:
        layout = layout_for(scope="user" if scope == InstallScope.user else "enterprise")
        _install(layout, config_file, group, label, credential_stdin, check=check, force=force, as_json=as_json)


def _install(
    layout: Layout,
    config_file: Path | None,
    group: list[str] | None,
    label: str | None,
    credential_stdin: bool,
    *,
    check: bool,
    force: bool,
    as_json: bool,
) -> None:
    local.require_rights(layout)
    config = load_config(config_file, required=False)
    installed = installed_in(layout.installed_file)
    groups = policy_groups(config, named_groups(config, group) if group else installed.groups if installed else [])
    release = compile_release(config, groups)
    if config_file is None and not Path(DEFAULT_NAME).exists() and not force:
        _refuse_to_forget(layout, release)
    label = label or (installed and installed.label) or local.default_label(layout)
    credential = _read_credential(release.logger) if credential_stdin else None
    request = replace(local.install_request(release, label, groups), check=check, credential=credential)
    answer = local.install_here(layout, config, request, lambda: _read_credential(release.logger))
    print_answer(answer, as_json=as_json, check=check)
    if as_json or (check and answer.changes):
        return
    if answer.changes:
        say(f"Installed release {release.id} in {plain(layout.hooks_file)}.", "green")
        say(
            "Restart Cursor so that it loads the hooks. `fleet doctor` checks them, and `fleet events` shows the trail."
        )
    else:
        say(f"Nothing to change: release {release.id} is installed and healthy.", "green")


def uninstall_local(
    scope: Scope, force: bool, config_file: Path | None = None, *, check: bool = False, as_json: bool = False
) -> None:
    answer = local.uninstall_here(layout_for(scope=scope), force=force, check=check)
    if not answer.failure and not check and (account := answer.before.account if answer.before else ""):
        try:
            ended = local.end_account(load_config(config_file, required=False), answer)
        except FleetError:
            ended = False
        if not ended:
            answer.notices.append(f"The logger still has the account {account}. `fleet logger revoke` ends it.")
    print_answer(answer, as_json=as_json, check=check)
    if not as_json and not check:
        say(f"The {scope} install was removed." if answer.changes else f"There is no {scope} install to remove.")
