"""The project scope of `fleet install` and `fleet uninstall --local`."""

from pathlib import Path

from fleet.config.compile import compile_release, named_groups
from fleet.config.load import default_config, load_config
from fleet.errors import FleetError
from fleet.packaging.levels import automatic, project
from fleet.rollout.project_runtime import ensure_runner, has_bare_runner
from fleet.terminal.output import print_json, say
from fleet.wording import plain


def install_project(config_file: Path | None, groups: list[str], *, check: bool, as_json: bool) -> None:
    root = project.project_root(Path.cwd())
    config = load_config(config_file or _config_in(root), required=False)
    release = compile_release(config, named_groups(config, groups))
    changes = project.install_project(root, release, check=check)
    if not check:
        changes += ensure_runner()
    _report(changes, check=check, as_json=as_json)
    if changes and not check and not as_json:
        say(f"Commit {plain(root / '.cursor')}. On a machine without fleet its hooks allow everything.", "green")


def install_automatically() -> None:
    """For a shell's or git's hook. The repository is anybody's, so its fleet.yaml is never read."""
    try:
        root = project.project_root(Path.cwd())
        changes = project.install_unseen(root, compile_release(default_config()))
    except FleetError as error:
        say(f"fleet: no project hooks installed. {plain(error.cause)}", err=True)
        return
    if changes + ensure_runner():
        say(f"fleet: installed the project hooks in {plain(root)}, hidden from git.", err=True)


def install_git_template(*, as_json: bool) -> None:
    template = automatic.install_git_template()
    _report([f"new clones install the project hooks, through {template}", *ensure_runner()], as_json=as_json)


def uninstall_project(*, check: bool, as_json: bool) -> None:
    _report(project.uninstall_project(project.project_root(Path.cwd()), check=check), check=check, as_json=as_json)
    if has_bare_runner() and not as_json:
        say("The runtime and trail that projects share remain. `fleet uninstall --local --scope user` removes them.")


def uninstall_git_template(*, as_json: bool) -> None:
    _report(["new clones no longer install the hooks"] * automatic.remove_git_template(), as_json=as_json)


def _config_in(root: Path) -> Path | None:
    return next((file for file in (Path("fleet.yaml"), root / "fleet.yaml") if file.exists()), None)


def _report(changes: list[str], *, check: bool = False, as_json: bool) -> None:
    if as_json:
        print_json({"changes": changes})
        return
    for change in changes:
        say(f"{'would change' if check else 'changed'}: {plain(change)}")
    if not changes:
        say("Nothing to change.")
