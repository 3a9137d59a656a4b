import json
import os

import pytest

from fleet.agents.cursor.hooksfile import faults, our_entries, rejected_in
from fleet.machine.cursor_log import check_unknown_events
from fleet.machine.installer.hooks_file import rejected_files
from fleet.machine.installer.lock import installer_lock
from tests.machine.installer.helpers import VENDOR, VENDOR_FILE, findings, has_vendor, with_vendor
from tests.machine.service.rig import problems_of, start_service
from tests.support.sandbox import eventually, release_of

PLANTED = {"version": 1, "hooks": {"stop": [{"command": "/usr/bin/true planted"}]}}


def set_aside(machine):
    return list(machine.layout.hooks_file.parent.glob("hooks.json.set-aside-*"))


def test_a_file_that_is_not_json_stops_a_first_install_and_is_not_touched(new_machine):
    machine, content = with_vendor(new_machine()), '{"version": 1, "hooks": {},}'
    machine.layout.hooks_file.write_text(content)
    answer = machine.ask("install", release=release_of())
    assert "comma" in answer["failure"]["cause"] and answer["changes"] == []
    assert machine.layout.hooks_file.read_text() == content and not machine.layout.state.exists()


def test_a_vendors_broken_entry_is_set_aside_kept_and_named_once(new_machine):
    broken = {**VENDOR, "loop_limit": 0}
    document = {**VENDOR_FILE, "hooks": {**VENDOR_FILE["hooks"], "stop": [broken, VENDOR]}}
    machine = with_vendor(new_machine(), document)
    answer = machine.install()
    [kept] = rejected_files(machine.layout)
    assert json.dumps(answer).count("loop_limit") == 1 and str(kept) in answer["notices"][0]
    assert json.loads(kept.read_bytes()) == {"hooks": {"stop": [broken]}}
    assert has_vendor(machine) and not faults(machine.layout.hooks_file.read_bytes())

    with installer_lock(machine.layout):
        with_vendor(machine, document)
        assert json.dumps(findings(machine)).count("loop_limit") == 1
    assert "failure" not in machine.ask("repair") and rejected_files(machine.layout) == [kept]
    assert has_vendor(machine) and findings(machine) == {}

    machine.stop_service()
    with_vendor(machine, {"version": 1, "hooks": {"stop": [*machine.hooks()["stop"][1:], broken]}})
    assert "failure" not in machine.ask("uninstall", force=True)
    assert machine.hooks() == {"stop": [broken]} and kept.exists()


@pytest.mark.parametrize(
    "parts",
    [
        {"version": "1"},
        {"hooks": []},
        {"hooks": {"stop": {"command": "x"}}},
        {"hooks": {"stop": [None, {"type": ""}, {"command": "x", "matcher": "(?P<a>b)"}]}},
        {"hooks": {"beforeTeleport": [{"timeout": 0}]}},
    ],
)
def test_all_that_no_cursor_accepts_is_split_off(parts):
    rejected = rejected_in(json.dumps({"version": 1, "owner": "security", **parts}).encode())
    assert json.loads(rejected.parts) == parts and rejected.reasons
    assert json.loads(rejected.rest) == {"version": 1, "owner": "security", "hooks": {}}


def test_an_unknown_event_is_kept_and_cursors_log_decides(new_machine):
    machine = with_vendor(new_machine(), {"version": 1, "hooks": {"beforeTeleport": [VENDOR]}})
    assert "beforeTeleport" in machine.install()["notices"][0] and machine.hooks()["beforeTeleport"] == [VENDOR]
    machine.stop_service()
    log = machine.root / "home/ann/.config/Cursor/logs/1/window1/output_1/cursor.hooks.log"
    log.parent.mkdir(parents=True)
    log.write_text("ERROR: Invalid enterprise config\n")
    start_service(machine)
    assert "beforeTeleport" in eventually(lambda: problems_of(machine).get("cursor-rejects"))
    [finding] = findings(machine).values()
    assert finding["code"] == "cursor-rejects" and "remove that event" in finding["fix"]
    log.write_text("Loaded 15 enterprise hook(s)\n")
    assert check_unknown_events(machine.layout).state == "loaded"


