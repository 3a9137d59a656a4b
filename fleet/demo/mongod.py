"""A real mongod with authentication, on loopback."""

import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from fleet.errors import FleetError
from fleet.packaging.programs import find_program

START_TIMEOUT_S = 120


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def start_mongod(folder: Path, port: int, options: Sequence[str] = ()) -> subprocess.Popen[bytes]:
    """Start it on the data in `folder`, write `mongod.pid` there, and return once it listens."""
    (folder / "db").mkdir(parents=True, exist_ok=True)
    log = folder / "mongod.log"
    command = [str(find_program("mongod", "mongodb")), "--auth", "--bind_ip=127.0.0.1", f"--port={port}"]
    command += [f"--dbpath={folder / 'db'}", "--nounixsocket", "--wiredTigerCacheSizeGB=1", *options]
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    (folder / "mongod.pid").write_text(f"{process.pid}\n")
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return process
        time.sleep(0.05)
    process.kill()
    status, lines = process.wait(), log.read_text(errors="replace").splitlines()
    # The log may be deleted with its folder, so its first error is quoted.
    errors = [line for line in lines if not line.startswith("{") or '"s":"E"' in line or '"s":"F"' in line]
    raise FleetError(
        f"mongod did not start (exit status {status}). {''.join(errors[:1])[:500]}".strip(),
        f"Check that port {port} is free and the disk has room. On x86-64, MongoDB needs a CPU with AVX.",
    )
