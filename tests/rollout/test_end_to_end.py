"""The wiring: real commands through real Ansible, to sandbox machines and a real logger."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys

import pexpect
import pytest

from fleet.formats.uri import with_login
from fleet.machine.installer.lock import installer_lock
from fleet.resources import PACKAGE, PLAYBOOKS, TEMPLATES
from fleet.store.accounts import create_account
from fleet.store.desired import read_desired, read_progress
from fleet.store.registry import list_machines, revoke
from fleet.store.setup import MACHINE_ROLE
from tests.support.ports import reserve_port
from tests.support.project import DESTROY, FORCE_PUSH, NO_DESTROY
from tests.support.sandbox import eventually


def test_check_deploy_repeat_repair_and_change(project, office):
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
    repaired = project.deploy("-vvv")
    assert repaired.states == {"one": "unchanged", "two": "changed"}
    assert repaired.progress.count("<one> EXEC") == 1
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
def test_a_bad_release_halts_and_is_undone(project, office):
    (machine,) = office.add("a")
    good = project.deploy()["releases"]
    project.configure({"uri": f"mongodb://127.0.0.1:{reserve_port()}/"}, rules=[NO_DESTROY])
    halted = project.deploy("--probe-timeout", "1s", status=1)
    assert halted.states == {"a": "failed"}
    assert "probe record" in halted["halted"]
    assert halted.hosts["a"]["release"] == good["all"]
    assert machine.shell(DESTROY)["permission"] == "allow"

    assert project.push("rollback")["releases"] == good
    assert len(project.accounts()["a"]) == 1
    assert "no earlier release" in project.fleet("rollback").stderr


@pytest.mark.slow
def test_one_host_is_rolled_back_alone(project, office):
    machines = office.add("a", "b")
    project.deploy()
    project.configure(rules=[NO_DESTROY])
    project.deploy()
    assert project.push("rollback", "--limit", "a").states == {"a": "changed"}
    assert [machine.shell(DESTROY)["permission"] for machine in machines] == ["allow", "deny"]


@pytest.mark.slow
def test_a_shared_account_is_rotated_and_no_other_is_made(project, office):
    (machine,) = office.add("one")
    project.configure({"accounts": "shared"})
    for name, command in (("first", ["deploy"]), ("second", ["logger", "rotate"])):
        shared = with_login(project.logger["uri"], create_account(project.db, name, MACHINE_ROLE))
        project.push(*command, env={"FLEET_SHARED_URI": shared})
        assert machine.service()["health"]["account"] == name
    assert project.accounts() == {}


@pytest.mark.slow
def test_a_soak_a_restored_logger_and_a_script_that_only_the_machines_hold(project, office):
    one, _ = office.add("one", "two")
    script, hooks = project.folder / "note.py", {"stop": [{"script": "note.py"}]}
    script.write_text("print('{}')\n")
    project.configure(hooks=hooks)
    first = project.deploy()["releases"]
    backup = {name: list(project.db[name].find()) for name in ("desired", "deploys", "progress")}

    script.write_text("print('{ }')\n")
    project.configure(hooks=hooks, rules=[NO_DESTROY], rollout={"waves": [1], "soak": "1s"})
    soaked = project.deploy()
    assert "Soak: checking 1 host again" in soaked.progress
    (difference,) = soaked["diffs"]
    assert (difference["profile"], difference["hosts"]) == ("all", ["one", "two"])
    assert any(line.startswith("+ rule no-destroy") for line in difference["lines"])

    for name, documents in backup.items():
        project.db[name].delete_many({})
        project.db[name].insert_many(documents)
    eventually(lambda: project.db.checkins.find_one({"label": "one", "release": soaked["releases"]["all"]}))
    assert "restored from a backup" in project.deploy("--pending", status=1).hosts["one"]["reason"]
    assert one.shell(DESTROY)["permission"] == "deny"

    project.deploy()
    shutil.rmtree(project.folder / ".fleet")
    assert project.push("rollback")["releases"] == first
    assert one.shell(DESTROY)["permission"] == "allow"


@pytest.mark.slow
def test_rollback_returns_to_the_earlier_runtime(project, office, tmp_path):
    (machine,) = office.add("a")
    old = project.deploy().hosts["a"]["runtime"]
    newer = tmp_path / "newer"
    for folder in (PACKAGE, PLAYBOOKS, TEMPLATES):
        shutil.copytree(folder, newer / folder.relative_to(PACKAGE.parent), dirs_exist_ok=True)
    with (newer / "fleet/errors.py").open("a") as source:
        source.write("# A later version.\n")
    project.env["PYTHONPATH"] = str(newer)
    assert project.deploy().hosts["a"]["runtime"] != old
    project.push("rollback")
    assert project.deploy("--pending").states == {}
    assert machine.layout.current.resolve().name == old


@pytest.mark.slow
def test_a_failed_install_and_a_sleeping_host_each_name_their_cause(project, office):
    broken, _ = office.add("broken", "sleeper")
    office.sleep("sleeper")
    broken.layout.hooks_file.parent.mkdir(parents=True)
    broken.layout.hooks_file.write_text('{"version": 1, "hooks": {"stop": []},}')
    outcome = project.deploy(status=1)
    assert outcome.states == {"broken": "failed", "sleeper": "unreachable"}
    assert "comma" in outcome.hosts["broken"]["reason"]
    assert "Connection refused" in outcome.hosts["sleeper"]["reason"]
    assert project.accounts() == {}


@pytest.mark.slow
def test_pending_heals_a_host_whose_hook_and_interpreter_are_gone(project, office):
    [host] = office.add("gutted")
    project.deploy()
    for path in (host.layout.current / "hook.py", host.layout.python):
        path.unlink()
    eventually(lambda: not host.hooks())
    eventually(lambda: host.service("flush")["health"]["problems"])
    assert project.deploy("--pending").states == {"gutted": "changed"}
    assert host.shell("git push --force")["permission"] == "deny"
    assert not host.service()["health"]["problems"]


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
def test_credentials_and_tokens_reach_a_machine_and_a_rotation_waits_for_it(project, office):
    (machine,) = office.add("one")
    project.configure(
        webhooks=[{"name": "task-board", "url": "http://127.0.0.1:9/", "on": ["stop"], "token": "bearer"}]
    )
    refused = project.fleet("deploy")
    assert (refused.returncode, "FLEET_TOKEN_TASK_BOARD" in refused.stderr) == (2, True)
    project.deploy(env={"FLEET_TOKEN_TASK_BOARD": "a token"})
    assert "token:task-board" in machine.service()["secrets"]
    first = project.accounts()

    assert project.push("logger", "rotate").states == {"one": "changed"}
    second = project.accounts()
    assert first != second == {"one": [machine.service()["health"]["account"]]}

    office.sleep("one")
    assert project.push("logger", "rotate", status=1).states == {"one": "unreachable"}
    machine.shell(FORCE_PUSH)
    project.await_records(event="beforeShellExecution")
    office.sleep()
    assert project.deploy("--pending").states == {"one": "changed"}
    assert second != project.accounts() == {"one": [machine.service()["health"]["account"]]}


@pytest.mark.slow
def test_a_terminal_is_asked_before_a_whole_inventory_is_uninstalled(project, office):
    office.add("one", "two")
    options = {"cwd": project.folder, "env": os.environ | project.env, "encoding": "utf-8", "timeout": 300}
    with pexpect.spawn(sys.executable, ["-m", "fleet", "uninstall"], **options) as terminal:
        terminal.expect("all 2 hosts")
        terminal.sendline("")
        assert "Aborted" in terminal.read()
    assert read_progress(project.db) == []


@pytest.mark.slow
def test_uninstall_ships_the_spool_or_removes_nothing_unless_forced(project, office):
    (machine,) = office.add("one")
    old_id = project.deploy().hosts["one"]["machine"]
    revoke(project.db, "one")
    machine.shell(FORCE_PUSH)
    assert "could not be shipped" in project.push("uninstall", "--limit", "all", status=1).hosts["one"]["reason"]
    assert machine.shell(FORCE_PUSH)["permission"] == "deny"
    project.push("uninstall", "--limit", "all", "--force")

    new_id = project.deploy().hosts["one"]["machine"]
    assert new_id != old_id
    machine.shell("git status")
    project.push("uninstall", "--limit", "all")
    assert project.db.events.count_documents({"machine": new_id, "event": "beforeShellExecution"}) == 1
    assert (project.accounts(), machine.layout.code.exists()) == ({}, False)


def test_an_archive_with_the_wrong_hash_is_not_unpacked(tmp_path):
    archive = subprocess.run(["tar", "-czf", "-", "-C", PLAYBOOKS, "files"], capture_output=True, check=True).stdout

    def unpack(content):
        script = '. "$0" && fleet_unpack "$1" abc "$2"'
        command = ["sh", "-c", script, PLAYBOOKS / "files/runtime.sh", tmp_path, hashlib.sha256(archive).hexdigest()]
        status = subprocess.run(command, input=content, capture_output=True).returncode
        return status, [str(path.relative_to(tmp_path)) for path in tmp_path.glob("runtimes/*/*")]

    assert unpack(archive + b"\0") == (1, [])
    assert unpack(archive) == unpack(archive) == (0, ["runtimes/abc/files"])
