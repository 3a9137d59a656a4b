"""Real rootless machines: the real runtime, installer, service and hook, under a scratch folder.

def test_something(machine):  # installed, with the starter rules and no logger
    assert machine.shell("git status") == {"permission": "allow"}

def test_more(new_machine):
    machine = new_machine()
    machine.install(release_of(mode="monitor", logger=address), credential=credential)
"""

import hashlib
import json
import os
import re
import signal
import subprocess
import time

import pytest
from msgspec.structs import replace

from fleet.formats.codec import from_document, to_document
from fleet.formats.messages import Request
from fleet.formats.release import Release, with_id
from fleet.machine.client import ask_service
from fleet.machine.installer.call import call_installer
from fleet.machine.layout import layout_for
from fleet.machine.platforms.posix import daemon
from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.place import place_runtime
from fleet.packaging.runtime.targets import this_target


def release_of(config=None, *, mode=None, **changes):
    """The release of a configuration, by default the starter one, with some of its fields replaced."""
    from fleet.config.compile import compile_release
    from fleet.config.load import default_config

    release = from_document(to_document(replace(compile_release(config or default_config()), **changes)), Release)
    return with_id(replace(release, policy=replace(release.policy, mode=mode or release.policy.mode)))


def with_added_field(release):
    """Its document as a newer fleet would write it: with a field that we do not know, and an id to match."""
    content = {key: value for key, value in to_document(release).items() if key != "id"} | {"added": True}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return {**content, "id": hashlib.sha256(text.encode()).hexdigest()[:12]}


def eventually(condition, timeout_s=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true in {timeout_s} s"
        time.sleep(0.05)
    return value


class Machine:
    def __init__(self, layout):
        self.layout = layout
        self.root = layout.root

    def place(self):
        return place_runtime(build_runtime(this_target()), self.layout)

    def ask(self, action, runtime=None, **fields):
        """The installer's answer as it is sent, a failure included."""
        return to_document(call_installer(self.layout, Request(action=action, **fields), runtime or self.place()))

    def install(self, release=None, runtime=None, **fields):
        answer = self.ask("install", runtime, release=release or release_of(), **fields)
        assert "failure" not in answer and not answer.get("needs_credential"), answer
        return answer

    def hooks(self):
        return json.loads(self.layout.hooks_file.read_bytes())["hooks"]

    def fire(self, event, payload):
        """Our hook's reply, through the command in hooks.json. `payload` is the fields, or the bytes on stdin."""
        stdin = payload if isinstance(payload, bytes) else json.dumps({"hook_event_name": event, **payload}).encode()
        command = next(entry["command"] for entry in self.hooks()[event] if re.search(r"hook\.py", entry["command"]))
        done = subprocess.run(["/bin/sh", "-c", command], input=stdin, capture_output=True, env={}, timeout=120)
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def shell(self, command, **fields):
        """The reply to a command that the agent is about to run. It is never run."""
        return self.fire("beforeShellExecution", {"command": command, "cwd": "", "workspace_roots": [], **fields})

    def fleet(self, *arguments):
        """The `fleet` on the machine's PATH."""
        command = [self.root / "usr/local/bin/fleet", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)

    def service(self, verb="status", **fields):
        return to_document(ask_service(self.layout, verb, 120, **fields))

    def service_pid(self):
        return int((self.layout.run / "service.pid").read_text())

    def kill_service(self):
        """As a crash would: every process of it at once. `ask("repair")` starts it again."""
        os.killpg(os.getpgid(self.service_pid()), signal.SIGKILL)
        eventually(lambda: not daemon.is_running(self.layout, in_loop=False))

    def stop_service(self):
        daemon.stop(self.layout)


@pytest.fixture
def new_machine(tmp_path):
    """Makes machines on which nothing is installed yet. Their services end with the test."""
    made = []

    def make(name=None, platform="sandbox", scope="enterprise"):
        root = tmp_path / (name or f"machine{len(made) + 1}")
        root.mkdir(exist_ok=True)
        made.append(Machine(layout_for(platform, scope, str(root))))
        return made[-1]

    yield make
    for each in made:
        each.stop_service()
        # A runtime is large, and pytest keeps the folders of its last runs.
        subprocess.run(["rm", "-rf", each.layout.runtimes], check=True)


@pytest.fixture
def machine(new_machine):
    made = new_machine()
    made.install()
    return made
