"""The main job over real SSH, on systemd hosts that have no Python."""

import json

from tests.support.project import FORCE_PUSH


def test_deploy_guard_log_reboot_verify_and_uninstall(lab, lab_project):
    one, two = lab.add_hosts(2)
    project = lab_project
    project.list_hosts(lab.inventory())
    assert one.ssh("command -v python3 python", check=False).stdout == ""
    theirs = {"version": 1, "hooks": {"stop": [{"command": "/opt/vendor/hook"}]}}
    two.sudo("mkdir /etc/cursor && cat > /etc/cursor/hooks.json", stdin=json.dumps(theirs))

    assert project.deploy().states == {"h1": "changed", "h2": "changed"}
    assert one.shell(FORCE_PUSH)["permission"] == "deny"
    project.await_records(user="dev", decision="deny")
    assert FORCE_PUSH in project.fleet("events").stdout
    assert project.deploy().states == {"h1": "unchanged", "h2": "unchanged"}

    two.sudo("systemctl stop cursor-fleet")
    lab.close_connections()
    one.reboot()
    assert one.shell(FORCE_PUSH)["permission"] == "deny"
    project.await_records(2, user="dev", decision="deny")
    assert project.fleet("verify", "--live").returncode == 1
    assert project.deploy().states == {"h1": "unchanged", "h2": "changed"}
    for arguments in (["verify"], ["verify", "--live"]):
        done = project.fleet(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr

    assert project.push("uninstall", "--limit", "all").states == {"h1": "changed", "h2": "changed"}
    assert json.loads(two.path("/etc/cursor/hooks.json").read_bytes()) == theirs
    assert not one.path("/opt/cursor-fleet").exists()
    assert project.accounts() == {}