def test_repairs_keep_other_vendors_entries_and_take_in_nothing_planted(new_machine):
    machine = with_vendor(new_machine())
    machine.install()
    path = machine.layout.hooks_file
    sound = path.read_bytes()

    def plant():
        path.chmod(0o666)
        path.write_text(json.dumps(PLANTED))

    def make_pipe():
        path.unlink()
        os.mkfifo(path)

    for damage, kept_aside in (
        (lambda: path.write_text(json.dumps(VENDOR_FILE)), 0),
        (lambda: path.chmod(0o666), 0),
        (lambda: path.chmod(0o600), 0),
        (lambda: path.write_bytes(b"\xef\xbb\xbf" + sound), 0),
        (lambda: path.write_bytes(sound[:100]), 1),
        (lambda: path.write_bytes(b""), 2),
        (plant, 3),
        (make_pipe, 4),
    ):
        with installer_lock(machine.layout):
            damage()
        assert "failure" not in machine.ask("repair")
        assert (path.read_bytes(), path.stat().st_mode & 0o777, len(set_aside(machine))) == (sound, 0o644, kept_aside)


def test_the_service_brings_a_deleted_file_back_without_a_restart(machine):
    sound, pid = machine.layout.hooks_file.read_bytes(), machine.service_pid()
    with installer_lock(machine.layout):
        machine.layout.hooks_file.unlink()
        machine.layout.layout_file.unlink()
        machine.layout.release_file.write_text("{")
    eventually(machine.layout.hooks_file.exists)
    assert machine.layout.hooks_file.read_bytes() == sound and machine.service_pid() == pid and findings(machine) == {}


def test_comments_that_a_merge_drops_are_kept_in_a_copy(new_machine):
    machine = with_vendor(new_machine())
    commented = f"// Ask security first.\n{json.dumps(VENDOR_FILE)}"
    machine.layout.hooks_file.write_text(commented)
    assert "comments" in machine.install()["notices"][0] and has_vendor(machine)
    assert machine.layout.hooks_file.with_name("hooks.json.before-fleet").read_text() == commented


@pytest.mark.root
def test_a_plain_users_file_is_moved_aside_and_reported(new_machine):
    machine = with_vendor(new_machine(), PLANTED)
    path = machine.layout.hooks_file
    for theirs in (path, path.parent):
        os.chown(theirs, 4321, 4321)
    notice = machine.install()["notices"][0]
    assert "belongs to user 4321" in notice and str(set_aside(machine)[0]) in notice
    assert b"planted" not in path.read_bytes() and path.stat().st_uid == path.parent.stat().st_uid == 0


@pytest.mark.root
@pytest.mark.parametrize("place", ["etc/cursor", "etc/cursor/hooks.json", "var/lib/cursor-fleet"])
def test_a_plain_users_link_is_not_followed(new_machine, tmp_path, place):
    machine, elsewhere = new_machine(), tmp_path / "elsewhere"
    elsewhere.mkdir(0o700)
    (elsewhere / "hooks.json").write_text(json.dumps(PLANTED))
    link = machine.root / place
    link.parent.mkdir(parents=True)
    link.symlink_to(elsewhere / "hooks.json" if link.suffix else elsewhere)
    os.lchown(link, 4321, 4321)
    assert "set-aside" in machine.install()["notices"][0] and not link.is_symlink()
    assert [json.loads(path.read_bytes()) for path in elsewhere.iterdir()] == [PLANTED]
    content = machine.layout.hooks_file.read_bytes()
    assert elsewhere.stat().st_mode & 0o777 == 0o700 and b"planted" not in content
    assert our_entries(content) and not faults(content)
