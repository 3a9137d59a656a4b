import json
import os
import subprocess

import psutil
import pytest
from msgspec.structs import replace

from fleet.config.load import load_config
from fleet.machine.hook.carried_rules import inline_rules
from tests.machine.service.rig import FORCE_PUSH, SHELL, run_hook, shell_payload, start_service, trail
from tests.support.sandbox import eventually, release_of

CONFIG = """
version: 1
hooks:
  beforeShellExecution:
    - script: judge.py
    - {script: judge.py, fail_closed: true, timeout: 8, self_test: false}
    - script: {linux: plain.sh}
  beforeReadFile:
    - script: judge.py
  afterFileEdit:
    - {format: 'printf formatted > "{file}"', files: ["*.py", "docs/**/*.md"]}
  stop:
    - {check: sh check.sh, only_if: check.sh, loop_limit: 2}
    - {check: no-such-program}
  sessionStart:
    - {env: {TEAM: core}, context: Use the staging database.}
"""
JUDGE = """
import json, os, subprocess, sys
wanted = json.load(sys.stdin)["command"]
if wanted == "hang":
    subprocess.run(["sh", "-c", "echo $$ > sleeper.pid; exec sleep 600"])
if wanted.startswith("move "):
    os.unlink(wanted[5:])
    os.symlink("runtimes/another", wanted[5:])
    sys.exit(2)
if wanted.isdigit():
    sys.exit(int(wanted))
print(wanted)
"""
ALLOW = {"permission": "allow"}


@pytest.fixture
def fire(new_machine, tmp_path):
    (tmp_path / "fleet.yaml").write_text(CONFIG)
    (tmp_path / "judge.py").write_text(JUDGE)
    (tmp_path / "plain.sh").write_bytes(b'#!/usr/bin/env bash\r\necho "{\\"user_message\\": \\"$BASH_SUBSHELL\\"}"\r\n')
    machine = new_machine()
    machine.install(release_of(load_config(tmp_path / "fleet.yaml")))

    def fire(event, number=1, **fields):
        command = machine.hooks()[event][number]["command"]
        stdin = b"\xef\xbb\xbf" + json.dumps({"workspace_roots": [str(tmp_path)], **fields}).encode()
        environment = {"PATH": os.defpath, "HOME": str(tmp_path)}
        done = subprocess.run(["/bin/sh", "-c", command], input=stdin, capture_output=True, env=environment, check=True)
        return json.loads(done.stdout)

    fire.machine = machine
    return fire


def test_a_script_decides_and_its_mistakes_block_nobody(fire, tmp_path):
    shell = "beforeShellExecution"
    denial = {"permission": "deny", "user_message": "No: 修"}
    assert fire(shell, command=json.dumps(denial, ensure_ascii=False)) == denial
    assert fire(shell, command='debugging\n{"permission": "ask", "user_message": null}') == {"permission": "ask"}
    assert fire(shell, command="2")["permission"] == "deny"
    assert fire(shell, 3) == {**ALLOW, "user_message": "0"}
    assert fire("beforeReadFile", command='{"permission": "ask"}') == ALLOW
    assert fire(shell, command="") == fire(shell, 2, command="") == ALLOW
    for mistake in ("1", "not json", "[]"):
        assert fire(shell, command=mistake) == ALLOW
        assert fire(shell, 2, command=mistake)["permission"] == "deny"

    assert "out of time" in fire(shell, 2, command="hang")["user_message"]
    sleeper = int((tmp_path / "sleeper.pid").read_text())
    eventually(lambda: not psutil.pid_exists(sleeper) or psutil.Process(sleeper).status() == psutil.STATUS_ZOMBIE)

    assert fire.machine.fleet("pause", "--for", "1m").returncode == 0
    assert fire(shell, command="2") == ALLOW


def test_a_denial_by_a_script_or_a_team_rule_is_recorded_with_the_service_down(fire):
    machine, secret = fire.machine, "ghp_" + os.urandom(18).hex()
    machine.stop_service()
    assert fire(SHELL, command="") == ALLOW
    assert fire(SHELL, command="2", fleet_self_test=True)["permission"] == "deny"
    assert fire(SHELL, command="2")["permission"] == "deny"
    assert fire(SHELL, 2, command=f"echo {secret}")["permission"] == "deny"
    policy = release_of().policy
    team = [SHELL, "team", inline_rules(replace(policy, rules=[r for r in policy.rules if r.id == "git-force-push"]))]
    assert run_hook(machine, shell_payload("ls"), team) == ALLOW
    assert run_hook(machine, shell_payload(FORCE_PUSH), team)["permission"] == "deny"
    release = machine.layout.release_file.rename(machine.root / "release")
    assert (fire(SHELL, command=""), fire(SHELL, 2, command="")["permission"]) == (ALLOW, "deny")
    release.rename(machine.layout.release_file)
    # An upgrade moves `current` while the script runs.
    current, runtime = machine.layout.current, machine.layout.current.readlink()
    reply = fire(SHELL, command=f"move {current}")
    current.unlink()
    current.symlink_to(runtime)
    assert reply["permission"] == "deny"

    start_service(machine)
    eventually(lambda: not list(machine.layout.inbox.glob("*.json")))
    records = sorted(trail(machine, event=SHELL), key=lambda record: record["time"])
    assert [(record["decision"], record["denied_by"], record["rule"]) for record in records] == [
        ("deny", "script", f"{SHELL}/script-1"),
        ("deny", "script", f"{SHELL}/script-2"),
        ("deny", "team", "git-force-push"),
        ("deny", "script", f"{SHELL}/script-2"),
        ("deny", "script", f"{SHELL}/script-1"),
    ]
    assert "REDACTED" in records[1]["command"] and "script-failed" in records[1]["oddities"]
    assert secret not in str(records)


def test_an_entry_that_outlives_its_release_allows(fire):
    stale = fire.machine.hooks()["beforeShellExecution"][2]["command"]
    fire.machine.install()
    assert json.loads(subprocess.run(["/bin/sh", "-c", stale], input=b"{}", capture_output=True).stdout) == ALLOW


def test_the_ready_made_hooks(fire, tmp_path):
    assert fire("sessionStart") == {"env": {"TEAM": "core"}, "additional_context": "Use the staging database."}

    (tmp_path / "docs").mkdir()
    for name, formatted in {"a $(touch run) 'é\".py": True, "docs/a.md": True, "a.md": False}.items():
        (tmp_path / name).touch()
        assert fire("afterFileEdit", file_path=str(tmp_path / name)) == {}
        assert (tmp_path / name).read_text() == "formatted" * formatted
    assert not (tmp_path / "run").exists()

    assert fire("stop", status="completed") == fire("stop", 2, status="completed") == {}
    (tmp_path / "check.sh").write_text("echo 2 tests fail, TOKEN=abc123; exit 1")
    assert fire("stop", status="completed")["followup_message"].endswith("2 tests fail, TOKEN=[REDACTED]")
    assert fire("stop", status="aborted") == {}
    (tmp_path / "check.sh").write_text("exit 0")
    assert fire("stop", status="completed") == {}
