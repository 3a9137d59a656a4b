import json
import os
import zipfile

import pytest

from fleet.formats.checkin import Health, Problem
from fleet.formats.fault import MACHINE_CODES
from fleet.machine.doctor.check import local_fix
from fleet.machine.doctor.cursor import log_check, version_check
from fleet.machine.doctor.service import reported_checks
from fleet.machine.installer.lock import installer_lock
from fleet.machine.layout import layout_for
from fleet.machine.pause import end_pause, start_pause
from fleet.machine.withdrawal import withdraw_if_blocking
from tests.machine.installer.helpers import FORCE_PUSH, findings, with_vendor
from tests.support.programs import run_fleet
from tests.support.sandbox import release_of

pytestmark = pytest.mark.usefixtures("light_machines")

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home/project/.git").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SUDO_UID", raising=False)
    monkeypatch.chdir(tmp_path / "home/project")
    return tmp_path / "home"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def hooks_json(**hooks):
    return json.dumps({"version": 1, "hooks": {event: [{"command": command}] for event, command in hooks.items()}})


def test_a_finding_names_its_fix_and_fix_repairs_it(machine, home):
    healthy = machine.fleet("doctor")
    assert healthy.returncode == 0, healthy
    for said in ("owner-only files", "denies a force push", "In full, with secrets redacted: commands, prompts"):
        assert said in healthy.stdout

    machine.kill_service()
    machine.layout.hooks_file.chmod(0o666)
    broken = machine.fleet("doctor", "--json")
    failed = {check["name"]: check["fix"] for check in json.loads(broken.stdout)["checks"] if check["state"] == "fail"}
    assert broken.returncode == 1 and failed.keys() == {"hooks.json", "service", "hook"}
    assert all("fleet doctor --fix" in fix for fix in failed.values())
    codes = {check["name"]: check["code"] for check in json.loads(broken.stdout)["checks"] if check["code"]}
    assert codes == {"hooks.json": "drift", "service": "service", "hook": "hook"}

    fixed = machine.fleet("doctor", "--fix", "--json")
    assert fixed.returncode == 0 and json.loads(fixed.stdout)["healthy"] and "service started" in fixed.stderr


def test_levels_clashes_and_a_bundle_without_secrets(new_machine, home):
    machine = with_vendor(new_machine(), json.loads(hooks_json(stop="/usr/bin/true opaque-vendor-key")))
    machine.install()
    machine.shell("echo private-words")
    write(machine.root / "usr/share/cursor/resources/app/package.json", '{"version": "3.28.1"}')
    write(home / ".cursor/hooks.json", hooks_json(preToolUse=f"rewrite {TOKEN} opaque-user-key \x1b[2J", stop="quiet"))
    write(home / "project/.cursor/hooks.json", hooks_json(beforeReadFile="python3 /missing/guard.py"))

    done = machine.fleet("doctor", "--bundle")
    assert done.returncode == 0, done
    for said in ("user hook `rewrite", "/missing/guard.py, which is missing", "Cursor 3.28.1"):
        assert said in done.stdout
    assert not any(text in done.stdout for text in (TOKEN, "\x1b", "`quiet`"))

    [bundle] = (home / "project").glob("fleet-doctor-*.zip")
    with zipfile.ZipFile(bundle) as archive:
        levels = json.loads(archive.read("doctor.json"))["levels"]
        everything = b"".join(map(archive.read, archive.namelist())).decode()
    order = [("enterprise", 1), ("team", 0), ("project", 1), ("user", 2)]
    assert [(level["level"], level["others"]) for level in levels] == order
    key = (machine.layout.private / "secrets/signing-key").read_text().splitlines()[1]
    assert not any(secret in everything for secret in (TOKEN, "opaque", "private-words", key))
    assert machine.fleet("doctor", "--bundle", bundle).returncode == 1


@pytest.mark.parametrize(
    ("log", "state"),
    [
        ("[2026-11-01T10:00:00.000Z] Loaded 14 enterprise hook(s) for steps: stop\n", "ok"),
        ("[t] No enterprise hooks configuration found\n[t] Loaded 14 enterprise hook(s)\n", "ok"),
        ("[t] Loaded 14 enterprise hook(s)\n[t] ERROR: Invalid enterprise config: x\n", "fail"),
        ("No enterprise hooks configuration found\n", "fail"),
        ('Loaded 14 enterprise hook(s)\n  "prompt": "ERROR: Invalid enterprise config"\n', "ok"),
        ("[t] Loaded 2 user hook(s)\n", "note"),
    ],
)
def test_cursors_log_shows_whether_it_loaded_the_file(home, log, state):
    layout = layout_for("linux", root=str(home))
    hooks = write(layout.hooks_file, "{}")
    path = write(home / ".config/Cursor/logs/20261101T1000/window1/output_1/cursor.hooks.workspace.log", log)
    os.utime(hooks, (0, 0))
    assert log_check(layout, home).state == state
    # An older log says nothing of the file as it is now.
    os.utime(hooks, (0, path.stat().st_mtime + 1))
    assert log_check(layout, home).state == "note"


