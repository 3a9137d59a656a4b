"""Exported artifacts under plain ansible-playbook, with the credential in Vault."""

import json
import sysconfig
from pathlib import Path

import pytest

from fleet.formats.codec import to_document
from fleet.packaging.runtime.targets import this_target
from fleet.store.accounts import create_account
from fleet.store.setup import MACHINE_ROLE
from tests.support.project import DESTROY, NO_DESTROY

pytestmark = pytest.mark.slow

SCRIPTS = Path(sysconfig.get_path("scripts"))


def test_deploy_verify_roll_back_and_uninstall_without_fleet(project, office):
    (machine,) = office.add("one", contractors=["one"])
    credential = create_account(project.db, "shared", MACHINE_ROLE)
    (project.folder / "group_vars").mkdir()
    (project.folder / "group_vars/all.yml").write_text(json.dumps({"fleet_credential": to_document(credential)}))
    (project.folder / "vault-password").write_text("open sesame")
    vault = ["--vault-password-file", "vault-password"]
    assert project.run(SCRIPTS / "ansible-vault", "encrypt", *vault, "group_vars/all.yml").returncode == 0
    # As on AWX, fleet cannot be imported.
    (project.folder / "hidden/fleet").mkdir(parents=True)
    (project.folder / "hidden/fleet/__init__.py").write_text("raise ImportError")

    def play(name, *flags):
        command = [SCRIPTS / "ansible-playbook", "-i", "inventory.yml", *vault, "-vvvvv", *flags, f"out/{name}.yml"]
        done = project.run(*command, env={"PYTHONPATH": str(project.folder / "hidden")})
        assert credential.password not in done.stdout + done.stderr
        assert done.returncode == 0, done.stdout
        return "changed=1" in done.stdout

    def export():
        done = project.fleet("deploy", "--export", "out", "--target", this_target())
        assert done.returncode == 0, done.stderr

    export()
    assert play("deploy", "--check")
    assert not machine.layout.code.exists()
    assert play("deploy")
    project.await_records(event="probe")
    assert not play("verify")

    project.configure(groups={"contractors": {"rules": [NO_DESTROY]}})
    export()
    assert play("deploy")
    assert machine.shell(DESTROY)["permission"] == "deny"
    assert (play("rollback"), play("rollback")) == (True, False)
    assert machine.shell(DESTROY)["permission"] == "allow"
    assert play("uninstall")
    assert not machine.layout.code.exists()
