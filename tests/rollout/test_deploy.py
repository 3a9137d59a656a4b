"""`fleet deploy` through real Ansible, to sandbox machines and a real logger."""

import hashlib
import json
import signal
import subprocess

import pytest

from fleet.machine.installer.lock import installer_lock
from fleet.resources import PLAYBOOKS
from fleet.store.desired import read_desired
from fleet.store.registry import list_machines
from tests.support.project import DESTROY, FORCE_PUSH, NO_DESTROY
from tests.support.sandbox import eventually


def test_check_deploy_repeat_mend_and_change(project, office):
    one, two = office.add("one", "two", contractors=["two"])
    project.configure(groups={"contractors": {"rules": [NO_DESTROY]}})
    assert project.deploy("--check").states == {"one": "changed", "two": "changed"}
    assert (list(one.root.iterdir()), project.accounts(), read_desired(project.db)) == ([], {}, {})

    first = project.deploy()
    assert first.states == {"one": "changed", "two": "changed"}
    assert one.shell(FORCE_PUSH)["permission"] == "deny"
    assert [machine.shell(DESTROY)["permission"] for machine in (one, two)] == ["allow", "deny"]
    bound = {machine.label: machine.id for machine in list_machines(project.db) if machine.state == "bound"}
    assert bound == {name: host["machine"] for name, host in first.hosts.items()}
    accounts = project.accounts()

    two.stop_service()
    (two.layout.current / "launch.py").unlink()
    mended = project.deploy("-vvv")
    assert mended.states == {"one": "unchanged", "two": "changed"}
    assert mended.progress.count("<one> EXEC") == 1
    assert project.accounts() == accounts

    (project.folder / "note.py").write_text("print('{}')\n")
    rules = [{"use": "git-force-push", "action": "monitor"}, NO_DESTROY]
    project.configure(rules=rules, hooks={"stop": [{"script": "note.py"}]})
    shown = project.fleet("deploy", "--check", "--limit", "one").stdout
    for line in ("~ rule git-force-push: action deny -> monitor", "+ rule no-destroy", "- rule protect-fleet"):
        assert line in shown
    assert "+ hook stop script-1" in shown
    assert one.shell(DESTROY)["permission"] == "allow"
    assert project.deploy("--limit", "one", "-vvv").progress.count("<one> EXEC") == 1
    assert one.shell(DESTROY)["permission"] == "deny"


@pytest.mark.slow
def test_a_failed_install_names_its_cause_and_leaves_no_account(project, office):
    broken, _ = office.add("broken", "sound")
    project.configure(rollout={"max_failures": 1})
    broken.layout.hooks_file.parent.mkdir(parents=True)
    broken.layout.hooks_file.write_text('{"version": 1, "hooks": {"stop": [{"type": ""}]}}')
    outcome = project.deploy(status=1)
    assert outcome.states == {"broken": "failed", "sound": "changed"}
    assert "stop" in outcome.hosts["broken"]["reason"]
    assert not outcome["halted"]
    assert list(project.accounts()) == ["sound"]


@pytest.mark.slow
def test_a_host_that_answers_nonsense_fails_alone(project, office):
    liar, _ = office.add("liar", "sound")
    (liar.layout.current / "bin").mkdir(parents=True)
    (liar.layout.current / "launch.py").touch()
    liar.layout.python.write_text("#!/bin/sh\necho '{\"changes\": 5}'\n")
    liar.layout.python.chmod(0o755)
    assert project.deploy("--check", status=1).states == {"liar": "failed", "sound": "changed"}


@pytest.mark.slow
def test_two_deploys_at_once_leave_one_working_account(project, office):
    (machine,) = office.add("one")
    deploys = [project.start_fleet("deploy") for _ in range(2)]
    outputs = [deploy.communicate() for deploy in deploys]
    assert [deploy.returncode for deploy in deploys] == [0, 0], outputs
    assert machine.shell(FORCE_PUSH)["permission"] == "deny"
    project.await_records(decision="deny", event="beforeShellExecution")
    assert project.accounts() == {"one": [machine.service()["health"]["account"]]}


@pytest.mark.slow
def test_ctrl_c_stops_the_workers_and_says_where_each_host_stands(project, office):
    import psutil

    _, stuck, _ = office.add("a", "b", "c")
    project.configure(rollout={"waves": [1, 1]})
    stuck.layout.code.mkdir(parents=True)
    with installer_lock(stuck.layout):
        deploy = project.start_fleet("deploy", "--json")
        eventually(lambda: any(stuck.layout.runtimes.glob("[!.]*")))
        # Cron must not run ahead of the waves.
        assert project.deploy("--pending").states == {"b": "skipped", "c": "skipped"}
        workers = psutil.Process(deploy.pid).children(recursive=True)
        deploy.send_signal(signal.SIGINT)
        report = json.loads(deploy.communicate()[0])
        assert workers
        eventually(lambda: not [each for each in workers if each.is_running() and each.status() != "zombie"])
    assert deploy.returncode == 130
    assert [host["state"] for host in report["hosts"]] == ["changed", "interrupted", "skipped"]
    assert read_desired(project.db)["all"].halted


@pytest.mark.slow
def test_a_webhook_without_a_token_stops_the_deploy_before_anything_is_chosen(project, office):
    (machine,) = office.add("one")
    project.configure(
        webhooks=[{"name": "task-board", "url": "http://127.0.0.1:9/", "on": ["stop"], "token": "bearer"}]
    )
    refused = project.fleet("deploy")
    assert (refused.returncode, read_desired(project.db)) == (2, {})
    assert "FLEET_TOKEN_TASK_BOARD" in refused.stderr
    project.deploy(env={"FLEET_TOKEN_TASK_BOARD": "a token"})
    assert "token:task-board" in machine.service()["secrets"]


def test_an_archive_with_the_wrong_hash_is_not_unpacked(tmp_path):
    archive = subprocess.run(["tar", "-czf", "-", "-C", PLAYBOOKS, "files"], capture_output=True, check=True).stdout

    def unpack(content):
        script = '. "$0" && fleet_unpack "$1" abc "$2"'
        command = ["sh", "-c", script, PLAYBOOKS / "files/runtime.sh", tmp_path, hashlib.sha256(archive).hexdigest()]
        status = subprocess.run(command, input=content, capture_output=True).returncode
        return status, [str(path.relative_to(tmp_path)) for path in tmp_path.glob("runtimes/*/*")]

    assert unpack(archive + b"\0") == (1, [])
    assert unpack(archive) == unpack(archive) == (0, ["runtimes/abc/files"])
