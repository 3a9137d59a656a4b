"""A machine that runs and stops guarding is repaired, or shows with its cause."""

import json
import os
import shutil
import time

import pytest
from msgspec.structs import replace

from fleet.agents.cursor.hooksfile import our_entries
from fleet.errors import FleetError
from fleet.formats.messages import Answer
from fleet.machine.installer import runtime_files, self_test
from fleet.machine.installer.drift import find_drift
from fleet.machine.installer.lock import installer_lock
from fleet.machine.installer.private_files import load_installed, save_installed
from fleet.machine.installer.running import converge_service
from fleet.machine.installer.step import Run
from fleet.machine.layout import layout_for
from fleet.machine.pause import start_pause
from fleet.machine.platforms.uptime import Uptime
from fleet.machine.service.supervisor import downtime, guard_check
from fleet.machine.service.supervisor.tasks import repair_drift
from fleet.machine.withdrawal import withdraw_if_blocking
from tests.machine.installer.helpers import findings, has_vendor, with_vendor
from tests.machine.service.rig import FORCE_PUSH, left_in_inbox, light_copy, problems_of, start_service, trail
from tests.machine.service.test_main_loop import INTACT
from tests.machine.service.test_service import SUPERVISOR, launched, new_worker
from tests.support.sandbox import eventually, release_of

QUICK = SUPERVISOR + "from fleet.machine.service.supervisor import guard_check as g; main_loop.WATCH_S = g.TEST_S = 0"


def watched(machine):
    machine.stop_service()
    return launched(machine, QUICK)


def await_test(machine):
    new_worker(machine, None)
    eventually(lambda: machine.service()["health"]["hook_test_age_s"] >= 0)


def take(machine, *patterns):
    """Move files of the runtime away, as an EDR tool would. Returns a function that puts them back."""
    paths = [path for pattern in patterns for path in machine.layout.current.resolve().glob(pattern)]
    with installer_lock(machine.layout):
        moved = {path: path.rename(machine.root / f"taken-{number}") for number, path in enumerate(paths)}
    assert moved
    return lambda: [aside.replace(path) for path, aside in moved.items()]


def has_entries(machine):
    return bool(our_entries(machine.layout.hooks_file.read_bytes()))


OURS = "lib/python3.*/site-packages/fleet/machine"
HOOK_AND_COPY = ("hook.py", f"{OURS}/hook/script.py")


def test_damage_is_repaired_each_time_and_the_routine_test_leaves_no_record(machine):
    probes = len(trail(machine, event="probe"))
    with watched(machine):
        await_test(machine)
        for path in [machine.layout.hooks_file] * 2 + [machine.layout.current / "hook.py"] * 2:
            path.unlink()
            eventually(path.exists)
        (machine.layout.run / "service.sock").chmod(0o600)
        eventually(lambda: os.path.exists(sock := machine.layout.run / "service.sock") and sock.stat().st_mode & 0o002)
        await_test(machine)
        assert len(trail(machine, event="probe")) == probes and not left_in_inbox(machine)
        assert machine.shell(FORCE_PUSH)["permission"] == "deny"


@pytest.mark.slow
def test_what_cannot_be_repaired_shows_with_its_cause_until_it_is_put_right(machine):
    def shown(code):
        problems = eventually(lambda: (found := problems_of(machine)).get(code) and found)
        assert list(problems) == [code]
        return problems[code]

    with watched(machine):
        await_test(machine)
        # The hook needs the first, only its fallback the second, and the repair itself the third.
        for folder, name in (("hook", "hook_call"), ("hook", "fallback"), ("installer", "drift")):
            put_back = take(machine, f"{OURS}/{folder}/**/{name}.*py*")
            assert name in shown("runtime-damaged") and has_entries(machine)
            put_back()
            eventually(lambda: not problems_of(machine))
        opt = machine.layout.code.parent
        opt.chmod(0o750)
        assert f"`chmod o+x {opt}`" in shown("folder-closed") and opt.stat().st_mode & 0o777 == 0o750
        assert f"`chmod o+x {opt}`" in findings(machine)["hook"]["fix"]
        opt.chmod(0o751)
        eventually(lambda: not problems_of(machine))


@pytest.mark.slow
def test_damage_that_no_check_of_files_knows_fails_the_real_command(machine):
    with watched(machine):
        await_test(machine)
        # A package takes the place of the module of the same name, and is in no manifest.
        planted = next(machine.layout.current.glob(f"{OURS}/hook")) / "hook_call"
        planted.mkdir()
        (planted / "__init__.py").touch()
        assert "no valid reply" in eventually(lambda: problems_of(machine).get("hook"))


