"""The real programs that tests run."""

import io
import os
import subprocess
import sys
from contextlib import chdir
from unittest import mock

import pytest

from fleet.cli.main import main
from fleet.packaging.programs import find_program


@pytest.fixture(scope="session")
def pwsh():
    os.environ.update(POWERSHELL_TELEMETRY_OPTOUT="1", POWERSHELL_UPDATECHECK="Off")
    return str(find_program("pwsh", "powershell"))


def run_fleet(*arguments, cwd=None, env=None, stdin="", timeout=600):
    """The `fleet` command in a process of its own. `env` adds to ours; the real keyring is out of reach."""
    return subprocess.run(
        [sys.executable, "-P", "-m", "fleet", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring", **(env or {})},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )


def run_fleet_here(*arguments, cwd, env=None, stdin=""):
    """As `run_fleet`, without the second that a new process takes. Not for a command that would use the keyring."""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", write_through=True)
        for name, text in (("stdin", stdin), ("stdout", ""), ("stderr", ""))
    }
    environment, replaced = mock.patch.dict(os.environ, env or {}), mock.patch.multiple(sys, **streams)
    with chdir(cwd), environment, replaced, pytest.raises(SystemExit) as ending:
        main([*map(str, arguments)])
    printed = (streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr"))
    return subprocess.CompletedProcess(arguments, ending.value.code, *printed)
