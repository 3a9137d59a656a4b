import base64
import re

import pytest

from fleet.agents.cursor.events import EVENTS
from fleet.agents.cursor.hooksfile import faults, merge
from fleet.config.compile import compile_release, policy_groups, profile_name, unused_groups
from fleet.config.load import default_config
from fleet.config.schema import Config
from fleet.formats.install_paths import ENTERPRISE, OS_NAMES
from fleet.machine.entries import hook_entries
from tests.config.test_load import load

GROUPS = """
version: 1
mode: monitor
rules: [{use: git-force-push, action: deny}, {use: git-discard, action: monitor}]
groups:
  release: {rules: [{use: git-force-push, action: monitor}], mode: monitor, capture: {output: full}}
  contractors:
    rules: [{use: git-force-push, action: ask}, {use: secret-files, action: deny}]
    mode: enforce
    capture: {output: "off"}
"""
# Every event that Cursor fires for one action, when it succeeds.
ACTIONS = {
    "Shell": ["preToolUse", "beforeShellExecution", "afterShellExecution", "postToolUse"],
    "Read": ["preToolUse", "beforeReadFile", "postToolUse"],
    "Write": ["preToolUse", "afterFileEdit", "postToolUse"],
    "MCP:query": ["preToolUse", "beforeMCPExecution", "afterMCPExecution", "postToolUse"],
    "Task": ["preToolUse", "subagentStart", "subagentStop", "postToolUse"],
    **{tool: ["preToolUse", "postToolUse"] for tool in ("Grep", "Delete", "WriteShellStdin", "ReadLints", "NewTool")},
}


def launches(release, tool, events):
    entries = hook_entries("linux", "/opt/cursor-fleet", release)
    return [event for event in events for entry in entries.get(event, []) if re.search(entry.get("matcher", ""), tool)]


@pytest.mark.parametrize("tool", ACTIONS)
def test_an_action_is_seen_before_it_happens_and_costs_at_most_two_launches(tool):
    release = compile_release(default_config())
    gates = [event for event in ACTIONS[tool] if EVENTS[event].gate]
    assert len(launches(release, tool, gates)) == 1
    assert len(launches(release, tool, ACTIONS[tool])) <= 2
    assert len(launches(release, tool, [*gates, "postToolUseFailure"])) <= 2


def test_a_rule_on_task_brings_back_the_one_event_that_can_stop_it(tmp_path):
    release = compile_release(load(tmp_path, "version: 1\nrules: [{id: solo, tool: Task, action: deny}]"))
    assert launches(release, "Task", ["preToolUse"]) == ["preToolUse"]


def test_costly_events_are_opt_in(tmp_path):
    assert len(EVENTS) == 21
    default = set(compile_release(default_config()).events)
    assert not default & {"beforeTabFileRead", "afterTabFileEdit", "afterAgentThought", "workspaceOpen"}
    chosen = compile_release(load(tmp_path, "version: 1\nevents: [workspaceOpen]\ncapture: {thoughts: full}"))
    assert set(chosen.events) - default == {"workspaceOpen", "afterAgentThought"}


@pytest.mark.parametrize(
    ("groups", "profile", "mode", "output", "actions"),
    [
        (["other"], "all", "monitor", "metadata", ["deny", "monitor"]),
        (["release"], "release", "monitor", "full", ["monitor", "monitor"]),
        (["release", "contractors", "other"], "contractors+release", "enforce", "off", ["ask", "monitor", "deny"]),
    ],
)
def test_groups_override_and_the_stricter_one_wins(tmp_path, groups, profile, mode, output, actions):
    config = load(tmp_path, GROUPS)
    release = compile_release(config, groups)
    policy = release.policy
    assert profile_name(policy_groups(config, groups)) == profile
    assert (policy.mode, policy.capture["output"]) == (mode, output)
    assert [rule.action for rule in policy.rules] == actions
    assert compile_release(config, reversed(groups)) == release


def test_a_script_is_part_of_the_release_but_not_of_hooks_json(tmp_path):
    releases = []
    for content in (b"print(1)\n", b"\xef\xbb\xbfprint(1)\r\n", b"print(2)\n"):
        (tmp_path / "é x.py").write_bytes(content)
        releases.append(compile_release(load(tmp_path, "version: 1\nhooks: {stop: [{script: é x.py}]}")))
    assert [base64.b64decode(content) for content in releases[1].scripts.values()] == [b"print(1)\n"]
    assert releases[0].id == releases[1].id != releases[2].id
    assert hook_entries("linux", "/c", releases[0]) == hook_entries("linux", "/c", releases[2])


@pytest.mark.parametrize("os", OS_NAMES)
def test_the_admins_hooks_become_entries_that_cursor_loads(tmp_path, os):
    hooks = """
    stop:
      - {check: make test, loop_limit: 2}
      - {command: {macos: "curl -d @- https://example.com"}, loop_limit: null}
    beforeShellExecution:
      - {prompt: Is it safe, model: fast, matcher: "^rm ", timeout: 5, fail_closed: true}
    """
    entries = hook_entries(os, ENTERPRISE[os].code, compile_release(load(tmp_path, f"version: 1\nhooks:{hooks}")))
    assert faults(merge(None, entries)) == []
    assert [entry["loop_limit"] for entry in entries["stop"]] == [None, 2, None][: 3 if os == "macos" else 2]
    prompt = {"type": "prompt", "prompt": "Is it safe", "model": "fast", "matcher": "^rm ", "timeout": 5}
    assert entries["beforeShellExecution"][1].items() >= {**prompt, "failClosed": True}.items()
    assert "failClosed" not in entries["beforeShellExecution"][0]


def test_only_the_certificates_of_a_ca_file_are_shipped(tmp_path):
    certificate = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
    key = certificate.replace("CERTIFICATE", "PRIVATE KEY")
    (tmp_path / "ca.pem").write_bytes((key + certificate).replace("\n", "\r\n").encode("utf-8-sig"))
    config = load(tmp_path, "version: 1\nlogger: {uri: 'mongodb://db.example.com', ca_file: ca.pem}")
    assert compile_release(config).logger.ca_pem == certificate


def test_the_check_in_interval_is_in_a_release_only_where_it_is_not_the_default():
    def release(**verify):
        return compile_release(Config.model_validate({"version": 1, "verify": verify}))

    assert release(check_in_interval="300s") == release()
    assert release().check_in_s == 0
    assert release(check_in_interval="5s").check_in_s == 5
    with pytest.raises(ValueError, match="from 5s to 1d"):
        release(check_in_interval="4s")


def test_a_group_that_no_machine_has_is_named_with_the_nearest_spelling():
    assert unused_groups(["all", "contracters", "ops"], ["contractors", "ops"]) == [
        'No machine is in the group "contracters" of fleet.yaml, so its settings apply nowhere.'
        ' Did you mean "contractors"?'
    ]


def test_the_group_all_overrides_the_top_level_and_other_groups_override_it(tmp_path):
    everyone = "{mode: enforce, rules: [{use: git-discard}, {use: git-force-push}], capture: {output: 'off'}}"
    config = load(tmp_path, f"{GROUPS}  all: {everyone}\n")

    def settings(*groups):
        policy = compile_release(config, groups).policy
        return policy.mode, [rule.action for rule in policy.rules], policy.capture["output"]

    assert settings() == settings("all") == ("enforce", ["deny", "deny"], "off")
    assert settings("release") == ("monitor", ["monitor", "deny"], "full")
    assert policy_groups(config, ["all", "release"]) == ["release"]
