"""Folders that are built once, shared by processes, and deleted when they are stale and nobody uses them."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from fleet.packaging.programs import cache_errors, cache_folder

KEPT_UNUSED = 2
# A process holds a lock on a file in each folder that it uses. The system releases it however the process ends.
_leases: dict[Path, BaseFileLock] = {}


def section_folder(name: str) -> Path:
    return cache_folder() / "runtimes" / name


@cache_errors()
def cached_folder(section_name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder `key` in the cache's section `section_name`, made by `fill` if need be. It stays while we run."""
    section = section_folder(section_name)
    folder = section / key
    if folder in _leases:
        return folder
    section.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{section}.lock"):
        if not folder.exists():
            unfinished = section / ".new"
            shutil.rmtree(unfinished, ignore_errors=True)
            (unfinished / "leases").mkdir(parents=True)
            fill(unfinished)
            unfinished.rename(folder)
        _in_use(folder)  # Clears the leases of processes that have ended.
        _leases[folder] = FileLock(folder / "leases" / secrets.token_hex(8), thread_local=False)
        _leases[folder].acquire()
        os.utime(folder)
        for stale in folders_in(section)[KEPT_UNUSED:]:
            if not _in_use(stale):
                # Renamed first, so that half a folder never passes for a whole one.
                shutil.rmtree(section / ".new", ignore_errors=True)
                shutil.rmtree(stale.rename(section / ".new"), ignore_errors=True)
    return folder


@cache_errors()
def cached_file(path: Path, write: Callable[[Path], None]) -> Path:
    """A file in a cached folder, made by `write` when it is first needed."""
    if not path.exists():
        with FileLock(f"{path}.lock"):
            if not path.exists():
                unfinished = Path(f"{path}.new")
                write(unfinished)
                unfinished.replace(path)
    return path


def folders_in(section: Path) -> list[Path]:
    """The last used first."""
    return sorted(section.glob("[!.]*"), key=lambda folder: folder.stat().st_mtime_ns, reverse=True)


def _in_use(folder: Path) -> bool:
    # Copying a cache may drop an empty folder.
    (folder / "leases").mkdir(exist_ok=True)
    for lease in list((folder / "leases").iterdir()):
        with contextlib.suppress(Timeout):
            with FileLock(lease, blocking=False):
                pass
            lease.unlink(missing_ok=True)
    return any((folder / "leases").iterdir())
