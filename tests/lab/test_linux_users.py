"""What a plain user on a real host cannot do."""

import json
import shlex

from fleet.formats.draft import Draft
from fleet.machine.spool.pending import own_event, pack
from tests.lab.lab import HOOKS_FILE
from tests.support.project import FORCE_PUSH

CODE, STATE = "/opt/cursor-fleet", "/var/lib/cursor-fleet"
ASK = """
import sys
from fleet.machine.client import ask_service
from fleet.machine.layout import layout_for
print(ask_service(layout_for(), sys.argv[1], draft={"event": "pause"}))
"""


def as_dev(host, command, stdin=""):
    return host.ssh(command, user="dev", stdin=stdin, check=False)


def ask(host, verb):
    return as_dev(host, f"{CODE}/current/bin/python3 -I -c {shlex.quote(ASK)} {verb}")


def test_a_plain_user_stays_where_they_belong(lab, lab_project):
    (host,) = lab.add_hosts(1)
    project = lab_project
    project.list_hosts(lab.inventory())

    # An /etc/cursor that was left open to them before the install.
    host.sudo("mkdir -m 777 /etc/cursor && echo precious > /root/target")
    host.ssh(f"ln -s /root/target {HOOKS_FILE} && ln -s /root/target /etc/cursor/.hooks.json.new", user="dev")
    project.deploy()
    assert host.path("/root/target").read_text() == "precious\n" and not host.path(HOOKS_FILE).is_symlink()

    # Read: neither secrets, nor another user's events in the spool or the inbox.
    host.shell("echo admins-words", user="admin")
    assert as_dev(host, f"cat /proc/$(cat {CODE}/run/worker.pid)/environ").returncode
    status = ask(host, "status").stdout
    assert "signing-key" in status and "password" not in status and "admins-words" not in status
    host.sudo("systemctl stop cursor-fleet")
    host.shell("echo admins-words", user="admin")
    private = host.sudo(f"find {STATE} -type f").stdout.split()
    assert all(any(f"/{folder}/" in path for path in private) for folder in ("secrets", "spool", "inbox"))
    assert as_dev(host, f'for file in {" ".join(private)}; do [ -r "$file" ] && echo "$file"; done').stdout == ""
    assert as_dev(host, f"ls {STATE}/inbox").returncode

    # Change: nothing of ours is writable, and no command does it for them.
    ours = f"{CODE} {STATE} /etc/cursor /usr/local/bin /etc/systemd/system"
    assert as_dev(host, f"find {ours} ! -type l ! -type s -writable").stdout.split() == [f"{STATE}/inbox"]
    request = json.dumps({"format": 1, "action": "uninstall", "force": True})
    assert (
        "may not" in as_dev(host, f"{CODE}/current/bin/python3 -I {CODE}/current/launch.py installer", request).stdout
    )
    for command in (
        "fleet pause",
        "fleet doctor --fix",
        "fleet uninstall --local --force",
        f"cat {CODE}/installer.lock",
    ):
        assert as_dev(host, command).returncode == 1, command

    # Links and claims in the inbox, the one folder that they can write.
    roots = pack(own_event(Draft(event="stop", text="only root may read this"))).decode()
    host.sudo("umask 077 && cat > /var/lib/target.json", stdin=roots)
    host.ssh(f"ln -s /var/lib/target.json {STATE}/inbox/{'a' * 32}.json && mkfifo {STATE}/inbox/pipe.json", user="dev")
    for draft in ({"event": "pause", "text": "claimed"}, {"event": "stop", "text": "claimed", "user": "root"}):
        record = own_event(Draft(event="stop"))
        claim = json.dumps({**json.loads(pack(record)), "draft": draft, "user": "root"})
        host.ssh(f"cat > {STATE}/inbox/{record.id}.json", user="dev", stdin=claim)
    host.sudo("systemctl start cursor-fleet")
    project.await_records(2, user="admin", command="echo admins-words")
    project.await_records(event="tamper", text={"$regex": "were not records"})

    # Log as another user.
    assert all("FleetError" in ask(host, verb).stderr for verb in ("note", "reload", "flush"))
    payload = json.dumps({"command": FORCE_PUSH, "user": "root", "cwd": "", "workspace_roots": []})
    reply = as_dev(host, f"USER=root LOGNAME=root SUDO_USER=root {host.hook_command('beforeShellExecution')}", payload)
    assert json.loads(reply.stdout)["permission"] == "deny"
    assert project.await_records(command=FORCE_PUSH, event="beforeShellExecution")[0]["user"] == "dev"
    assert [(each["event"], each["user"]) for each in project.await_records(text="claimed")] == [("stop", "dev")]
    assert not project.db.events.find_one({"$or": [{"event": "pause"}, {"text": "only root may read this"}]})
    assert host.path("/var/lib/target.json").read_text() == roots

    # Under sudo, doctor reads their files with their rights.
    hooks = json.dumps({"version": 1, "hooks": {"preToolUse": [{"command": "roots-own-hook"}]}})
    host.sudo("cat > /root/hooks.json", stdin=hooks)
    host.ssh("mkdir .cursor && ln -s /root/hooks.json .cursor/hooks.json")
    assert "roots-own-hook" not in host.ssh("sudo fleet doctor").stdout
