"""What `fleet deploy` and `--check` make of each host, on simulated hosts."""

import pytest

from fleet.config.tokens import token_source
from fleet.errors import UsageError
from fleet.rollout.deploy import deploy
from fleet.rollout.results import Report
from fleet.store.desired import read_desired, read_progress
from tests.rollout.simulation import no_tokens
from tests.support.project import NO_DESTROY


def test_a_check_names_each_difference_once_and_changes_nothing(project, simulation):
    simulation.add("a", "b")
    simulation.deploy()
    assert simulation.check().states == {"a": "unchanged", "b": "unchanged"}
    simulation.add("new")
    before = read_desired(project.db), project.accounts()
    project.configure(mode="monitor")
    simulation.runtime = "t2"
    report = simulation.check()
    assert [result.reason for result in report.results.values()] == [
        "release, runtime",
        "release, runtime",
        "first install (linux-x86_64)",
    ]
    assert ("all", ["a", "b"], ["~ policy: mode enforce -> monitor"]) in report.differences
    assert simulation.check(pending=True).states == {"new": "changed"}
    assert (read_desired(project.db), project.accounts()) == before


def test_a_failed_install_names_its_cause_and_leaves_no_account(project, simulation):
    broken, _ = simulation.add("broken", "sound")
    project.configure(rollout={"max_failures": 1})
    broken.failure = "The entry for stop is invalid."
    report = simulation.deploy(succeeds=False)
    assert report.states == {"broken": "failed", "sound": "changed"}
    assert report.results["broken"].reason == broken.failure
    assert not report.halted
    assert list(project.accounts()) == ["sound"]


def test_a_deploy_that_reaches_nobody_fails(project, simulation):
    simulation.add("a")
    simulation.sleep("a")
    report = simulation.deploy(succeeds=False)
    assert "Connection refused" in report.results["a"].reason
    assert (report.halted, report.notes, project.accounts()) == ("", ["No host was reached."], {})


def test_an_interrupt_halts_the_rollout_and_says_where_each_host_stands(project, simulation):
    _, stuck, _ = simulation.add("a", "b", "c")
    project.configure(rollout={"waves": [1, 1]})

    def interrupt():
        # Cron must not run ahead of the waves.
        assert simulation.pending().states == {"b": "skipped", "c": "skipped"}
        raise KeyboardInterrupt

    stuck.on_job, report = interrupt, Report()
    with pytest.raises(KeyboardInterrupt):
        deploy(simulation.push(report=report), no_tokens)
    expected = {"a": "changed", "b": "interrupted", "c": "skipped"}
    assert {host: result.state for host, result in report.results.items()} == expected
    assert {entry.host: entry.state for entry in read_progress(project.db)} == expected
    assert read_desired(project.db)["all"].halted


def test_a_deploy_that_a_later_one_supersedes_stops_and_undoes_nothing(project, simulation):
    first, second = simulation.add("a", "b")
    project.configure(rollout={"waves": [1]})

    def deploy_another():
        first.on_job = None
        project.configure(rules=[NO_DESTROY])
        simulation.deploy(limit="b")

    first.on_job = deploy_another
    report = simulation.deploy(succeeds=False)
    assert report.states == {"a": "changed", "b": "skipped"}
    assert "admin has since chosen" in report.halted
    assert second.has_rule()
    assert not any(entry.halted for entry in read_desired(project.db).values())


def test_a_webhook_without_a_token_stops_the_deploy_before_anything_is_chosen(project, simulation, monkeypatch):
    monkeypatch.setattr("keyring.get_password", lambda *_: None)
    simulation.add("one")
    project.configure(
        webhooks=[{"name": "task-board", "url": "http://127.0.0.1:9/", "on": ["stop"], "token": "bearer"}]
    )
    with pytest.raises(UsageError, match="FLEET_TOKEN_TASK_BOARD"):
        deploy(simulation.push(), token_source(None))
    assert read_desired(project.db) == {}


def test_another_inventory_is_partial_only_if_it_lacks_a_deployed_host(simulation):
    simulation.add("a", "b")
    simulation.deploy()
    assert not simulation.push(other_inventory=True).context.is_partial
    del simulation.hosts["b"]
    assert [simulation.push(other_inventory=other).context.is_partial for other in (False, True)] == [False, True]
