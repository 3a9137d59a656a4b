import json
import os
import shutil
import signal

import pytest

from fleet.machine.layout import layout_for
from tests.support.demo import SHOWN, processes_in
from tests.support.sandbox import Machine, eventually


@pytest.mark.slow
def test_a_kept_demo_is_a_project_until_it_is_stopped(demo, tmp_path):
    # Far longer than the address of a socket.
    folder = tmp_path / ("long " * 30).strip() / "it's a démo {{ x }}"
    foreign = {"FLEET_LOGGER_URI": "mongodb://admin:" + "real@127.0.0.1:9/", "ANSIBLE_BECOME": "true"}
    printed = demo.run("demo", "--dir", folder, "--keep", env={**demo.env, **foreign})

    assert all(text in printed for text in (*SHOWN, "unset FLEET_LOGGER_URI"))
    pids = {int(path.read_text()) for path in folder.rglob("*.pid")}
    # A service's test of its hook is one more process, for a moment.
    eventually(lambda: pids == {process.pid for process in processes_in(tmp_path)})
    assert len(list(folder.rglob("mongod.pid"))) == 1
    machine = Machine(layout_for("sandbox", root=str(folder / "machines/data-laptop")))
    assert machine.shell("git push -f")["permission"] == "deny"
    assert machine.fleet("doctor").returncode == 0
    assert "3 unchanged" in demo.run("deploy", cwd=folder)
    for command in (["validate"], ["verify", "--live"], ["audit"], ["stats"], ["machines", "list"]):
        demo.run(*command, cwd=folder)
    sessions = json.loads(demo.run("sessions", "--json", "--limit", "0", cwd=folder))
    assert len(sessions) > 30
    assert "ghp_" not in demo.run("events", "--json", "--limit", "0", cwd=folder)

    demo.run("demo", "--dir", folder, "--stop")
    assert demo.leftovers() == []
    assert not list(folder.rglob("*.pid"))

    # Started again without --keep, it has its trail and the user's files, and leaves them there.
    (folder / "notes.txt").write_text("mine")
    assert "3 healthy" in demo.run("demo", "--dir", folder)
    assert demo.leftovers() == []
    assert (folder / "notes.txt").read_text() == "mine"
    shutil.rmtree(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("once_there", "number"),
    [
        ("logger/mongod.pid", signal.SIGTERM),
        ("machines/backend-laptop/opt/cursor-fleet/installer.lock", signal.SIGINT),
        ("machines/data-laptop/opt/cursor-fleet/runtimes", signal.SIGKILL),
    ],
)
def test_an_interrupted_demo_leaves_nothing(demo, tmp_path, once_there, number):
    process = demo.start("demo", "--keep")
    eventually(lambda: (tmp_path / "fleet-demo" / once_there).exists() or process.poll() is not None, 600)
    os.killpg(process.pid, number)
    printed = process.communicate()[0]

    if number == signal.SIGKILL:
        eventually(lambda: not processes_in(tmp_path))
    else:
        assert (process.returncode, "Traceback" in printed, demo.leftovers()) == (130, False, []), printed
    assert not (tmp_path / "fleet-demo").exists()


def test_a_failure_names_its_cause_and_leaves_nothing(demo, tmp_path):
    (tmp_path / "mongod").write_text("#!/bin/sh\necho Illegal instruction; exit 132\n")
    (tmp_path / "mongod").chmod(0o755)
    printed = demo.run("demo", status=1, env={**demo.env, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert "mongod did not start (exit status 132). Illegal instruction" in printed
    assert demo.leftovers() == []


def test_a_folder_with_other_files_is_left_alone(demo, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/fleet.yaml").write_text("mine")

    assert "is not empty" in demo.run("demo", "--dir", "mine", status=2)
    assert "holds no demo" in demo.run("demo", "--dir", "mine", "--stop", status=2)
    assert "Could not use" in demo.run("demo", "--dir", "mine/fleet.yaml", status=2)
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["mine"]
