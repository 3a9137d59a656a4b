"""`fleet uninstall`."""

import sys
from typing import Annotated, Literal

import typer

from fleet.cli.access import with_access
from fleet.cli.options import ConfigOption, InventoryOption, LimitOption
from fleet.cli.pushing import ReportPrinter, pushing
from fleet.errors import UsageError
from fleet.rollout.ansible.command import Access
from fleet.terminal.output import JsonOption


@with_access
def run(
    access: Access,
    config_file: ConfigOption = None,
    inventory: InventoryOption = None,
    limit: LimitOption = None,
    local: Annotated[bool, typer.Option("--local", help="From this machine, without Ansible.")] = False,
    scope: Annotated[
        Literal["enterprise", "user", "project"] | None,
        typer.Option(help="With --local: the level to remove. [default: enterprise]"),
    ] = None,
    git_template: Annotated[bool, typer.Option("--git-template", help="Stop installing into new clones.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go on although records that were not shipped are lost.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", "-C", help="Show what would change, and change nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Ship what is spooled, remove all that is ours, and end the machine's account. Other vendors' hooks stay."""
    if scope and not local:
        raise UsageError("--scope is for this machine.", "Add --local.")
    if (local or git_template) and (inventory or limit):
        raise UsageError("--inventory and --limit are for other machines.", "Leave them out, or leave out --local.")
    if git_template:
        if check:
            raise UsageError("--git-template takes no --check.")
        from fleet.cli.project import uninstall_git_template

        uninstall_git_template(as_json=as_json)
    elif scope == "project":
        from fleet.cli.project import uninstall_project

        uninstall_project(check=check, as_json=as_json)
    elif local:
        from fleet.cli.commands.install import uninstall_local

        uninstall_local(scope or "enterprise", force, config_file, check=check, as_json=as_json)
    else:
        with pushing(ReportPrinter(as_json=as_json, check=check), config_file, inventory, limit, access) as push:
            from fleet.rollout.uninstall import uninstall

            # Whoever forgot --local or --limit must not end a whole company's trail.
            if limit is None and not check and len(push.context.hosts) > 1 and sys.stdin.isatty():
                question = f"Remove fleet from all {len(push.context.hosts)} hosts of the inventory?"
                typer.confirm(question, abort=True, err=True)
            uninstall(push, force=force, check=check)
