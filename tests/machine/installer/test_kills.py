"""kill -9 before each step: hooks.json stays valid, names no missing file, and the next run converges."""

import itertools
import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from fleet.agents.cursor.hooksfile import faults, our_entries
from fleet.formats.codec import to_json
from fleet.machine.installed import read_installed
from fleet.machine.installer.drift import find_drift
from fleet.machine.spool.reader import local_records
from fleet.store.accounts import create_machine_account
from tests.machine.installer.helpers import FORCE_PUSH, VENDOR_FILE, has_vendor, other_runtime, with_vendor
from tests.support.sandbox import eventually, release_of

pytestmark = pytest.mark.slow


def killed_at(step, machine, runtime, action, **fields):
    """False once the action has fewer steps."""
    request = {"format": 1, "action": action, "platform": "sandbox", "root": str(machine.root), **fields}
    command = [runtime / "bin/python3", "-I", Path(__file__).with_name("killed.py"), str(step), runtime]
    done = subprocess.run(command, input=to_json(request), capture_output=True, timeout=300)
    assert done.returncode == -signal.SIGKILL or "failure" not in json.loads(done.stdout), done
    content = machine.layout.hooks_file.read_bytes()
    assert faults(content) == [] and has_vendor(machine)
    for entry in itertools.chain(*our_entries(content).values()):
        assert all(Path(word).is_file() for word in shlex.split(entry["command"]) if word.startswith("/"))
    if our_entries(content):
        assert machine.shell(FORCE_PUSH)["permission"] == "deny"
    return done.returncode != 0


def assert_runs(machine, release, runtime):
    health, installed = machine.service()["health"], read_installed(machine.layout)
    assert (health["release"], health["runtime"]) == (release.id, runtime.name)
    assert (installed.release, installed.runtime) == (release.id, runtime.name)
    assert our_entries(machine.layout.hooks_file.read_bytes()).keys() == set(release.events)
    assert find_drift(machine.layout) == []


def test_install_and_uninstall(new_machine, logger_address, logger_db):
    machine, release = with_vendor(new_machine()), release_of(logger=logger_address)
    install = {"release": release, "credential": create_machine_account(logger_db, "laptop")}
    kills = {"install": 0, "uninstall": 0}
    for step in itertools.count(1):
        runtime = machine.place()
        in_install = killed_at(step, machine, runtime, "install", **install)
        facts = machine.install(**install)["machine"]
        assert_runs(machine, release, runtime)
        machine.shell(f"echo {step}")

        in_uninstall = killed_at(step, machine, runtime, "uninstall")
        if in_uninstall:
            assert "failure" not in machine.ask("uninstall")
        assert json.loads(machine.layout.hooks_file.read_bytes()) == VENDOR_FILE
        assert [path for path in machine.root.rglob("*") if not path.is_dir()] == [machine.layout.hooks_file]
        # Signed by the key that the installer reported, and not lost with the spool.
        assert logger_db.events.count_documents({"command": f"echo {step}", "machine": facts["id"]}) == 1

        kills = {"install": kills["install"] + in_install, "uninstall": kills["uninstall"] + in_uninstall}
        if not (in_install or in_uninstall):
            break
    assert min(kills.values()) >= 10, kills


def test_upgrade_and_rollback(new_machine):
    machine, old = with_vendor(new_machine()), release_of()
    new = release_of(events=[*old.events, "afterAgentThought"], scripts={"a.py": "cGFzcwo="})
    old_runtime = machine.place()
    identity = machine.install(old)["machine"]["id"]
    new_runtime = other_runtime(machine, "newer")
    undo = {"undo_release": new.id, "undo_runtime": new_runtime.name}
    for step in itertools.count(1):
        in_upgrade = killed_at(step, machine, new_runtime, "install", release=new)
        machine.install(new, new_runtime)
        assert_runs(machine, new, new_runtime)
        assert read_installed(machine.layout).previous.release == old.id

        in_rollback = killed_at(step, machine, old_runtime, "rollback", **undo)
        assert machine.ask("rollback", machine.layout.current, **undo)["machine"]["id"] == identity
        assert_runs(machine, old, old_runtime)
        if not (in_upgrade or in_rollback):
            break
    assert step > 10


def test_the_service_undoes_a_switch_that_was_never_tested(new_machine):
    machine = with_vendor(new_machine())
    machine.install()
    before, untested = read_installed(machine.layout).release, release_of(events=["beforeShellExecution"])
    assert killed_at("self-test", machine, machine.place(), "install", release=untested)
    tamper = eventually(lambda: [each for each in local_records(machine.layout) if each["event"] == "tamper"])
    assert "release.json" in tamper[0]["text"] and before in machine.layout.release_file.read_text()


def test_the_service_keeps_the_runtime_that_it_runs_from(new_machine):
    machine = with_vendor(new_machine())
    old_runtime = machine.install()["machine"]["runtime"]
    new_runtime = other_runtime(machine, "newer")
    assert killed_at("self-test", machine, new_runtime, "install", release=release_of())
    assert machine.service()["health"]["runtime"] == "newer"
    answer = machine.ask("repair", new_runtime, by_service=True)
    assert answer["machine"]["runtime"] == machine.layout.current.resolve().name == old_runtime and new_runtime.exists()
    assert "service restarted" in machine.ask("repair")["changes"] and not new_runtime.exists()
