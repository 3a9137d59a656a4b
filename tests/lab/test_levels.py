"""`fleet install` at three levels of one real host."""

import json
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack

import pytest

from fleet.packaging.programs import cache_folder
from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.targets import this_target
from fleet.resources import PLAYBOOKS
from tests.lab.lab import HOOKS_FILE
from tests.support.project import DESTROY, FORCE_PUSH, NO_DESTROY
from tests.support.sandbox import eventually

PYTHON = f"/mnt/python/bin/python3.{sys.version_info.minor}"
ENVIRONMENT = "LD_LIBRARY_PATH=/mnt/python/lib PYTHONPATH=/mnt/source:/mnt/packages XDG_CACHE_HOME=/var/cache/shared"
FLEET = f"env {ENVIRONMENT} {PYTHON} -m fleet"
LEVELS = (HOOKS_FILE, "/home/dev/project/.cursor/hooks.json", "/home/dev/.cursor/hooks.json")


@pytest.fixture
def workstation(lab):
    """A host has no internet, so it borrows our Python, packages, git and built runtime."""
    (host,) = lab.add_hosts(1, python=True)
    host.stop()
    built = build_runtime(this_target()).tree.parent
    cached = host.path("/var/cache/shared") / built.relative_to(cache_folder().parent)
    shutil.copytree(built / "tree", cached / "tree")
    shutil.copy(shutil.which("git"), host.path("/usr/bin"))
    borrowed = {"python": sys.base_prefix, "packages": sysconfig.get_path("purelib"), "source": PLAYBOOKS.parent}
    with ExitStack() as stack:
        for name, folder in borrowed.items():
            place = host.path(f"/mnt/{name}")
            place.mkdir()
            subprocess.run(["mount", "--bind", "-o", "ro", folder, place], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", place], check=True)
        host.start()
        yield host


def act(host, command, levels=LEVELS):
    """Each level's answer, asked as Cursor asks. The command is never run."""
    event, answers = "beforeShellExecution", []
    stdin = json.dumps({"hook_event_name": event, "command": command, "cwd": "", "workspace_roots": []})
    for file in levels:
        [entry] = json.loads(host.path(file).read_bytes())["hooks"][event]
        reply = host.ssh(f"cd project && {entry['command']}", user="dev", stdin=stdin).stdout
        answers.append(json.loads(reply)["permission"])
    return answers


def trail(host, fleet, user):
    lines = host.ssh(f"{fleet} events --json --event beforeShellExecution", user=user).stdout.splitlines()
    return sorted((record["user"], record["command"], record["decision"]) for record in map(json.loads, lines))


def test_the_highest_level_logs_and_no_lower_one_weakens_it(workstation):
    host = workstation
    host.ssh(f"sudo {FLEET} install --scope enterprise && sudo chown -R dev /var/cache/shared")
    lenient = {"version": 1, "mode": "monitor"}
    host.ssh(f"cat > own.yaml && {FLEET} install --scope user --config own.yaml", user="dev", stdin=json.dumps(lenient))
    host.ssh(
        f"mkdir project && cd project && cat > fleet.yaml && {FLEET} install --scope project",
        user="dev",
        stdin=json.dumps({"version": 1, "rules": [NO_DESTROY]}),
    )

    # Cursor takes the strictest answer.
    assert act(host, FORCE_PUSH) == ["deny", "allow", "allow"]
    assert act(host, DESTROY) == ["allow", "deny", "allow"]
    assert act(host, "ls") == act(host, "ls") == ["allow"] * 3
    logged = [("dev", FORCE_PUSH, "deny"), ("dev", "ls", "allow"), ("dev", "ls", "allow"), ("dev", DESTROY, "allow")]
    logged.append(("dev", DESTROY, "deny"))  # The project's denial is a second record.
    eventually(lambda: not any(host.path("/var/lib/cursor-fleet/inbox").glob("*.json")))
    assert trail(host, f"sudo {FLEET}", "admin") == logged

    # With the enterprise install gone, the user's takes over. It has nothing from before.
    host.ssh("sudo fleet uninstall --local --scope enterprise")
    [saved] = host.path("/var/lib").glob("cursor-fleet-trail-*.jsonl")
    assert saved.read_text().count('"command": "ls"') == 2
    assert act(host, "pwd", LEVELS[1:]) == ["allow"] * 2
    assert eventually(lambda: trail(host, FLEET, "dev")) == [("dev", "pwd", "allow")]
