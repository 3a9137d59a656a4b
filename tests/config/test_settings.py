"""A command that sends no new policy works whatever is wrong elsewhere in fleet.yaml."""

import json

import pytest

from fleet.config.load import load_config, load_settings
from fleet.errors import UsageError
from tests.support.programs import run_fleet_here

GOOD = "logger:\n  uri: mongodb://localhost\ninventory: a,b\nrollout: {forks: 3}\ngroups:\n  ops:\n    mode: monitor\n"
MISTAKES = [
    "rules:\n- use: git-force-psh\n",
    "rules: [{use: git-discard}\n",
    'rules:\n  - {id: a, regex: {field: prompt, pattern: "\\d"}}\n',
    "hooks: {stop: [{script: absent.py}]}\n",
    "mode: monitor\nmode: enforce\n",
    "colour: red\n",
    "verify: {silent_afer: 1d}\n",
]


def written(tmp_path, text):
    (tmp_path / "fleet.yaml").write_text(text)
    return tmp_path / "fleet.yaml"


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("order", ["version: 1\n{mistake}{good}", "version: 1\n{good}{mistake}"])
def test_a_section_is_read_despite_a_mistake_in_another(tmp_path, mistake, order):
    file = written(tmp_path, order.format(mistake=mistake, good=GOOD))
    settings = load_settings(file)
    assert (settings.logger.uri, settings.inventory) == ("mongodb://localhost", "a,b")
    assert (settings.forks, settings.groups) == (3, ["ops"])
    with pytest.raises(UsageError):
        load_config(file)


@pytest.mark.parametrize("mistake", ["    rules: [{use: nope}]\n", "    rules: [{use\n"])
def test_groups_keep_their_names_despite_a_mistake_in_one(tmp_path, mistake):
    assert load_settings(written(tmp_path, f"version: 1\n{GOOD}{mistake}  qa: {{}}\n")).groups == ["ops", "qa"]


@pytest.mark.parametrize(
    ("text", "key", "says"),
    [
        ("version: 1\nloger: {uri: mongodb://localhost}", "logger", ':2: loger: Unknown key. Did you mean "logger"'),
        ("version: 1\ninventroy: few.yml", "inventory", 'Did you mean "inventory"'),
        ("version: 1\nrules: [\nlogger: {url: x}", "logger", ":3: logger.url: Unknown key"),
        ("version: 1\nmode: monitor\n logger: {uri: x}", "logger", "not YAML"),
        ('{"version": 1, "logger": {"uri": "x"}', "logger", "not YAML"),
        ("version: 2", "logger", "version: 1"),
        ("- a", "logger", "key: value"),
    ],
)
def test_a_mistake_in_the_section_itself_never_gives_its_defaults(tmp_path, text, key, says):
    with pytest.raises(UsageError, match=says):
        getattr(load_settings(written(tmp_path, text)), key)


def test_commands_that_read_the_logger_work_with_a_broken_rule(project):
    project.configure(rules=[{"use": "git-force-psh"}], inventory=None)

    def run(*command):
        return run_fleet_here(*command, cwd=project.folder, env=project.env)

    for command in ("events", "sessions", "stats", "audit", "machines list"):
        done = run(*command.split())
        assert done.returncode == 0, done.stderr
    assert "git-force-psh" not in run("logger", "revoke", "absent").stderr
    notice = json.loads(run("verify", "--json").stdout)["notices"][0]
    assert "policy in fleet.yaml is broken" in notice and "git-force-psh" in notice
