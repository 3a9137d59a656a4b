"""Running the installer of a runtime, for all that is Python and on the same machine."""

import json
import subprocess
from pathlib import Path

from fleet.errors import FleetError
from fleet.formats.messages import Answer, Request
from fleet.machine.layout import Layout

TIMEOUT_S = 900


def call_installer(layout: Layout, request: Request, runtime: Path | None = None) -> Answer:
    """By default the current runtime's. FleetError only where it gave no answer; a failure is part of the answer."""
    runtime = runtime or layout.current
    python = runtime / layout.python.relative_to(layout.current)
    where: Request = {**request, "platform": layout.platform, "scope": layout.scope, "root": str(layout.root)}
    fix = "Deploy or install again, which replaces a damaged runtime."
    try:
        done = subprocess.run(
            [python, "-I", runtime / "launch.py", "installer"],
            input=json.dumps(where).encode(),
            capture_output=True,
            timeout=TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        if isinstance(error, PermissionError):
            fix = f"Programs must be able to run in {layout.code}: check for a noexec mount, and your EDR tool."
        raise FleetError(f"The installer could not be run: {error}.", fix) from error
    try:
        answer: Answer = json.loads(done.stdout)
    except ValueError as error:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FleetError(f"The installer ended with status {done.returncode}. {last_line}", fix) from error
    return answer
