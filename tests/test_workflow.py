"""The workflow for real macOS and Windows runners cannot run here, so it is only checked."""

import subprocess
from pathlib import Path

from fleet.packaging.programs import find_program


def test_actionlint_finds_nothing():
    workflows = list((Path(__file__).parents[1] / ".github/workflows").glob("*.yml"))
    done = subprocess.run([find_program("actionlint", "actionlint"), *workflows], capture_output=True, text=True)
    assert workflows
    assert done.returncode == 0, done.stdout + done.stderr
