"""The Windows half of the playbook: real Ansible, real PowerShell for Windows, and the real runtime."""

import base64
import json
from pathlib import Path

from fleet.store.client.collections import EVENTS
from tests.support.programs import run_fleet
from tests.support.sandbox import eventually
from tests.wine.machine import FORCE_PUSH, PROJECT


def test_deploy_verify_and_uninstall(windows, logger_project, logger_db):
    variables = {"ansible_connection": "wine", "ansible_shell_type": "powershell", "wine_prefix": str(windows.prefix)}
    (logger_project["cwd"] / "inventory.yml").write_text(json.dumps({"all": {"hosts": {"pc": variables}}}))
    logger_project["env"] |= {
        "ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).with_name("connection_plugins")),
        "PYTHONPATH": str(PROJECT),
    }

    def fleet(*arguments):
        done = run_fleet(*arguments, **logger_project)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    shown = fleet("deploy", "-vvvv")

    assert windows.shell(FORCE_PUSH)["permission"] == "deny"
    assert eventually(lambda: logger_db[EVENTS].find_one({"command": FORCE_PUSH}))["decision"] == "deny"
    password = json.loads(windows.vault()["cursor-fleet-service/logger"])["password"]
    commands = (windows.prefix / "commands").read_text().splitlines()
    scripts = [base64.b64decode(command.split()[-1]).decode("utf-16-le") for command in commands]
    assert [text for text in (shown, *commands, *scripts) if password in text] == []
    assert list(windows.drive.rglob("runtime.zip")) == []

    assert "unchanged" in fleet("deploy")
    assert "healthy" in fleet("verify", "--live")
    fleet("uninstall", "--limit", "all")
    assert not windows.layout.code.exists()
