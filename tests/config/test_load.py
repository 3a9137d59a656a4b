import json
from datetime import timedelta

import jsonschema
import pytest
from ruamel.yaml import YAML

from fleet.config.compile import compile_release
from fleet.config.load import default_config, load_config
from fleet.config.schema import json_schema
from fleet.durations import parse_duration
from fleet.errors import UsageError
from fleet.resources import TEMPLATES

STARTER = (TEMPLATES / "starter" / "fleet.yaml").read_text()


def load(tmp_path, content):
    file = tmp_path / "fleet.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(file)


@pytest.mark.parametrize(
    ("body", "line", "says"),
    [
        ("loger: {}", 2, 'Unknown key. Did you mean "logger"?'),
        ("logger:\n  url: mongodb://localhost", 3, 'logger.url: Unknown key. Did you mean "uri"?'),
        ("logger:\n  database: x", 2, "`uri` is missing"),
        ("logger:\n  uri: mongodb://db.example.com/?tls=false", 3, "verified TLS"),
        ("logger:\n  uri: mongodb://localhost\n  retention_days: 90d", 4, "whole number"),
        ("logger:\n  uri: mongodb://localhost\n  ca_file: absent.pem", 4, "There is no file"),
        ("logger:\n  uri: mongodb://localhost\n  ca_file: fleet.yaml", 4, "no PEM certificate"),
        ("mode: Enforce", 2, 'Did you mean "enforce"?'),
        ("capture:\n  promts: full", 3, 'Did you mean "prompts"?'),
        ("capture:\n  output: false", 3, "Use one of: full, metadata, off."),
        ("rules:\n  # - use: git-discard", 2, "`rules: []`"),
        ("rules:\n  - use: git-discard\n    acton: deny", 4, 'Did you mean "action"?'),
        ("rules:\n  - use: git-force-psh\n    action: deny", 3, "git-force-push"),
        ("rules:\n" + "  - {use: git-discard, action: deny}\n" * 2, 4, "listed twice"),
        ("redact: ['(a']", 2, "not an RE2 pattern"),
        ("events: [workspaceopen]", 2, 'Did you mean "workspaceOpen"?'),
        ("hooks:\n  afterFileEdits:\n    - prompt: x", 3, 'Did you mean "afterFileEdit"?'),
        ("hooks:\n  stop:\n    - prompt: x\n      matcher: (?i)a", 5, "not a JavaScript regex"),
        ("hooks:\n  stop:\n    - prompt: x\n      loop_limit: 0", 5, "greater than 0"),
        ("hooks:\n  stop:\n    - prompt: x\n      time_out: 5", 5, 'Did you mean "timeout"?'),
        ("hooks:\n  stop:\n    - prompt: x\n    - {prompt: x, check: y}", 5, "exactly one of"),
        ("hooks:\n  stop:\n    - prompt: x\n    - format: f {file}", 5, "Move it under afterFileEdit"),
        ("hooks:\n  stop:\n    - script: x.sh", 4, "Name the system"),
        ("hooks:\n  stop:\n    - script: absent.py", 4, "There is no file"),
        ("hooks:\n  stop:\n    - command: {linux: 'notify || true'}", 4, "one simple command"),
        ("hooks:\n  stop:\n    - command: {linux: 'notify # done'}", 4, "a comment"),
        ("hooks:\n  stop:\n    - command:\n        windows: \"'C:/a b.exe' x\"", 4, "Start it with &"),
        ("hooks:\n  stop:\n    - command: {mac: notify}", 4, 'Did you mean "macos"?'),
        ("webhooks:\n  - {name: a, on: [stop], url: 'http://example.com'}", 3, "Use https"),
        ("webhooks:\n  - {name: a, on: [stop], url: 'https://example.com/?token=abc123'}", 3, "holds a secret"),
        ("groups:\n  contractors:\n    rule: []", 4, 'Did you mean "rules"?'),
        ("rollout:\n  waves:\n    - canary\n    - 150%", 5, "A wave is"),
        ("verify: {silent_after: 7}", 2, "not a length of time"),
        ("mode: enforce\nmode: monitor", 3, "duplicate key"),
        ("logger:\n  uri:\xa0x\n  database: y", 4, "Line 3 has a no-break space"),
        ("logger:\n\turi: x", 3, "not tabs"),
        ('inventory: "C:\\Users\\hosts"', 2, "single quotes"),
    ],
)
def test_a_mistake_gets_its_file_line_and_cause(tmp_path, body, line, says):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, f"version: 1\n{body}\n")
    assert f"{tmp_path / 'fleet.yaml'}:{line}: " in str(raised.value)
    assert says in str(raised.value)


@pytest.mark.parametrize("content", ["", "mode: enforce", "version: 2", "- a"])
def test_a_file_of_no_known_version(tmp_path, content):
    with pytest.raises(UsageError, match=r"fleet.yaml:1: .*(version: 1|key: value)"):
        load(tmp_path, content)


@pytest.mark.parametrize(
    "logger",
    [
        "uri: mongodb://a:hunter2@localhost",
        "uri: mongodb://a:hunter2@x@y",
        "uri: a\n  uri: mongodb://a:hunter2@localhost",
    ],
)
def test_a_password_is_refused_and_never_repeated(tmp_path, logger):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, f"version: 1\nlogger:\n  {logger}")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "saved",
    [
        STARTER.encode("utf-8-sig"),
        STARTER.encode("utf-16"),
        STARTER.replace("\n", "\r\n").encode(),
        ("---\n" + STARTER.replace('"off"', "off")).encode(),
        (STARTER + "hooks:\n  stop:\ngroups:\n").encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "document mark", "emptied sections"],
)
def test_how_it_was_saved_does_not_change_the_release(tmp_path, saved):
    assert compile_release(load(tmp_path, saved)) == compile_release(load(tmp_path, STARTER))


def test_a_file_in_a_windows_code_page_is_refused_at_its_line(tmp_path):
    with pytest.raises(UsageError, match=r"fleet.yaml:2: .*UTF-8"):
        load(tmp_path, "version: 1\n# café au lait\n".encode("cp1252"))


def test_the_starter_file_spells_out_the_defaults(tmp_path):
    starter, default = (compile_release(config).policy for config in (load(tmp_path, STARTER), default_config()))
    assert starter == default


def test_paths_are_relative_to_the_file(tmp_path):
    assert load(tmp_path, "version: 1").inventory == str(tmp_path / "inventory.yml")
    assert load(tmp_path, "version: 1\ninventory: a,b").inventory == "a,b"
    assert load(tmp_path, "version: 1").folder == tmp_path


def test_the_json_schema_judges_as_we_do():
    schema = json.loads(json.dumps(json_schema()))
    starter = YAML(typ="safe").load(STARTER)
    jsonschema.validate(starter | {"hooks": {"stop": [{"check": "make"}, {"script": {"linux": "a"}}]}}, schema)
    for mistake in ({"loger": {}}, {"capture": {"promts": "full"}}, {"hooks": {"Stop": []}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(starter | mistake, schema)


def test_durations():
    assert [parse_duration(text) for text in ("90s", "1h30m", "1.5 H")] == [timedelta(minutes=m) for m in (1.5, 90, 90)]
