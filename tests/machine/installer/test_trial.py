"""The installer tries the admin's hooks, through the entries that Cursor would run."""

import json
import os
import re

import pytest
from msgspec.structs import replace

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.trials import trial_for
from fleet.config.schema import Config
from fleet.errors import FleetError
from fleet.formats.messages import Answer
from fleet.formats.release import with_id
from fleet.machine.installed import release_in
from fleet.machine.installer.step import Run
from fleet.machine.installer.trial import try_hooks
from fleet.machine.layout import layout_for
from tests.machine.service.rig import SHELL, trail
from tests.support.sandbox import eventually, release_of

SCRIPTS = {
    "broken.py": "import no_such_library",
    "deny.py": "print('No ticket.'); raise SystemExit(2)",
    "chatty.py": f"import sys\nfor n in range(20): sys.stderr.write('script-%d on {SHELL} failed: ' % n)",
    "lost.sh": "#!/no/such/shell\n",
    "note.py": "import os, sys; os.mkdir(os.environ['HOME'] + '/a'); open({log!r}, 'a').write(input() + '\\n')",
}


@pytest.fixture
def with_hooks(tmp_path):
    for name, text in SCRIPTS.items():
        (tmp_path / name).write_text(text.format(log=str(tmp_path / "log")))
    return lambda hooks: release_of(Config.model_validate({"version": 1, "hooks": hooks}, context={"folder": tmp_path}))


def recorded_denials(machine):
    eventually(lambda: not list(machine.layout.inbox.glob("*.json")))
    return trail(machine, event=SHELL)


def test_a_script_that_would_block_everything_fails_the_install(machine, with_hooks):
    before = machine.hooks()
    answer = machine.ask("install", release=with_hooks({SHELL: [{"script": "broken.py", "fail_closed": True}]}))
    assert "No module named 'no_such_library'" in answer["failure"]["cause"]
    assert (machine.hooks(), release_in(machine.layout.release_file).id) == (before, release_of().id)


def test_each_hook_is_tried_once_for_a_new_release_and_not_on_the_way_back(new_machine, with_hooks, tmp_path):
    gates, ran = [name for name, event in EVENTS.items() if event.gate], f"touch {tmp_path}/ran"
    others = {"stop": [{"script": "note.py"}, {"check": ran}], "afterFileEdit": [{"format": ran + " {file}"}]}
    release = with_hooks({event: [{"script": "note.py", "fail_closed": True}] for event in gates} | others)
    machine = new_machine()
    for each in (release, release, release_of(), release):
        machine.install(each)
    payloads = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [payload["hook_event_name"] for payload in payloads] == gates
    assert all(payload["fleet_self_test"] and not os.path.exists(payload["workspace_roots"][0]) for payload in payloads)
    assert not (tmp_path / "ran").exists()


def test_what_fails_an_install_and_what_only_gives_a_notice(new_machine, with_hooks):
    cases = [
        ({"script": "deny.py"}, "FAILS.*blocks the command `git status`.*No ticket.*blocks_everyday_actions"),
        ({"script": "deny.py", "blocks_everyday_actions": True}, "^$"),
        ({"script": "deny.py", "matcher": "^git push"}, "^$"),
        ({"script": "deny.py", "matcher": "^deploy-it"}, "^The hook .* was not tried"),
        ({"script": "broken.py"}, "^Your hook .* guards nothing.*no_such_library"),
        ({"script": "broken.py", "fail_closed": True, "matcher": "^git push"}, "FAILS.*no_such_library"),
        ({"script": "broken.py", "fail_closed": True, "blocks_everyday_actions": True}, "FAILS.*no_such_library"),
        ({"script": "chatty.py", "fail_closed": True}, "^$"),
        ({"script": {"linux": "lost.sh"}}, "^Your hook .* guards nothing.*/no/such/shell"),
        ({"script": {"linux": "lost.sh"}, "fail_closed": True}, "FAILS.*/no/such/shell"),
        ({"command": "no-such-program"}, "^Your hook .* guards nothing.*no-such-program"),
        ({"command": "no-such-program", "fail_closed": True}, "FAILS.*no-such-program"),
        ({"command": "no-such-program", "self_test": False}, "^$"),
        ({"command": "echo hello"}, "FAILS.*not a reply.*hello"),
        ({"command": {"linux": """echo '{"permission": "ask"}'"""}}, "FAILS.*blocks the command"),
        ({"command": "false", "fail_closed": True}, "FAILS.*Exit status 1"),
        ({"command": "echo {}"}, "^$"),
        ({"command": "true"}, "^$"),
        ({"command": "true", "fail_closed": True}, "FAILS.*no output"),
    ]
    machine, release = new_machine(), with_hooks({SHELL: [hook for hook, _ in cases]})
    machine.install(with_id(replace(release, hooks=[replace(hook, skip_self_test=True) for hook in release.hooks])))
    for hook, (given, expected) in zip(release.hooks, cases, strict=True):
        run = Run(machine.layout, False, Answer(changes=[], notices=[]))
        try:
            try_hooks(run, replace(release, events=[], hooks=[hook]))
        except FleetError as error:
            run.notice(f"FAILS {error}")
        assert re.search(expected, "".join(run.answer.notices), re.S), (given, run.answer.notices)
    assert not recorded_denials(machine)


def test_a_hook_has_the_folder_and_the_variables_that_cursor_gives_it(new_machine, with_hooks):
    machine = new_machine()
    machine.layout.hooks_file.parent.mkdir(parents=True, exist_ok=True)
    (machine.layout.hooks_file.parent / "check.sh").write_text(
        """set -eu; test -d "$CURSOR_PROJECT_DIR"; : "$CURSOR_VERSION" "$USER"; test "$TEAM" = "it's us"; echo {}"""
    )
    hooks = {SHELL: [{"command": "sh ./check.sh", "fail_closed": True}], "sessionStart": [{"env": {"TEAM": "it's us"}}]}
    release = with_hooks(hooks)
    machine.install(release)
    assert release_in(machine.layout.release_file).id == release.id


def test_a_user_install_by_root_runs_no_hook(with_hooks, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    run = Run(layout_for("sandbox", "user", str(tmp_path)), False, Answer(changes=[], notices=[]))
    try_hooks(run, with_hooks({SHELL: [{"command": f"touch {tmp_path}/ran"}]}))
    assert "administrator's rights" in run.answer.notices[0] and not (tmp_path / "ran").exists()


def test_the_payload_is_one_that_the_matcher_accepts(tmp_path):
    (file := tmp_path / "README.md").touch()
    assert json.loads(trial_for("preToolUse", "^(?!Read|Shell)", file).stdin)["tool_name"] == "Write"
    assert json.loads(trial_for(SHELL, "*", file).stdin)["command"] == "git status"
