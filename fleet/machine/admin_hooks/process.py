"""Running a hook's program within the time that Cursor gives the hook."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fleet.formats.release import AdminHook

CURSOR_TIMEOUT_S = 60
KEPT_OUTPUT_BYTES = 1024 * 1024


class Finished(NamedTuple):
    # None: it ran out of time.
    status: int | None
    output: str


def time_allowed(hook: AdminHook) -> float:
    """The seconds that a program gets: a little less than Cursor allows, so that we can end it and still reply."""
    timeout = hook.entry.timeout or CURSOR_TIMEOUT_S
    return timeout - min(2, timeout / 4)


def powershell() -> list[str]:
    # `which` would look in the current folder first on Windows, were it given a bare name.
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    found = (shutil.which(os.path.join(folder, name)) for name in ("pwsh", "powershell") for folder in folders)
    return [next(filter(None, found), "powershell"), "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass"]


def run_program(
    words: Sequence[str],
    seconds: float,
    *,
    folder: str | None,
    variables: Mapping[str, str],
    stdin: bytes | None = None,
) -> Finished:
    """Run it for at most `seconds`. With `stdin` its errors go to Cursor's hook log; without, to the output."""
    # A file, not a pipe: a server that the program leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            words,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output if stdin is None else None,
            cwd=folder,
            env={**os.environ, **variables},
            start_new_session=True,
        )
        status: int | None = None
        try:
            process.communicate(stdin, timeout=seconds)
            status = process.returncode
        except subprocess.TimeoutExpired:
            _end_tree(process)
        output.seek(max(output.seek(0, os.SEEK_END) - KEPT_OUTPUT_BYTES, 0))
        return Finished(status, output.read().decode("utf-8-sig", errors="replace"))


def _end_tree(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
