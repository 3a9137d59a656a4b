"""`fleet init`, `generate` and `validate`."""

import json
import subprocess
import sys

import pytest

from fleet.cli.main import COMMANDS
from tests.support.programs import run_fleet

NEIGHBOUR = {"version": 1, "owner": "IT", "hooks": {"stop": [{"command": "report https://example.com/x"}]}}


def test_init_writes_a_valid_project_and_never_replaces_one(tmp_path):
    assert run_fleet("init", cwd=tmp_path).returncode == 0
    assert "is valid" in run_fleet("validate", cwd=tmp_path).stdout
    assert run_fleet("validate", "--schema").stdout == (tmp_path / "fleet.schema.json").read_text()
    (tmp_path / "fleet.yaml").write_text("version: 1\nmoed: monitor\n")
    assert run_fleet("init", cwd=tmp_path).returncode == 2
    done = run_fleet("validate", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, 'Error: fleet.yaml:2: moed: Unknown key. Did you mean "mode"?\n')


def test_generate_needs_nothing_and_is_deterministic(tmp_path):
    assert run_fleet("generate", "--out", "out", cwd=tmp_path).returncode == 0
    starts = {"linux": "/opt/cursor-fleet/", "macos": "/Library/CursorFleet/", "windows": "& 'C:\\Program Files\\"}
    for os, start in starts.items():
        written = (tmp_path / "out" / os / "hooks.json").read_text(encoding="ascii")
        assert written == run_fleet("generate", "--os", os, cwd=tmp_path).stdout
        assert json.loads(written)["hooks"]["beforeShellExecution"][0]["command"].startswith(start)
    assert run_fleet("validate", *tmp_path.glob("out/*/hooks.json")).stdout.count("loads: 15 hooks, 15 of them") == 3


def test_merge_mends_a_file_that_powershell_saved_and_is_idempotent(tmp_path):
    file = tmp_path / "hooks.json"
    file.write_text(json.dumps(NEIGHBOUR), encoding="utf-16")
    assert run_fleet("validate", file).returncode == 1
    merged = run_fleet("generate", "--os", "linux", "--merge", file, cwd=tmp_path).stdout
    assert json.loads(merged)["hooks"]["stop"][0] == NEIGHBOUR["hooks"]["stop"][0]
    file.write_text(merged)
    assert run_fleet("generate", "--os", "linux", "--merge", file, cwd=tmp_path).stdout == merged
    assert json.loads(run_fleet("validate", "--json", file).stdout)[0]["valid"]


def test_a_neighbours_broken_entry_is_named_and_nothing_is_written(tmp_path):
    (tmp_path / "in.json").write_text(
        '{"version": 1, "hooks": {"stop": [{"command": "x\\u001b[2J", "loop_limit": 0}]}}'
    )
    for arguments in (["generate", "--merge", "in.json", "--out", "out"], ["validate", "in.json"]):
        done = run_fleet(*arguments, cwd=tmp_path)
        assert done.returncode == 1
        assert 'hooks.stop[0] (x\\x1b[2J): "loop_limit" is 0' in done.stdout + done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments", [["generate", "--os", "mac"], ["generate", "--group", "x"], ["validate", "absent.json"], ["validate"]]
)
def test_wrong_use_exits_2_with_a_fix(tmp_path, arguments):
    done = run_fleet(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "\nFix: " in done.stderr


def test_a_rules_example_that_fails_is_a_finding(tmp_path):
    rule = "{use: git-force-push, action: deny, examples: {match: [git push origin main]}}"
    (tmp_path / "fleet.yaml").write_text(f"version: 1\nrules: [{rule}]")
    done = run_fleet("validate", cwd=tmp_path)
    assert done.returncode == 1
    assert "git push origin main" in done.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert run_fleet(command, "--help").stdout.startswith(f"Usage: fleet {command}")


if sys.platform == "linux":

    def test_a_full_disk_under_the_output_is_one_error():
        with open("/dev/full", "w") as full:
            command = [sys.executable, "-m", "fleet", "validate", "--schema"]
            done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 1
        assert (
            done.stderr == "Error: The output could not be written: No space left on device.\nFix: Free some space.\n"
        )
