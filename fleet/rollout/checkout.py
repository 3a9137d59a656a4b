"""What git knows about the folder of fleet.yaml. With no git, or outside a repository, it knows nothing."""

import shutil
from pathlib import Path

from fleet import __version__
from fleet.packaging.levels.git import git_output
from fleet.rollout.plan.origin import CommitOrder
from fleet.store.deploys import Origin

ANCESTORS_KEPT = 1000


def origin_of(folder: Path, by: str, issued: int) -> Origin:
    commit, *ancestors = _words(folder, "rev-list", f"--max-count={ANCESTORS_KEPT + 1}", "HEAD", "--") or [""]
    dirty = bool(commit and _words(folder, "--no-optional-locks", "status", "--porcelain", "-unormal", "--", "."))
    return Origin(by=by, issued=issued, fleet_version=__version__, commit=commit, dirty=dirty, ancestors=ancestors)


def commit_order(folder: Path, ours: Origin, theirs: Origin) -> CommitOrder:
    if not (ours.commit and theirs.commit):
        return "unknown"
    if ours.commit == theirs.commit:
        return "same"
    # The recorded ancestors answer for a checkout that has not fetched the other commit.
    if ours.commit in theirs.ancestors:
        return "older"
    if theirs.commit in ours.ancestors:
        return "newer"
    shared = _words(folder, "merge-base", ours.commit, theirs.commit)
    if not shared:
        return "unknown"
    return "older" if shared == [ours.commit] else "newer" if shared == [theirs.commit] else "diverged"


def commits_that_changed(folder: Path, limit: int) -> list[str]:
    """Newest first. Only this branch's: a branch that was merely fetched has had no review."""
    return _words(folder, "rev-list", f"--max-count={limit}", "HEAD", "--", ".")


def committed_file(folder: Path, commit: str, path: str) -> bytes | None:
    """`path` is relative to `folder`."""
    return git_output(folder, "cat-file", "blob", f"{commit}:./{path}")


def _words(folder: Path, *arguments: str) -> list[str]:
    printed = git_output(folder, *arguments) if shutil.which("git") else None
    return (printed or b"").decode(errors="replace").split()
