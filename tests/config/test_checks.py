"""A release is tried before it is sent or packaged."""

import json
import re

import msgspec
import pytest
from ruamel.yaml import YAML

from fleet.config import checks
from fleet.config.checks import checked_release
from fleet.config.compile import compile_release
from fleet.config.schema import Config
from fleet.errors import UsageError
from fleet.policy.rules.catalog import BUILT_IN
from tests.reference import DOCS
from tests.support.programs import run_fleet_here

HELM = {"id": "helm", "regex": {"field": "command", "pattern": "[helm upgrade]"}}


def config_with(*rules, **keys):
    return Config.model_validate({"version": 1, "rules": list(rules), **keys})


def regex(field, pattern):
    return {"regex": {"field": field, "pattern": pattern}}


@pytest.mark.parametrize(
    ("condition", "says"),
    [
        (HELM, r"rule mine of the profile all would deny the command `ls` and \d+ other.*\[abc\].*blocks_everyday"),
        ({**HELM, "exempt_users": ["dev"]}, "`ls`"),
        (regex("command", "rm"), "`npm run format`, an everyday action"),
        ({"shell": {"program": "git"}, "action": "ask"}, "would ask before the command `git status`"),
        ({"shell": {"program": "Get-ChildItem"}}, "Get-ChildItem"),
        ({"tool": "*"}, "would deny"),
        ({"path": {"write": "*.py"}}, "editing widgets/button.py"),
        ({"path": {"read": "/Users"}}, "README.md"),
        (regex("url", "[pastebin]"), "fetching Python's manual"),
        (regex("mcp_server_name", "[prod]"), "an MCP server of any name"),
        (regex("file_path", "^C:"), "reading README.md"),
        (regex("prompt", r"\pL{2,40} \pL{2,40}"), "the prompt 'Fix the failing test'"),
    ],
)
def test_a_rule_that_blocks_everyday_actions_is_refused_unless_that_is_meant(condition, says):
    rule = {**condition, "id": "mine"}
    with pytest.raises(UsageError, match=says):
        checked_release(config_with(rule), [], pytest.fail)
    meant = config_with({**rule, "blocks_everyday_actions": True})
    assert checked_release(meant, [], pytest.fail) == compile_release(config_with(rule))


def test_deliberate_rules_pass():
    commands = ["git push", "git commit", "npm publish", "npm install", "curl", "terraform", "docker", "rm", "sudo"]
    conditions = [
        *({"shell": {"program": each.split()[0], "args": each.split()[1:] or None}} for each in commands),
        *({"path": dict.fromkeys(("read", "write", "delete"), each)} for each in ("src", "docs", "~/.ssh", "*.pem")),
        *({"tool": each} for each in ("WebFetch", "Task", "Delete", "MCP:*")),
        {"path": {"write": ["package.json", "README.md", ".github"]}},
        regex("command", r"helm\s+upgrade"),
        regex("command", r"\btail -f\b|\bsed -i\b"),
        regex("prompt", r"(?i)password|confidential|\d{3}-\d{2}-\d{4}"),
        regex("url", r"pastebin\.com|^http:"),
        regex("mcp_server_name", "prod|^slack"),
        {**HELM, "action": "monitor"},
    ]
    rules = [{**condition, "id": f"r{number}"} for number, condition in enumerate(conditions)]
    assert len(checked_release(config_with(*rules), [], pytest.fail).policy.rules) == len(rules)


def test_the_rules_in_the_docs_pass():
    blocks = [block for page in DOCS.glob("*.md") for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    listed = [YAML(typ="safe").load(block)["rules"] for block in blocks if re.search(r"(?m)^rules:", block)]
    assert listed
    for rules in listed:
        checked_release(config_with(*rules), [], pytest.fail)


def test_built_in_rules_need_no_try_because_they_block_no_everyday_action(monkeypatch):
    config = config_with(*({"use": use, "allow": [] if use == "mcp-allowlist" else None} for use in BUILT_IN))
    assert checks._blocked_actions(msgspec.json.encode(compile_release(config).policy.rules)) == {}
    monkeypatch.setattr(checks, "_blocked_actions", pytest.fail)
    checked_release(config, [], pytest.fail)


def test_monitor_mode_only_says_what_enforcing_would_block():
    config, said = config_with(HELM, mode="monitor", groups={"ops": {"mode": "enforce"}}), []
    checked_release(config, [], said.append)
    assert said[0].startswith("Once enforced, the rule helm of the profile all would deny the command `ls`")
    with pytest.raises(UsageError, match="profile ops"):
        checked_release(config, ["ops"], pytest.fail)


def test_patterns_that_a_machine_could_not_load_in_time_are_refused(monkeypatch):
    monkeypatch.setattr(checks, "MAX_PATTERN_SIZE", 100_000)
    rule = {"id": "name", **regex("prompt", r"Patient1: \pL{2,40}")}
    checked_release(config_with(rule), [], pytest.fail)
    with pytest.raises(UsageError, match=r"too large.*`redact` pattern Patient2"):
        checked_release(config_with(rule, redact=[r"Patient2: \pL{2,40} \pL{2,40}"]), [], pytest.fail)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("validate", 1),
        ("generate --out out", 2),
        ("package --os linux --policy-only --out out", 2),
        ("deploy --export out", 2),
        ("install --scope project --check", 2),
    ],
)
def test_every_route_refuses_it_and_writes_nothing(tmp_path, command, status):
    config = {"version": 1, "inventory": "a,", "logger": {"uri": "mongodb://localhost"}}
    (tmp_path / "fleet.yaml").write_text(json.dumps({**config, "groups": {"all": {"rules": [HELM]}}}))
    (tmp_path / ".git").mkdir()
    done = run_fleet_here(*command.split(), cwd=tmp_path)
    assert (done.returncode, "would deny the command `ls`" in done.stdout + done.stderr) == (status, True)
    assert not (tmp_path / "out").exists()