@pytest.mark.slow
@pytest.mark.parametrize("gone", [HOOK_AND_COPY, ("bin/python3",)])
def test_a_hook_that_is_gone_is_taken_out_until_a_deploy_brings_it_back(new_machine, shared_runtime, gone):
    machine = with_vendor(new_machine())
    machine.install()
    with watched(machine):
        await_test(machine)
        put_back = take(machine, *gone)
        eventually(lambda: "taken out" in problems_of(machine).get("runtime-damaged", ""))
        assert not has_entries(machine) and has_vendor(machine)
        if gone != HOOK_AND_COPY:
            put_back()
            eventually(lambda: not problems_of(machine))
    if gone == HOOK_AND_COPY:
        assert machine.ask("install", release=release_of())["needs_runtime"]
        machine.install(runtime=light_copy(shared_runtime, machine.layout.runtimes / f"{shared_runtime.name}.fresh"))
    assert machine.shell(FORCE_PUSH)["permission"] == "deny"


@pytest.mark.slow
def test_with_fail_closed_only_a_pause_takes_a_broken_hook_out(new_machine):
    machine = new_machine()
    machine.install(release_of(fail_closed=True))
    hooks = machine.hooks()
    with watched(machine):
        await_test(machine)
        take(machine, *HOOK_AND_COPY)
        eventually(lambda: "fail_closed" in problems_of(machine).get("runtime-damaged", ""))
        assert machine.hooks() == hooks
    assert "Nothing is guarded or recorded" in machine.fleet("pause").stdout and not has_entries(machine)
    machine.layout.pause_file.write_text(json.dumps({"format": 1, "since": 1, "until": 2}))
    start_service(machine)
    eventually(lambda: machine.hooks() == hooks)


@pytest.mark.slow
def test_a_file_with_a_copy_is_restored_beside_one_without(machine):
    with watched(machine):
        await_test(machine)
        take(machine, "hook.py", f"{OURS}/hook/slow_stdin.py")
        assert "slow_stdin" in eventually(lambda: problems_of(machine).get("runtime-damaged"))
        assert machine.shell(FORCE_PUSH)["permission"] == "deny"


@pytest.mark.slow
def test_with_the_whole_code_folder_gone_the_worker_lives_to_report_it(machine):
    with watched(machine):
        await_test(machine)
        pid, socket = machine.service()["pid"], machine.root / "socket"
        os.link(machine.layout.run / "service.sock", socket)
        shutil.rmtree(machine.layout.code.rename(machine.root / "gone"))
        eventually(lambda: not has_entries(machine))
        machine.layout.run.mkdir(parents=True)
        os.link(socket, machine.layout.run / "service.sock")
        eventually(lambda: "taken out" in problems_of(machine).get("runtime-damaged", ""))
        assert machine.service()["pid"] == pid


def test_a_file_that_was_away_while_the_service_was_off_is_recorded(machine):
    await_test(machine)
    start_service(machine)
    await_test(machine)
    assert not trail(machine, event="tamper")
    machine.stop_service()
    time.sleep(0.02)  # File times move in steps.
    machine.layout.hooks_file.rename(machine.root / "away").rename(machine.layout.hooks_file)
    start_service(machine)
    [record] = eventually(lambda: trail(machine, event="tamper"))
    assert "while the service was off" in record["text"] and str(machine.layout.hooks_file) in record["text"]


@pytest.mark.parametrize(
    ("elapsed_s", "awake_s", "has_rebooted", "by_installer", "recorded_s"),
    [
        (300, 300, False, False, 300),
        (300, 300, False, True, 300),
        (9000, 300, False, False, 300),
        (9000, 5, False, False, None),
        (60, 60, False, True, None),
        (9000, 100, True, False, None),
        (9000, 5000, True, False, 5000),
    ],
)
def test_only_time_awake_without_the_service_counts(
    tmp_path, monkeypatch, elapsed_s, awake_s, has_rebooted, by_installer, recorded_s
):
    layout, now = layout_for("sandbox", root=str(tmp_path)), time.time()
    layout.private.mkdir(parents=True)
    before = Uptime(now - 50_000, 20_000)
    monkeypatch.setattr(downtime, "uptime", lambda: before)
    downtime.mark_running(layout)
    os.utime(layout.last_seen_file, (now - elapsed_s,) * 2)
    after = Uptime(now - awake_s, awake_s) if has_rebooted else Uptime(before.booted, before.awake_s + awake_s)
    monkeypatch.setattr(downtime, "uptime", lambda: after)
    notes = downtime.downtime_notes(layout, by_installer=by_installer)
    assert [note.split()[5] for note in notes] == ([str(recorded_s)] if recorded_s else [])


