"""Running a runtime's installer as a child process, from the service, the commands or another installer."""

import subprocess
from pathlib import Path

from msgspec.structs import replace

from fleet.errors import FleetError
from fleet.formats.codec import NewerFormatError, from_json, to_json
from fleet.formats.messages import Answer, Request
from fleet.machine.layout import Layout

TIMEOUT_S = 900


def addressed_to(layout: Layout, request: Request) -> Request:
    return replace(request, platform=layout.platform, scope=layout.scope, root=str(layout.root))


def call_installer(layout: Layout, request: Request, runtime: Path | None = None) -> Answer:
    """Run a runtime's installer, by default the current one's. A failure is part of the answer; no answer raises."""
    runtime = runtime or layout.current
    python = runtime / layout.python.relative_to(layout.current)
    fix = "Deploy or install again, which replaces a damaged runtime."
    try:
        done = subprocess.run(
            [python, "-I", runtime / "launch.py", "installer"],
            input=to_json(addressed_to(layout, request)),
            capture_output=True,
            timeout=TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        if isinstance(error, PermissionError):
            fix = f"Programs must be able to run in {layout.code}: check for a noexec mount, and your EDR tool."
        raise FleetError(f"The installer could not be run: {error}.", fix) from error
    try:
        return from_json(done.stdout, Answer)
    except NewerFormatError as error:
        raise FleetError(f"The installer's answer {error}.", "Use the newer fleet that installed it.") from None
    except ValueError as error:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FleetError(f"The installer ended with status {done.returncode}. {last_line}", fix) from error
