"""Waves, halting, sleeping hosts, --pending and rollback."""

import shutil

import pytest

from fleet.resources import PACKAGE, PLAYBOOKS, TEMPLATES
from fleet.store.desired import read_desired
from tests.support.ports import reserve_port
from tests.support.project import DESTROY, NO_DESTROY

pytestmark = pytest.mark.slow


def denies(*machines):
    return [machine.shell(DESTROY)["permission"] == "deny" for machine in machines]


def test_a_bad_release_halts_is_undone_and_cron_leaves_it(project, office):
    machines = office.add("a", "b", canary=["b"])
    rollout = {"waves": ["canary", "100%"]}
    project.configure(rollout=rollout)
    good = project.deploy()["releases"]

    project.configure({"uri": f"mongodb://127.0.0.1:{reserve_port()}/"}, rollout=rollout, rules=[NO_DESTROY])
    halted = project.deploy("--probe-timeout", "1s", status=1)
    assert halted.states == {"a": "skipped", "b": "failed"}
    assert "probe record" in halted["halted"]
    assert halted.hosts["b"]["release"] == good["all"]
    assert denies(*machines) == [False, False]
    assert set(project.deploy("--pending").states.values()) <= {"skipped"}
    assert read_desired(project.db)["all"].halted

    assert project.push("rollback")["releases"] == good
    assert not read_desired(project.db)["all"].halted
    assert [len(accounts) for accounts in project.accounts().values()] == [1, 1]


def test_a_late_failure_takes_back_the_earlier_waves(project, office):
    first, second = office.add("a", "b")
    project.deploy()
    project.configure(rollout={"waves": [1]}, rules=[NO_DESTROY])
    second.stop_service()
    second.layout.hooks_file.write_text('{"version": 1, "hooks": {"stop": [{"type": ""}]}}')
    assert project.deploy(status=1).states == {"a": "undone", "b": "failed"}
    assert denies(first) == [False]


def test_sleepers_prove_nothing_and_cron_follows_a_rollback(project, office):
    machines = office.add("a", "b", "c", canary=["a"], contractors=["c"])
    project.deploy()

    office.sleep("a")
    project.configure(rollout={"waves": ["canary"]}, rules=[NO_DESTROY])
    outcome = project.deploy()
    assert outcome.states == {"a": "unreachable", "b": "changed", "c": "changed"}
    assert "no host has proved the release yet, so 1 first" in outcome.progress
    assert project.deploy("--pending").states == {"a": "unreachable"}
    office.sleep()
    assert project.deploy("--pending").states == {"a": "changed"}
    assert denies(*machines) == [True, True, True]

    office.sleep("c")
    assert project.push("rollback", "--limit", "a").states == {"a": "changed"}
    assert project.push("rollback").states == {"b": "changed", "c": "unreachable"}
    # The same rollback goes on. It does not go back twice.
    assert project.push("rollback", status=1).states == {"c": "unreachable"}
    office.sleep()
    assert project.deploy("--pending").states == {"c": "changed"}
    assert denies(*machines) == [False, False, False]
    assert project.deploy("--pending").states == {}
    assert "no earlier release" in project.fleet("rollback").stderr


def test_cron_neither_widens_a_trial_nor_undoes_the_rollback_of_a_removed_group(project, office):
    staff, contractor = office.add("a", "b", contractors=["b"])
    project.configure(groups={"contractors": {"rules": [NO_DESTROY]}})
    project.deploy()
    project.configure()
    assert project.deploy().states == {"a": "unchanged", "b": "changed"}
    assert project.push("rollback").states == {"b": "changed"}
    project.configure(mode="monitor")
    assert project.deploy("--limit", "a").states == {"a": "changed"}
    assert project.deploy("--pending").states == {}
    assert denies(staff, contractor) == [False, True]


def test_rollback_returns_to_the_earlier_runtime(project, office, tmp_path):
    (machine,) = office.add("a")
    old = project.deploy().hosts["a"]["runtime"]
    newer = tmp_path / "newer"
    for folder in (PACKAGE, PLAYBOOKS, TEMPLATES):
        shutil.copytree(folder, newer / folder.relative_to(PACKAGE.parent), dirs_exist_ok=True)
    with (newer / "fleet/errors.py").open("a") as source:
        source.write("# A later version.\n")
    project.env["PYTHONPATH"] = str(newer)
    assert project.deploy().hosts["a"]["runtime"] != old
    project.push("rollback")
    assert project.deploy("--pending").states == {}
    assert machine.layout.current.resolve().name == old


def test_a_deploy_that_reaches_nobody_fails(project, office):
    office.add("a")
    office.sleep("a")
    outcome = project.deploy(status=1)
    assert "Connection refused" in outcome.hosts["a"]["reason"]
    assert (outcome["halted"], project.accounts()) == ("", {})
