"""The demo's folder: a project like any other, with its logger and its machines inside."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from fleet.errors import UsageError
from fleet.machine.files import content_of
from fleet.machine.installer.lock import installer_lock
from fleet.machine.layout import Layout, layout_for
from fleet.machine.platforms.posix import daemon
from fleet.packaging.programs import cache_folder
from fleet.resources import TEMPLATES

MARKER = ".fleet-demo"
MACHINES = ("backend-laptop", "data-laptop", "frontend-laptop")
MONGOD_STOP_S = 30
# The watcher waits for a message. If the pipe closes without one, the demo was killed, and this cleans up in its place.
_WATCHER = 'read -r word || exec "$@"'


def machine_layout(folder: Path, name: str) -> Layout:
    return layout_for("sandbox", root=str(folder / "machines" / name))


def is_demo(folder: Path) -> bool:
    return (folder / MARKER).is_file()


def temporary_folder() -> Path:
    """A path for a temporary demo, where programs may run. A hardened /tmp does not allow that."""
    parent = Path(tempfile.gettempdir())
    if os.statvfs(parent).f_flag & getattr(os, "ST_NOEXEC", 0):
        parent = cache_folder()
    return parent.resolve() / f"fleet-demo-{secrets.token_hex(4)}"


@contextlib.contextmanager
def demo_folder(folder: Path, *, keep: bool) -> Iterator[int]:
    """However the block ends, no process stays unless it ended well with `keep`. Only a new demo's files are deleted.

    Yields a descriptor. If we are killed, the clean-up waits for the child processes that were given it.
    """
    ending = "stop" if is_demo(folder) else "empty" if folder.exists() else "remove"
    if ending != "stop":
        _claim(folder)
    cleaner = [sys.executable, "-P", "-m", __name__, str(folder), ending]
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, "fleet-demo", *cleaner],
        stdin=subprocess.PIPE,
        stdout=nowhere,
        stderr=nowhere,
        start_new_session=True,
    ) as watcher:
        assert watcher.stdin
        is_kept = False
        try:
            yield watcher.stdin.fileno()
            is_kept = keep
        finally:
            # A second Ctrl-C that cuts this short leaves the rest to the watcher.
            if not is_kept:
                _end(folder, ending)
            watcher.stdin.write(b"done\n")


def _claim(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty.", "Give --dir a new or an empty folder.")
        (folder / MARKER).write_text("`fleet demo --dir THIS_FOLDER --stop` ends the processes that run from here.\n")
    except OSError as error:
        raise UsageError(f"Could not use {folder}: {error.strerror}.", "Give --dir another folder.") from error


def write_project(folder: Path, port: int) -> None:
    for name in ("fleet.yaml", "inventory.yml", "ansible.cfg"):
        text = (TEMPLATES / "demo" / name).read_text(encoding="utf-8")
        (folder / name).write_text(text.replace(":PORT/", f":{port}/"), encoding="utf-8")
    (folder / "logger").mkdir(mode=0o700, exist_ok=True)


def mongod_pid(folder: Path) -> int | None:
    """The running logger's pid. It is checked, since a pid file outlives a reboot and its number is used again."""
    text = (content_of(folder / "logger" / "mongod.pid") or b"").strip()
    is_ours = text.isdigit() and os.fsencode(folder / "logger" / "db") in daemon.command_line(int(text))
    return int(text) if is_ours else None


def stop_demo(folder: Path, *, gently: bool = True) -> None:
    """Stop every process of the demo. The machines go first, so that they can still ship."""
    for root in folder.glob("machines/*"):
        layout = machine_layout(folder, root.name)
        # An interrupted deploy may have left an installer that is about to start the service.
        with contextlib.suppress(FileNotFoundError), installer_lock(layout):
            daemon.stop(layout)
    deadline = time.monotonic() + (MONGOD_STOP_S if gently else 0)
    with contextlib.suppress(ProcessLookupError):
        if pid := mongod_pid(folder):
            os.kill(pid, signal.SIGTERM)
        while pid := mongod_pid(folder):
            if time.monotonic() >= deadline:
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
    (folder / "logger" / "mongod.pid").unlink(missing_ok=True)


def _end(folder: Path, ending: str) -> None:
    if not is_demo(folder):
        return
    stop_demo(folder, gently=ending == "stop")
    if ending == "stop":
        return
    for path in folder.iterdir():
        if path.name != MARKER:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() and not path.is_symlink() else path.unlink()
    (folder / MARKER).unlink()
    if ending == "remove":
        shutil.rmtree(folder)


if __name__ == "__main__":
    _end(Path(sys.argv[1]), sys.argv[2])
