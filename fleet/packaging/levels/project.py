"""The project level: hooks in a repository's `.cursor` folder, to commit or to keep out of git's sight."""

from contextlib import suppress
from pathlib import Path

from fleet.agents.cursor import hooksfile
from fleet.errors import FleetError, UsageError
from fleet.formats.install_paths import LOCAL_HOOKS_FILE
from fleet.formats.release import Release
from fleet.machine.files import content_of, write_atomically
from fleet.packaging.levels.files import PROJECT_LAUNCHER, PROJECT_RULES, project_files, write_files
from fleet.packaging.levels.git import git

# In a repository's git folder. The shell hooks test for it, and so start no process there again.
LEAVE_ALONE = "cursor-fleet-skip"
_EXCLUDE_HEADING = "# cursor-fleet"
_OUR_PATHS = (LOCAL_HOOKS_FILE, PROJECT_LAUNCHER, PROJECT_RULES)


def project_root(folder: Path) -> Path:
    """The top of the repository, or `folder` itself outside one."""
    root = Path(git(folder, "rev-parse", "--show-toplevel") or folder).resolve()
    if root == Path.home().resolve():
        raise UsageError("Your home folder is not a project: its .cursor is the user level.", "Use --scope user.")
    return root


def install_project(root: Path, release: Release, *, check: bool = False) -> list[str]:
    """Write files that are fit to commit. Returns those that changed."""
    _refuse_links(root)
    files = project_files(release, content_of(root / LOCAL_HOOKS_FILE))
    changed = _differing(root, files)
    if not check:
        write_files(root, changed)
        _exclude(root, [])
    return list(changed)


def install_hidden(root: Path, release: Release) -> list[str]:
    """Install without changing a tracked file or `git status`. Raises FleetError where that cannot be done.

    No rules are written, so those of the developer's own install apply.
    """
    try:
        _refuse_links(root)
        # A case-blind disk would take .Cursor for .cursor.
        tracked = git(root, "ls-files", "--", f":(icase){LOCAL_HOOKS_FILE}", ":(icase).cursor/fleet")
        if tracked is None or tracked or (root / ".cursor" / ".git").exists():
            raise FleetError(f"{root} tracks its own {LOCAL_HOOKS_FILE}, or is no repository of yours.")
        files = project_files(release, content_of(root / LOCAL_HOOKS_FILE))
        del files[PROJECT_RULES]
        # A hooks.json that the developer made stays as visible to git as it was.
        new = [name for name in files if not (root / name).exists() or f"/{name}" in _excluded(root)]
        _exclude(root, new)
        if any(git(root, "check-ignore", "-q", name) is None for name in new):
            _exclude(root, [])
            raise FleetError(f"A .gitignore in {root} keeps .cursor visible to git.")
    except FleetError:
        _leave_alone(root)
        raise
    changed = _differing(root, files)
    write_files(root, changed)
    return list(changed)


def uninstall_project(root: Path, *, check: bool = False) -> list[str]:
    _refuse_links(root)
    existing = content_of(root / LOCAL_HOOKS_FILE) or b""
    files = [name for name in (PROJECT_LAUNCHER, PROJECT_RULES) if (root / name).exists()]
    changed = [LOCAL_HOOKS_FILE, *files] if hooksfile.our_entries(existing) else files
    if check:
        return changed
    for name in changed:
        if name == LOCAL_HOOKS_FILE and (remaining := hooksfile.merge(existing, {})) != hooksfile.merge(None, {}):
            write_files(root, {name: remaining})
        else:
            (root / name).unlink()
    for folder in (root / PROJECT_LAUNCHER).parents[:2]:
        with suppress(OSError):
            folder.rmdir()
    _exclude(root, [])
    _leave_alone(root)
    return changed


def _differing(root: Path, files: dict[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in files.items() if content != content_of(root / name)}


def _refuse_links(root: Path) -> None:
    for path in (root / name for name in _OUR_PATHS):
        in_the_way = path.is_dir() or any(folder.is_file() for folder in path.parents[:2])
        if path.resolve() != path or in_the_way:
            raise FleetError(f"{path} is behind a link, or something else is in its place.", "Move that aside.")


def _exclude_file(root: Path) -> Path | None:
    """None outside a repository, and where a link would lead out of its git folder."""
    common = git(root, "rev-parse", "--git-common-dir")
    file = (root / common).resolve() / "info" / "exclude" if common else None
    return file if file and file.resolve() == file else None


def _excluded(root: Path) -> list[str]:
    file = _exclude_file(root)
    return (content_of(file) or b"").decode(errors="surrogateescape").splitlines() if file else []


def _exclude(root: Path, names: list[str]) -> None:
    """Make `names` the only paths of ours in the repository's private ignore list."""
    file, lines = _exclude_file(root), _excluded(root)
    ours = {_EXCLUDE_HEADING, *(f"/{name}" for name in _OUR_PATHS)} if _EXCLUDE_HEADING in lines else set()
    wanted = [line for line in lines if line not in ours]
    wanted += [_EXCLUDE_HEADING, *(f"/{name}" for name in names)] if names else []
    if file and wanted != lines:
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, "".join(f"{line}\n" for line in wanted).encode(errors="surrogateescape"), 0o644)


def _leave_alone(root: Path) -> None:
    if folder := git(root, "rev-parse", "--absolute-git-dir"):
        with suppress(OSError):
            write_atomically(Path(folder, LEAVE_ALONE), b"Delete this file to let fleet install here again.\n", 0o644)
