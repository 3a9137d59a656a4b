import pytest
import re2

from fleet.agents.registry import KNOWN_TOOLS
from fleet.formats.policy import RegexCondition, Rule
from fleet.policy.decide import policy_of
from fleet.policy.redaction.redact import load_redactor, redact
from fleet.policy.screen import Screen
from tests.policy.guarding import decision, policy_with

DESTROY = {"shell": {"program": ["terraform", "tofu"], "args": ["destroy"], "unless": "-help"}}
PRODUCTION = {"shell": {"program": "kubectl", "args": ["delete", "--context=prod*"]}}
MIGRATIONS = {"path": {"write": "db/migrations/*.sql", "delete": "db/migrations", "unless": "*_draft.sql"}}
CUSTOMERS = {"path": {"read": ["~/exports/", "*.sqlite", "C:\\Data\\**\\*.csv"]}}
PASTE = {"tool": "WebFetch", "regex": {"field": "url", "pattern": r"^https://paste\."}}
DROP = {"mcp": {"server": "postgres*"}, "regex": {"field": "tool_input.sql", "pattern": r"(?i)\bdrop\s"}}


@pytest.mark.parametrize(
    ("condition", "action", "matches"),
    [
        (DESTROY, "terraform -chdir=infra destroy -auto-approve", True),
        (DESTROY, "cd infra && sudo /usr/bin/tofu de'stroy'", True),
        (DESTROY, "& 'C:\\bin\\Terraform.exe' destroy", True),
        (DESTROY, "terraform plan -out destroy.plan", False),
        (DESTROY, "terraform destroy -help", False),
        (DESTROY, "echo terraform destroy", False),
        (DESTROY, "terraform plan; echo destroy", False),
        (PRODUCTION, "kubectl --context prod-eu delete pod a", True),
        (PRODUCTION, "kubectl delete pod a --context=prod", True),
        (PRODUCTION, "kubectl delete pod prod --context=dev", False),
        ({"shell": {"program": "chmod", "args": ["-R", 777]}}, "chmod -vR 777 .", True),
        ({"shell": {"program": "git", "args": ["branch", "-D"]}}, "git branch -d a", False),
        ({"shell": {"program": "git", "args": "--no-verify"}}, "git commit -m 'no --no-verify'", False),
        ({"shell": {"program": "sudo"}}, "ls | sudo tee x", True),
        ({"shell": {"program": "pip", "args": "install"}}, "python3 -m pip install x", True),
        ({"shell": {"program": "Set-ExecutionPolicy", "args": "Bypass"}}, "set-executionpolicy bypass", True),
        (MIGRATIONS, {"write": "/home/dev/project/db/migrations/001.sql"}, True),
        (MIGRATIONS, {"write": "db/migrations/002_draft.sql"}, False),
        (MIGRATIONS, {"write": "vendor/db/migrations/001.sql"}, False),
        (MIGRATIONS, {"read": "db/migrations/001.sql"}, False),
        (MIGRATIONS, {"delete": "db/migrations/001.sql"}, True),
        (MIGRATIONS, "cd db && echo x >> migrations/001.sql", True),
        (MIGRATIONS, "rm -rf db", True),
        (MIGRATIONS, "rm -rf d*", True),
        (MIGRATIONS, "mv db/migrations /tmp", True),
        (MIGRATIONS, "rm -rf db/seeds; cat db/migrations/001.sql; find . -name '*.pyc' -delete", False),
        (CUSTOMERS, "head ~/exports/2026/all.csv", True),
        (CUSTOMERS, {"tool": "Grep", "input": {"file_path": "/home/dev/exports"}}, True),
        (CUSTOMERS, {"read": "/srv/App.SQLite"}, True),
        (CUSTOMERS, {"read": "/c:/data/a/b.csv"}, True),
        (CUSTOMERS, {"read": "/home/dev/exports-old/a"}, False),
        ({"tool": "web*"}, {"tool": "WebSearch"}, True),
        ({"tool": "Task"}, {"tool": "Task"}, True),
        ({"tool": "Shell"}, "ls", True),
        ({"tool": "Read"}, {"read": "a"}, True),
        ({"tool": "Delete"}, {"write": "a"}, False),
        ({"tool": "MCP:send_*"}, {"server": "mail", "tool": "send_mail"}, True),
        ({"mcp": {"server": "mail", "tool": "send_*"}}, {"server": "mail", "tool": "send_mail"}, True),
        ({"mcp": {"server": "mail", "tool": "send_*"}}, {"server": "chat", "tool": "send_text"}, False),
        (PASTE, {"tool": "WebFetch", "input": {"url": "https://paste.example.com"}}, True),
        (PASTE, {"tool": "WebFetch", "input": {"url": "https://example.com"}}, False),
        (PASTE, {"tool": "Other", "input": {"url": "https://paste.example.com"}}, False),
        (DROP, {"server": "postgres-prod", "input": {"sql": "DROP TABLE a"}}, True),
        (DROP, {"server": "postgres-prod", "input": {"note": "drop it"}}, False),
        ({"regex": {"field": "prompt", "pattern": "Projekt-[äö]"}}, {"prompt": "\ud800 Projekt-ö"}, True),
        ({"regex": {"field": "prompt", "pattern": "x"}}, "echo x", False),
        ({"regex": {"field": "command", "pattern": "(a+)+$"}}, "a" * 100_000 + "!", False),
        ({"regex": {"field": "command", "pattern": "x"}}, {"tool": "WriteShellStdin", "input": {"chars": "x"}}, True),
        ({"regex": {"field": "file_path", "pattern": "/prod/"}}, {"write": "C:\\prod\\a"}, True),
        ({"regex": {"field": "tool_name", "pattern": "^Shell$"}}, "ls", True),
        ({"regex": {"field": "tool_input", "pattern": "TODO"}}, {"write": "a", "input": {"content": "# TODO"}}, True),
    ],
    ids=lambda value: str(value)[:40].encode("ascii", "replace").decode(),
)
def test_conditions(condition, action, matches):
    answer = decision(action, policy_with({"id": "mine", **condition}))
    assert answer.permission == ("deny" if matches else "allow")
    assert ("rule mine" in answer.user_message) == matches


