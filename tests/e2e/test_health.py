"""`fleet verify` on real sandbox machines: their own services check in, and Ansible asks their installers."""

import json
import shutil
import subprocess

import pytest

from tests.support.project import FORCE_PUSH, NO_DESTROY, sandbox_variables
from tests.support.sandbox import eventually

pytestmark = pytest.mark.slow


def verify(project, *arguments):
    ran = project.fleet("verify", "--json", *arguments)
    report = json.loads(ran.stdout)
    assert ran.returncode == (not report["ok"]), ran.stderr
    return {host["name"]: host["state"] for host in report["hosts"]}


def test_check_ins_and_live_answers_agree_on_real_machines(project, new_machine):
    first, second, bare = (new_machine(name) for name in ("first", "second", "bare"))
    hosts = {machine.root.name: sandbox_variables(machine) for machine in (first, second, bare)}
    project.list_hosts({name: hosts[name] for name in ("first", "second")})
    project.deploy()
    project.configure(rules=[NO_DESTROY])
    # The second machine misses this deploy.
    project.list_hosts({"first": hosts["first"]})
    project.deploy()
    project.list_hosts(hosts)
    assert first.fleet("pause", "--for", "1h").returncode == 0
    first.service("flush")
    expected = {"first": "paused", "second": "outdated", "bare": "not-installed"}
    assert verify(project) == verify(project, "--live") == expected

    assert first.fleet("pause", "--resume").returncode == 0
    second.stop_service()
    second.layout.hooks_file.unlink()
    assert verify(project, "--live", "--limit", "first,second") == {"first": "healthy", "second": "drifted"}

    assert "failure" not in first.ask("uninstall")
    assert verify(project, "--limit", "first") == {"first": "not-installed"}


def test_a_copied_identity_shows_as_a_clone(project, new_machine):
    original, copy = new_machine("original"), new_machine("copy")
    project.list_hosts({"original": sandbox_variables(original)})
    project.deploy()
    shutil.copytree(original.layout.private, copy.layout.private)
    copy.install(json.loads(original.layout.release_file.read_bytes()))
    for machine in (copy, original):
        eventually(lambda machine=machine: machine.service("flush")["logger"] == "reachable")
    assert verify(project) == {"original": "cloned"}


def test_pending_repairs_machines_that_went_quiet(project, new_machine):
    stopped, killed, reimaged = machines = [new_machine(name) for name in ("stopped", "killed", "reimaged")]
    project.list_hosts({machine.root.name: sandbox_variables(machine) for machine in machines})
    project.deploy()
    eventually(lambda: set(verify(project).values()) == {"healthy"})
    stopped.stop_service()
    stopped.layout.hooks_file.write_text("{garbled")
    killed.kill_service()
    killed.layout.hooks_file.unlink()
    reimaged.kill_service()
    subprocess.run(["rm", "-rf", reimaged.root], check=True)
    reimaged.root.mkdir()
    assert verify(project)["stopped"] == "offline"

    seen = verify(project, "--live", "--limit", "killed,reimaged")
    assert seen == {"killed": "drifted", "reimaged": "not-installed"}
    assert verify(project) == {"stopped": "offline", **seen}
    assert project.deploy("--pending").states == dict.fromkeys(("stopped", "killed", "reimaged"), "changed")
    assert [machine.shell(FORCE_PUSH)["permission"] for machine in machines] == ["deny"] * 3
    eventually(lambda: set(verify(project).values()) == {"healthy"})
