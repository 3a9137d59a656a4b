"""The service on real hosts: under systemd, new and old, without it, and as a user's own unit."""

import json

from fleet.formats.codec import to_json
from fleet.formats.messages import Request
from tests.lab.lab import HOOKS_FILE
from tests.support.project import FORCE_PUSH
from tests.support.sandbox import eventually, release_of

CODE = "/opt/cursor-fleet"


def doctor(host, command="fleet doctor --json", user="dev"):
    """Name -> check."""
    return {each["name"]: each for each in json.loads(host.ssh(command, user=user, check=False).stdout)["checks"]}


def findings(host, *arguments, **options):
    return {
        name: each["detail"] for name, each in doctor(host, *arguments, **options).items() if each["state"] == "fail"
    }


def answers(host):
    return "service" not in findings(host)


def test_under_systemd(lab, lab_project):
    (host,) = lab.add_hosts(1)
    project = lab_project
    project.list_hosts(lab.inventory())
    # Before systemd 250 there is no such program.
    host.sudo("mv /usr/bin/systemd-creds /root/")
    project.deploy()
    assert "owner-only files" in doctor(host)["keyring"]["detail"] and findings(host) == {}

    # The system is upgraded: the old secrets still load, and a new one is encrypted.
    host.sudo("mv /root/systemd-creds /usr/bin/")
    project.push("logger", "rotate")
    assert "systemd credentials" in doctor(host)["keyring"]["detail"]
    assert not any(
        b"password" in path.read_bytes() for path in host.path("/var/lib/cursor-fleet/private/secrets").iterdir()
    )
    assert findings(host, "sudo fleet doctor --json", user="admin") == {}
    assert host.sudo(f"ps -o user:20= -p $(cat {CODE}/run/worker.pid)").stdout.strip() == "cursor-fleet"

    # From inside the hardened unit, which goes on running.
    hooks, pid = host.path(HOOKS_FILE).read_bytes(), host.sudo("systemctl show -p MainPID cursor-fleet").stdout
    host.sudo(f"rm -r /etc/cursor /usr/local/bin/fleet {CODE}/release.json {CODE}/current")
    project.await_records(event="tamper", text={"$regex": "It was repaired"})
    assert host.path(HOOKS_FILE).read_bytes() == hooks and findings(host) == {}
    assert host.sudo("systemctl show -p MainPID cursor-fleet").stdout == pid

    host.sudo("systemctl disable --now cursor-fleet && systemctl daemon-reload && userdel cursor-fleet")
    assert host.shell(FORCE_PUSH)["permission"] == "deny" and "service" in findings(host)
    assert "administrator" in host.ssh("fleet doctor --fix", user="dev", check=False).stderr
    host.ssh("sudo fleet doctor --fix")
    project.await_records(user="dev", decision="deny")

    # As on a disk image that was cloned without its host key.
    host.sudo("rm /var/lib/systemd/credential.secret && systemctl restart cursor-fleet")
    eventually(lambda: "keyring" in findings(host))
    assert project.deploy().states == {"h1": "changed"} and findings(host) == {}

    host.ssh("sudo fleet uninstall --local")
    assert host.sudo("find /etc /opt /var/lib /usr/local -name '*fleet*'; grep fleet /etc/passwd; true").stdout == ""


def test_a_users_own_unit_beside_the_machines(lab, lab_project):
    (host,) = lab.add_hosts(1)
    lab_project.list_hosts(lab.inventory())
    lab_project.deploy()
    runtime = f".cursor-fleet/runtimes/{host.path(CODE).joinpath('current').readlink().name}"
    host.ssh(f"mkdir -p .cursor-fleet/runtimes && cp -r {CODE}/current/ {runtime}", user="dev")
    request = to_json(Request(action="install", scope="user", release=release_of(mode="monitor"))).decode()
    answer = host.ssh(f"{runtime}/bin/python3 -I {runtime}/launch.py installer", user="dev", stdin=request).stdout
    assert "failure" not in json.loads(answer), answer
    lab.close_connections()
    host.reboot()
    # One login, since the user's services end with their last.
    wait = "for try in $(seq 60); do fleet doctor >/dev/null && break; sleep 1; done"
    checks = doctor(host, f"{wait}; systemctl --user -q is-active cursor-fleet && fleet doctor --json")
    assert checks["user hook"]["state"] == checks["enterprise hook"]["state"] == "ok"
    host.ssh("fleet uninstall --local --scope user", user="dev")
    assert host.ssh("find . -name '*fleet*' -o -name hooks.json", user="dev").stdout == ""


def test_without_systemd(lab, lab_project):
    (host,) = lab.add_hosts(1, "sshd")
    project = lab_project
    project.list_hosts(lab.inventory())
    project.deploy()
    checks = doctor(host)
    assert "owner-only files" in checks["keyring"]["detail"] and findings(host) == {}

    host.sudo(f"kill -9 $(cat {CODE}/run/service.pid {CODE}/run/worker.pid)")
    eventually(lambda: answers(host))

    lab.close_connections()
    host.reboot()
    assert host.shell(FORCE_PUSH)["permission"] == "deny" and not answers(host)
    entry_point = checks["boot"]["detail"].rpartition(": ")[2]
    host.sudo(f"{entry_point} && {entry_point}")
    project.await_records(user="dev", decision="deny")
    assert project.deploy().states == {"h1": "unchanged"}

    project.push("uninstall", "--limit", "all")
    assert host.sudo("find /etc /opt /var/lib -name '*fleet*'; ps -e -o args | grep '[l]aunch.py'; true").stdout == ""
