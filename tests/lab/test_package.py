"""The Linux package on a clean host, as an MDM would run it: no Ansible, no Python and no inventory."""

import json
import subprocess

from fleet.packaging.runtime.targets import this_target
from fleet.store.registry import list_machines
from tests.support.project import FORCE_PUSH
from tests.support.sandbox import eventually


def test_a_clean_host_installs_off_the_network_enrols_and_is_approved(lab, lab_project):
    (host,) = lab.add_hosts(1)
    project = lab_project
    project.list_hosts({})
    built = project.fleet(
        "package", "--os", "linux", "--arch", this_target().partition("-")[2], "--out", "out", "--json"
    )
    folder = project.folder / json.loads(built.stdout)["folder"]
    for script in folder.glob("*.sh"):
        subprocess.run(host.ssh_command(f"cat > /tmp/{script.name}"), input=script.read_bytes(), check=True)
    assert "needs root" in host.ssh("sh /tmp/install.sh", user="dev", check=False).stderr
    assert host.sudo("sh /tmp/install.sh", check=False).returncode == 3

    host.sudo("sh", stdin=project.fleet("logger", "enrol", "--script", "linux").stdout)
    lab.kill_logger()
    try:
        assert "events wait in the spool" in host.sudo("umask 077; sh /tmp/install.sh").stdout
        assert host.shell(FORCE_PUSH)["permission"] == "deny"
    finally:
        lab.start_logger()
    assert not host.path("/root/.cursor-fleet-credential").exists()

    (machine,) = eventually(lambda: list_machines(project.db))
    project.await_records(user="dev", decision="deny")
    verified = project.fleet("verify")
    assert (verified.returncode, "unconfirmed" in verified.stdout) == (1, True)
    assert f"machine={machine.id}" in eventually(lambda: host.sudo("sh /tmp/status.sh", check=False).stdout)
    assert project.fleet("machines", "approve", machine.id).returncode == 0
    eventually(lambda: project.fleet("verify").returncode == 0)

    host.sudo("sh /tmp/uninstall.sh")
    assert not host.path("/opt/cursor-fleet").exists()
