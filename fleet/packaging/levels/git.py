"""Running git in a repository that may be a stranger's."""

import os
import subprocess
from pathlib import Path

from fleet.errors import FleetError

# A checkout hook inherits these, and they would point git at another repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


def git(folder: Path, *arguments: str) -> str | None:
    """What git printed, or None if it failed."""
    printed = git_output(folder, *arguments)
    return None if printed is None else os.fsdecode(printed).rstrip("\r\n")


def git_output(folder: Path, *arguments: str) -> bytes | None:
    """The same, byte for byte."""
    try:
        done = subprocess.run(
            # The file monitor is a program that the repository's own configuration can name.
            ["git", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments],
            env={name: value for name, value in os.environ.items() if name not in _INHERITED},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError as error:
        raise FleetError("git is not on PATH.", "Install git.") from error
    return done.stdout if done.returncode == 0 else None