def test_each_of_many_regexes_reports_its_own_match():
    rules = ({"id": f"r{n}", "regex": {"field": "command", "pattern": rf"\bword{n}\b"}} for n in range(200))
    hits = decision("echo word7 word150", policy_with(*rules)).hits
    assert [(hit.rule, hit.matched) for hit in hits] == [("r7", "word7"), ("r150", "word150")]


def test_regexes_that_are_too_large_for_one_set_all_apply():
    names = [rf"Patient{n}: \pL{{2,40}} \pL{{2,40}}" for n in range(14)]
    policy = policy_with(*({"id": f"r{n}", "regex": {"field": "command", "pattern": p}} for n, p in enumerate(names)))
    assert [hit.rule for hit in decision("echo Patient13: Zoë Müller", policy).hits] == ["r13"]
    assert decision("echo Patient", policy).permission == "allow"
    assert redact("Patient2: Zoë Müller.", load_redactor(tuple(names))) == "[REDACTED]."


def test_a_set_that_gives_up_while_matching_rules_nothing_out(monkeypatch):
    screen = Screen([b"a", b"b"])
    assert (screen.candidates(b"b"), screen.candidates(b"\xff"), screen.candidates(b"")) == ([1], [], [])
    # This is all that RE2 says when it runs out of memory.
    monkeypatch.setattr(re2.Set, "Match", lambda *_: None)
    assert list(screen.candidates(b"b")) == [0, 1]


def test_a_rule_that_fails_neither_hides_nor_turns_off_the_others():
    patterns = {"broken": "(", "sound": "word"}
    rules = [Rule(id=name, action="deny", regex=RegexCondition("command", each)) for name, each in patterns.items()]
    policy = policy_of(rules, KNOWN_TOOLS)
    assert decision("echo word", policy).permission == "deny"
    with pytest.raises(re2.error):
        decision("ls", policy)
