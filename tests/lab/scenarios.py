"""What a rollout must survive. The tests play each on a few hosts, and tests/bench/rollout.py on twenty.

Each starts from deployed hosts and leaves them healthy, but for `cut_off_mid_upload`, which comes first.
"""

import json
import shlex
import subprocess

from fleet.store.client.collections import EVENTS
from tests.lab.lab import CONTROLLER, HOOKS_FILE
from tests.support.project import DESTROY, FORCE_PUSH, NO_DESTROY, Outcome
from tests.support.sandbox import eventually


def _shape(host, *rule):
    subprocess.run(["tc", "qdisc", rule[0], "dev", f"v{host.number}", "root", *rule[1:]], check=True)


def _is_receiving(host):
    return any(path.stat().st_size for path in host.root.glob("opt/cursor-fleet/runtimes/.upload.*/archive"))


def cut_off_mid_upload(lab, project):
    """A third of the hosts lose power while their runtime is on its way."""
    cut = lab.hosts[::3]
    for host in cut:
        _shape(host, "add", "tbf", "rate", "1mbit", "burst", "32kb", "latency", "1s")
    deploy = project.start_fleet("deploy", "--json", "--probe-timeout", "2m")
    eventually(lambda: all(map(_is_receiving, cut)))
    for host in cut:
        host.init().kill()
        _shape(host, "del")
    outcome = Outcome(*deploy.communicate())
    assert deploy.returncode == 0, outcome.progress
    assert outcome.states == {host.name: "unreachable" if host in cut else "changed" for host in lab.hosts}
    assert not any(host.path(HOOKS_FILE).exists() for host in cut)

    for host in cut:
        host.reboot()
    assert project.deploy("--pending").states == {host.name: "changed" for host in cut}
    assert all(host.shell(FORCE_PUSH)["permission"] == "deny" for host in cut)
    assert [len(names) for names in project.accounts().values()] == [1] * len(lab.hosts)
    return f"{len(cut)} cut off, all recovered by --pending"


def bad_release_halts_at_the_canary(lab, project):
    """The hook works, but the logger's port is wrong."""
    canary, *others = lab.hosts
    project.list_hosts(lab.inventory(), canary=[canary.name])
    wrong = {"uri": f"mongodb://{CONTROLLER}:9/?tls=true"}
    project.configure(wrong, rules=[NO_DESTROY], rollout={"waves": ["canary", "10%", "100%"]})
    outcome = project.deploy("--probe-timeout", "2s", status=1)
    assert outcome.states == {canary.name: "failed", **{host.name: "skipped" for host in others}}
    assert canary.shell(DESTROY)["permission"] == "allow"
    project.await_records(command=DESTROY)

    project.configure()
    mended = project.deploy()
    assert all(mended.states[host.name] == "unchanged" for host in others)
    return f"canary undone, {len(others)} untouched"


def deleted_hooks_file_comes_back(lab, project):
    host = lab.hosts[-1]
    host.sudo(f"rm {HOOKS_FILE}")
    project.await_records(event="tamper", host=host.name)
    eventually(host.path(HOOKS_FILE).exists)
    assert host.shell(FORCE_PUSH)["permission"] == "deny"
    return "repaired, with a tamper record"


def rotation_under_load(lab, project):
    def load(host):
        payload = shlex.quote(json.dumps({"command": "echo load", "conversation_id": "load"}))
        hook = host.hook_command("beforeShellExecution")
        loop = f"until [ -e /tmp/enough ]; do echo {payload} | {hook}; sleep .1; done"
        return subprocess.Popen(host.ssh_command(loop, "dev"), stdout=subprocess.PIPE, stdin=subprocess.DEVNULL)

    before, loads = project.accounts(), [load(host) for host in lab.hosts]
    try:
        project.await_records(len(loads), command="echo load")
        assert set(project.push("logger", "rotate", "--probe-timeout", "2m").states.values()) == {"changed"}
    finally:
        for host in lab.hosts:
            host.ssh("touch /tmp/enough")
        acknowledged = sum(each.communicate()[0].count(b'"allow"') for each in loads)
    after = project.accounts()
    assert all(len(after[name]) == 1 and after[name] != before[name] for name in before)
    project.await_records(acknowledged, command="echo load")
    assert project.db[EVENTS].count_documents({"command": "echo load"}) == acknowledged
    return f"{acknowledged} events acknowledged, as many stored"


SCENARIOS = [cut_off_mid_upload, bad_release_halts_at_the_canary, rotation_under_load, deleted_hooks_file_comes_back]
