"""`fleet uninstall`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from fleet.cli.access import with_access
from fleet.cli.options import ConfigOption, InventoryOption, LimitOption
from fleet.cli.pushing import ReportPrinter, pushing
from fleet.errors import UsageError
from fleet.formats.install_paths import Scope
from fleet.rollout.ansible.command import Access
from fleet.terminal.output import JsonOption, say


@with_access
def run(
    access: Access,
    config_file: ConfigOption = None,
    inventory: InventoryOption = None,
    limit: LimitOption = None,
    local: Annotated[bool, typer.Option("--local", help="From this machine, without Ansible.")] = False,
    scope: Annotated[
        Literal["enterprise", "user", "project"] | None,
        typer.Option(help="With --local: the level to remove. [default: the one that is installed]"),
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
        _uninstall_local(scope, config_file, force=force, check=check, as_json=as_json)
    else:
        # A forgotten --local or --limit must not uninstall a whole company.
        must_ask = not limit and not check
        if must_ask and not sys.stdin.isatty():
            raise UsageError(
                "This would remove fleet from the whole inventory, and there is no terminal to ask at.",
                "Pass `--limit all` if you mean that, `--limit HOST` for some hosts, or --local for this machine.",
            )
        with pushing(ReportPrinter(as_json=as_json, check=check), config_file, inventory, limit, access) as push:
            from fleet.rollout.uninstall import uninstall

            if must_ask and len(push.context.hosts) > 1:
                question = f"Remove fleet from all {len(push.context.hosts)} hosts of the inventory?"
                typer.confirm(question, abort=True, err=True)
            uninstall(push, force=force, check=check)


def _uninstall_local(scope: Scope | None, config_file: Path | None, *, force: bool, check: bool, as_json: bool) -> None:
    from fleet.local.install import installed_scope, uninstall_here
    from fleet.machine.commands.answers import print_answer
    from fleet.machine.layout import layout_for

    scope = scope or installed_scope(layout_for(scope="user"), layout_for(scope="enterprise"))
    answer = uninstall_here(layout_for(scope=scope), config_file, force=force, check=check)
    print_answer(answer, as_json=as_json, check=check)
    if not as_json and not check:
        say(f"The {scope} install was removed." if answer.changes else f"There is no {scope} install to remove.")