@pytest.mark.parametrize("lost", ["installed.json", "release"])
def test_with_no_copy_to_repair_from_the_fault_shows_and_the_advice_works(new_machine, lost):
    machine = new_machine()
    machine.install()
    layout = machine.layout
    machine.stop_service()
    public, private = layout.installed_file, layout.private / "installed.json"
    if lost == "release":
        public, private = layout.release_file, layout.private / f"releases/{release_of().id}.json"
    public.write_text("junk")
    assert "doctor --fix" in findings(machine)["files"]["fix"]
    private.write_text("junk")
    assert "fleet deploy" in findings(machine)["files"]["fix"]
    assert f"No intact copy of {lost}" in machine.ask("repair")["failure"]["cause"]
    assert [f"No intact copy of {lost}" in problem.cause for problem in find_drift(layout)] == [True]
    machine.install()
    assert findings(machine) == {} and machine.shell(FORCE_PUSH)["permission"] == "deny"


def test_a_test_that_times_out_is_a_problem_and_no_tampering(machine, monkeypatch):
    monkeypatch.setattr(self_test, "ROUTINE_TIMEOUT_S", 0)
    found = eventually(lambda: repair_drift(machine.layout))
    assert [problem["code"] for problem in found["problems"]] == ["hook"] and found["tamper"] == ""


def test_a_check_that_cannot_start_is_tampering_only_if_the_runtime_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(guard_check, "TEST_S", 0)
    layout, results = layout_for("sandbox", root=str(tmp_path)), [INTACT]
    layout.current.mkdir(parents=True)

    def run_task(name):
        if not results:
            raise FleetError("Cannot allocate memory.")
        return results.pop()

    guard = guard_check.GuardCheck(layout, run_task)
    guard.check()
    guard.check()
    assert "memory" in guard.problems[0]["cause"] and not guard.tampers
    (layout.current / "planted.py").touch()
    guard.check()
    assert len(guard.tampers) == 1


@pytest.mark.parametrize("is_recorded", [False, True])
def test_time_on_the_released_runtime_is_no_time_off(machine, is_recorded):
    layout = machine.layout
    machine.stop_service()
    now = downtime.uptime()
    layout.last_seen_file.write_text(f"{now.booted} {now.awake_s - 300}")
    if not is_recorded:
        (layout.runtimes / "released").mkdir()
        (layout.runtimes / "released/runtime.json").write_text('{"files": {"fleet/machine/service/supervisor.py": ""}}')
        save_installed(layout, replace(load_installed(layout), runtime="released"))
    run = Run(layout, check=False, answer=Answer(changes=[], notices=[]))
    with installer_lock(layout):
        converge_service(run, None, layout.current.resolve().name, may_restart=True)
        save_installed(layout, replace(load_installed(layout), runtime=layout.current.resolve().name))
    await_test(machine)
    assert any("was off for" in record["text"] for record in trail(machine, event="tamper")) == is_recorded


def test_damage_done_just_after_the_runtime_was_hashed_is_found_next_time(machine, monkeypatch):
    machine.stop_service()
    hook, check_files = machine.layout.current / "hook.py", runtime_files._repair_steps

    def check_then_damage(*arguments):
        yield from check_files(*arguments)
        hook.unlink(missing_ok=True)

    monkeypatch.setattr(runtime_files, "_repair_steps", check_then_damage)
    hook.touch()
    assert find_drift(machine.layout) == []
    assert ["hook.py is missing" in problem.cause for problem in find_drift(machine.layout)] == [True]


def test_what_is_said_of_fail_closed_stays_true_when_a_pause_starts_or_ends(new_machine):
    machine = new_machine()
    machine.install(release_of(fail_closed=True))
    machine.stop_service()
    take(machine, *HOOK_AND_COPY)
    before = withdraw_if_blocking(machine.layout, None)
    assert has_entries(machine)
    start_pause(machine.layout, 60)
    during = withdraw_if_blocking(machine.layout, None)
    assert not has_entries(machine) and "taken out" in during and "taken out" not in before
    for said in (before, during):
        assert "except during a `fleet pause`" in said and "nothing is guarded or recorded" in said.lower()
