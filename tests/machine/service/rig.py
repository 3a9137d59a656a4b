"""What the tests and benchmarks of the hook and the service share. Commands in payloads are data, and never run."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from fleet.errors import FleetError
from fleet.machine.layout import layout_for
from fleet.machine.platforms.interface import service_manager_of
from fleet.machine.spool.reader import local_records
from tests.support.sandbox import Machine, eventually

SHELL = "beforeShellExecution"
FORCE_PUSH = "git push --force origin main"
ALLOW = {"permission": "allow"}
# These need no account.
OTHER_UIDS = (61001, 61002, 61003)


# Python loads it in every process of the service. It moves their wall clock, and not this machine's.
_CLOCK = """import time
def _offset():
    with open({file!r}) as file:
        return int(file.read() or 0)
_real = time.time_ns
time.time_ns = lambda: _real() + _offset() * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


def shell_payload(command, **fields):
    return json.dumps(
        {"hook_event_name": SHELL, "command": command, "cwd": "", "workspace_roots": [], **fields}
    ).encode()


def hook_arguments(machine, *arguments):
    return [str(machine.layout.python), "-I", "-S", str(machine.layout.current / "hook.py"), *arguments]


def reply_in(stdout):
    assert stdout.isascii() and stdout.count(b"\n") == 1 and stdout.endswith(b"\n"), stdout
    return json.loads(stdout)


def run_hook(machine, stdin, arguments=(SHELL,), uid=None):
    done = subprocess.run(
        hook_arguments(machine, *arguments), input=stdin, capture_output=True, env={}, cwd="/", user=uid, timeout=300
    )
    assert done.returncode == 0, done
    return reply_in(done.stdout)


def probe(machine, uid=None):
    """How a self-test was answered."""
    return run_hook(machine, shell_payload("git status", fleet_self_test=True), uid=uid)["fleet"]


def trail(machine, **wanted):
    return [record for record in local_records(machine.layout) if wanted.items() <= record.items()]


def left_in_inbox(machine):
    return [json.loads(path.read_bytes()) for path in machine.layout.inbox.glob("*.json")]


def status_of(machine):
    """None while the service is down."""
    try:
        return machine.service()
    except FleetError:
        return None


def problems_of(machine):
    return {problem["code"]: problem["cause"] for problem in machine.service()["health"]["problems"]}


def start_service(machine):
    service_manager_of(machine.layout).restart()
    eventually(lambda: status_of(machine))


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def open_machine(name="machine", scope="enterprise"):
    """A machine with nothing installed, in a folder that other users can enter, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="fleet-", dir="/tmp") as folder:
        root = Path(folder, name)
        root.mkdir()
        for path in (root.parent, root):
            path.chmod(0o755)
        machine = Machine(layout_for("sandbox", scope, str(root)))
        try:
            yield machine
        finally:
            machine.stop_service()


def light_copy(runtime, destination):
    """A runtime whose Python and wheels are links to another's, and not in its manifest.

    Copying, hashing and removing them would take most of a test's time. Change no file that is one of those links.
    """
    [ours] = runtime.glob("lib/python3.*[0-9][0-9]/site-packages/fleet")
    shutil.copytree(ours, destination / ours.relative_to(runtime))
    (destination / "bin").mkdir()
    shutil.copy2(runtime / "bin/python3", destination / "bin")
    for folder in ours.relative_to(runtime).parents:
        (destination / folder).chmod(0o755)
        for path in (runtime / folder).iterdir():
            if path.parent == runtime and path.is_file():
                shutil.copy2(path, destination)
            elif not (link := destination / folder / path.name).exists():
                link.symlink_to(path.resolve())
    (destination / "bin").chmod(0o755)
    manifest = json.loads((runtime / "runtime.json").read_bytes())
    files = {name: its for name, its in manifest["files"].items() if "/" not in name or "/fleet/" in name}
    (destination / "runtime.json").write_text(json.dumps({**manifest, "files": files}))
    return destination


def give_movable_clock(machine, runtime):
    """Returns a function that sets how many seconds the service's clock is off by."""
    offset = machine.root / "clock-offset"
    offset.touch()
    (next(runtime.glob("lib/python*/site-packages")) / "sitecustomize.py").write_text(_CLOCK.format(file=str(offset)))

    def move(seconds):
        offset.with_suffix(".new").write_text(str(seconds))
        offset.with_suffix(".new").replace(offset)

    return move
