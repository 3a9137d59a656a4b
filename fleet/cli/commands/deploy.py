"""`fleet deploy`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli.access import ask_password, with_access
from fleet.cli.options import ConfigOption, InventoryOption, LimitOption
from fleet.cli.pushing import PROBE_TIMEOUT, ProbeTimeoutOption, ReportPrinter, pushing
from fleet.config.tokens import token_source
from fleet.errors import UsageError
from fleet.rollout.ansible.command import Access
from fleet.terminal.output import JsonOption, caution, print_json, say
from fleet.wording import plain


@with_access
def run(
    access: Access,
    config_file: ConfigOption = None,
    inventory: InventoryOption = None,
    limit: LimitOption = None,
    check: Annotated[bool, typer.Option("--check", "-C", help="Show what would change, and change nothing.")] = False,
    pending: Annotated[
        bool,
        typer.Option("--pending", help="Bring only the machines that are behind or unwell to the desired release."),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go back to an older commit or fleet, and replace a later install.")
    ] = False,
    accept_denials: Annotated[bool, typer.Option("--accept-denials", help="Go on although denials jump.")] = False,
    ask_tokens: Annotated[bool, typer.Option("--ask-tokens", help="Ask for the webhooks' tokens again.")] = False,
    probe_timeout: ProbeTimeoutOption = PROBE_TIMEOUT,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Deploy nothing: write playbooks for ansible-playbook or AWX.")
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="With --export: a runtime to include, such as macos-arm64. [default: all]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Push the release to the inventory with Ansible, in waves. Exits 1 if a host fails, or if none is reached."""
    if (export and (check or pending)) or (target and not export) or (pending and force):
        raise UsageError(
            "These flags do not go together.",
            "--export takes neither --check nor --pending, --target needs --export, and --pending takes no --force.",
        )
    if export:
        from fleet.config.load import load_config
        from fleet.rollout.ansible.export import export_playbooks

        releases = export_playbooks(load_config(config_file), inventory, limit, access, export, target, caution)
        if as_json:
            print_json({"folder": export, "releases": releases})
        else:
            say(f"Wrote {plain(export)}. Run `ansible-playbook -i INVENTORY {plain(export / 'deploy.yml')}`.")
        return
    tokens_of = token_source(
        ask_password if sys.stdin.isatty() or ask_tokens else None, again=ask_tokens, optional=check or pending
    )
    printer = ReportPrinter(as_json=as_json, check=check)
    with pushing(
        printer, config_file, inventory, limit, access, probe_timeout, may_reach_none=pending, sends_policy=not pending
    ) as push:
        from fleet.rollout.deploy import deploy, deploy_pending

        if check:
            from fleet.rollout.preview import preview

            preview(push, tokens_of, pending=pending, force=force)
        elif pending:
            deploy_pending(push, tokens_of, accept_denials=accept_denials)
        else:
            deploy(push, tokens_of, force=force, accept_denials=accept_denials)