@pytest.mark.parametrize(
    ("version", "event", "state"),
    [("2.3.9", "stop", "fail"), ("2.10.0", "stop", "ok"), ("3.1.0", "workspaceOpen", "fail"), ("", "stop", "note")],
)
def test_a_cursor_that_would_discard_the_file_is_a_finding(version, event, state):
    assert version_check(version, release_of(events=[event])).state == state


def test_every_problem_that_the_service_reports_is_shown_once(home):
    codes = ["from-a-newer-fleet", "webhook", "spool", "webhook", "policy"]
    health = Health(problems=[Problem(code, f"{number}.") for number, code in enumerate(codes)])
    checks = list(reported_checks(layout_for("linux", root=str(home)), health))
    assert [(check.name, check.code, check.detail) for check in checks] == [
        ("policy", "policy", "4."),
        ("webhook", "webhook", "1. 3."),
        ("from-a-newer-fleet", "from-a-newer-fleet", "0."),
    ]
    assert all(check.state == "fail" and check.fix for check in checks)


@pytest.mark.parametrize("scope", ["enterprise", "user"])
def test_a_fix_is_worded_for_the_install(scope):
    fixes = {code: local_fix(code, layout_for("linux", scope=scope)) for code in MACHINE_CODES.values()}
    assert all(fix.endswith(".") and "{" not in fix for fix in fixes.values())
    assert ("sudo" in fixes["drift"], fixes["keyring"].startswith("Unlock")) == (scope != "user", scope == "user")


def test_a_machine_without_an_install(home):
    done = run_fleet("doctor")
    assert done.returncode == 1 and "not installed" in done.stdout and "fleet install" in done.stdout


def test_the_command_on_a_machine_offers_what_works_there(machine, home):
    listed = machine.fleet("--help").stdout
    assert all(name in listed for name in ("doctor", "pause", "uninstall")) and "deploy" not in listed
    refused = machine.fleet("deploy")
    assert refused.returncode == 2 and "workstation" in refused.stderr
    assert machine.fleet("uninstall").returncode == 2 and machine.shell(FORCE_PUSH)["permission"] == "deny"
    removed = machine.fleet("uninstall", "--local")
    assert removed.returncode == 0 and not machine.layout.code.exists(), removed


def test_the_table_and_the_verdict_agree_on_an_unknown_event(machine, home):
    document = json.loads(machine.layout.hooks_file.read_bytes())
    document["hooks"]["afterNewThing"] = [{"command": "/usr/bin/true"}]
    machine.layout.hooks_file.write_text(json.dumps(document))
    log = machine.root / "home/dev/.config/Cursor/logs/20261101T1000/window1/output_1/cursor.hooks.workspace.log"
    for line, state in (
        ("", "unknown"),
        ("[t] Loaded 14 enterprise hook(s)", "valid"),
        ("[t] ERROR: Invalid enterprise config: x", "invalid"),
    ):
        write(log, f"{line}\n")
        report = json.loads(machine.fleet("doctor", "--json").stdout)
        assert (report["levels"][0]["state"], report["healthy"]) == (state, state != "invalid")


def test_rules_are_said_to_hold_without_the_service_only_if_they_do(machine):
    def is_said():
        return "Rules still hold" in findings(machine)["service"]["detail"]

    machine.stop_service()
    assert is_said()
    start_pause(machine.layout, 60)
    assert not is_said()
    end_pause(machine.layout)
    machine.layout.hooks_file.write_text("{garbled")
    assert not is_said()


def test_a_hook_that_was_taken_out_shows_its_cause_once_and_the_fix_that_works(new_machine, home):
    machine = new_machine()
    machine.install()
    with installer_lock(machine.layout):
        for pattern in ("hook.py", "lib/python3.*/site-packages/fleet/machine/hook/script.py"):
            next(machine.layout.current.glob(pattern)).unlink()
    machine.stop_service()
    assert "taken out" in withdraw_if_blocking(machine.layout, None)
    done = machine.fleet("doctor", "--fix")
    said = done.stdout + done.stderr
    assert done.returncode == 1 and "1 finding(s)" in said and "Nothing is guarded or recorded" in said, said
    assert said.count("is missing or was changed") == said.count("`fleet deploy`") == 1, said
    assert not any(wrong in said for wrong in ("--fix", "EDR", "changed or removed")), said
