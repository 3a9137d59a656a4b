"""Waves, halting, sleeping hosts, --pending and rollback, on simulated hosts."""

import pytest

from fleet.errors import FleetError
from fleet.rollout.rollback import rollback
from fleet.store.desired import read_desired
from tests.support.project import NO_DESTROY

ANOTHER_LOGGER = {"uri": "mongodb://another.example.com/"}


def have_rule(*hosts):
    return [host.has_rule() for host in hosts]


def test_a_bad_release_halts_is_undone_and_cron_leaves_it(project, simulation):
    hosts = simulation.add("a", "b", canary=["b"])
    rollout = {"waves": ["canary", "100%"]}
    project.configure(rollout=rollout)
    good = simulation.deploy().releases

    project.configure(ANOTHER_LOGGER, rollout=rollout, rules=[NO_DESTROY])
    halted = simulation.deploy(succeeds=False)
    assert halted.states == {"a": "skipped", "b": "failed"}
    assert "probe record" in halted.halted
    assert halted.results["b"].answer.machine.release == good["all"]
    assert have_rule(*hosts) == [False, False]
    assert simulation.pending().states == {"a": "skipped", "b": "skipped"}
    assert read_desired(project.db)["all"].halted

    assert simulation.command(rollback).releases == good
    assert not read_desired(project.db)["all"].halted
    assert [len(accounts) for accounts in project.accounts().values()] == [1, 1]


def test_a_late_failure_takes_back_the_earlier_waves(project, simulation):
    first, second = simulation.add("a", "b")
    simulation.deploy()
    project.configure(rollout={"waves": [1]}, rules=[NO_DESTROY])
    second.failure = "Its hooks.json is invalid."
    assert simulation.deploy(succeeds=False).states == {"a": "undone", "b": "failed"}
    assert have_rule(first) == [False]


def test_a_large_wave_halts_after_one_batch_and_first_installs_stay(project, simulation):
    hosts = simulation.add(*"abcdef")
    project.configure(rollout={"forks": 1})
    hosts[0].failure = "The disk is full."
    report = simulation.deploy(succeeds=False)
    assert list(report.states.values()) == ["failed", *["changed"] * 4, "skipped"]
    assert report.notes == ["4 first installs had no earlier release to go back to, and stayed."]


def test_sleepers_prove_nothing_and_cron_follows_a_rollback(project, simulation):
    hosts = simulation.add("a", "b", "c", canary=["a"], contractors=["c"])
    simulation.deploy()

    simulation.sleep("a")
    project.configure(rollout={"waves": ["canary"]}, rules=[NO_DESTROY])
    report = simulation.deploy()
    assert report.states == {"a": "unreachable", "b": "changed", "c": "changed"}
    assert "Wave 2 of 2: no host has proved the release for all yet, so 1 first" in report.steps
    assert simulation.pending().states == {"a": "unreachable"}
    simulation.sleep()
    assert simulation.pending().states == {"a": "changed"}
    assert have_rule(*hosts) == [True, True, True]

    simulation.sleep("c")
    assert simulation.command(rollback, limit="a").states == {"a": "changed"}
    assert simulation.command(rollback).states == {"b": "changed", "c": "unreachable"}
    # The same rollback goes on. It does not go back twice.
    assert simulation.command(rollback, succeeds=False).states == {"c": "unreachable"}
    simulation.sleep()
    assert simulation.pending().states == {"c": "changed"}
    assert have_rule(*hosts) == [False, False, False]
    assert simulation.pending().states == {}
    with pytest.raises(FleetError, match="no earlier release"):
        simulation.command(rollback)


def test_a_host_that_keeps_failing_does_not_halt_cron(project, simulation):
    _, broken, _ = simulation.add("a", "b", "c")
    simulation.deploy()
    project.configure(rollout={"max_failures": 1}, rules=[NO_DESTROY])
    broken.failure = "The disk is full."
    simulation.sleep("c")
    simulation.deploy(succeeds=False)
    simulation.sleep()
    project.configure(rollout={"max_failures": 0})
    report = simulation.pending(succeeds=False)
    assert (report.states, report.halted) == ({"b": "failed", "c": "changed"}, "")


def test_cron_neither_widens_a_trial_nor_undoes_the_rollback_of_a_removed_group(project, simulation):
    staff, contractor = simulation.add("a", "b", contractors=["b"])
    project.configure(groups={"contractors": {"rules": [NO_DESTROY]}})
    simulation.deploy()
    project.configure()
    assert simulation.deploy().states == {"a": "unchanged", "b": "changed"}
    assert simulation.command(rollback).states == {"b": "changed"}
    project.configure(mode="monitor")
    assert simulation.deploy(limit="a").states == {"a": "changed"}
    assert simulation.pending().states == {}
    assert have_rule(staff, contractor) == [False, True]


def test_rollback_returns_to_the_earlier_runtime(simulation):
    (host,) = simulation.add("a")
    simulation.deploy()
    simulation.runtime = "t2"
    simulation.deploy()
    assert host.current.runtime == "t2"
    simulation.command(rollback)
    assert simulation.pending().states == {}
    assert host.current.runtime == "t1"
