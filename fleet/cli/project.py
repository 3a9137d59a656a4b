"""What is printed for the project scope of `fleet install` and `fleet uninstall --local`."""

from pathlib import Path

from fleet.errors import FleetError
from fleet.local import project as local
from fleet.packaging.levels import automatic, project
from fleet.terminal.output import caution, print_json, say
from fleet.wording import plain


def install_project(config_file: Path | None, groups: list[str], *, check: bool, as_json: bool) -> None:
    root = project.project_root(Path.cwd())
    changes = local.install_project(root, config_file, groups, caution, check=check)
    _report(changes, check=check, as_json=as_json)
    if changes and not check and not as_json:
        say(f"Commit {plain(root / '.cursor')}. On a machine without fleet its hooks allow everything.", "green")


def install_automatically() -> None:
    """For a shell's or git's hook, which a repository that cannot take our hooks must not fail."""
    try:
        root = project.project_root(Path.cwd())
        changes = local.install_hidden(root)
    except FleetError as error:
        say(f"fleet: no project hooks installed. {plain(error.cause)}", err=True)
        return
    if changes + local.ensure_runtime():
        say(f"fleet: installed the project hooks in {plain(root)}, hidden from git.", err=True)


def install_git_template(*, as_json: bool) -> None:
    template = automatic.install_git_template()
    _report([f"new clones install the project hooks, through {template}", *local.ensure_runtime()], as_json=as_json)


def uninstall_project(*, check: bool, as_json: bool) -> None:
    _report(project.uninstall_project(project.project_root(Path.cwd()), check=check), check=check, as_json=as_json)
    if local.has_runtime_only_install() and not as_json:
        say("The runtime and trail that projects share remain. `fleet uninstall --local --scope user` removes them.")


def uninstall_git_template(*, as_json: bool) -> None:
    _report(["new clones no longer install the hooks"] * automatic.remove_git_template(), as_json=as_json)


def _report(changes: list[str], *, check: bool = False, as_json: bool) -> None:
    if as_json:
        print_json({"changes": changes})
        return
    for change in changes:
        say(f"{'would change' if check else 'changed'}: {plain(change)}")
    if not changes:
        say("Nothing to change.")
