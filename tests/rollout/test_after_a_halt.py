"""Rollbacks and repairs while a rollout is halted, on simulated hosts."""

import pytest

from fleet.cli.pushing import ReportPrinter
from fleet.errors import FleetError
from fleet.formats.checkin import Problem
from fleet.rollout.deploy import deploy
from fleet.rollout.rollback import rollback
from fleet.store.desired import read_desired
from tests.rollout.simulation import no_tokens
from tests.support.project import NO_DESTROY


def halt_at(simulation, canary):
    simulation.project.configure(rollout={"waves": [1]}, rules=[NO_DESTROY])
    canary.failure = "It broke."
    assert simulation.deploy(succeeds=False).halted
    canary.failure = ""


@pytest.fixture
def hosts(simulation):
    hosts = simulation.add("a", "b", "c")
    simulation.deploy()
    halt_at(simulation, hosts[0])
    return hosts


@pytest.mark.parametrize("limit", ["", "b"])
def test_a_rollback_never_returns_to_the_halted_release(project, simulation, hosts, limit):
    a, b, c = hosts
    good = a.current
    project.configure(mode="monitor")
    simulation.deploy(limit="c")
    simulation.deploy(limit="b")
    corrected = c.current
    simulation.command(rollback, limit=limit)
    simulation.pending()
    assert [host.current for host in hosts] == [good, good, corrected]
    for _ in range(1 + bool(limit)):
        simulation.command(rollback)
    assert a.current == b.current == c.current == good


def test_a_halted_first_deploy_is_nothing_to_return_to(project, simulation):
    a, b = simulation.add("a", "b")
    halt_at(simulation, a)
    project.configure()
    simulation.deploy(limit="b")
    with pytest.raises(FleetError, match="no earlier release"):
        simulation.command(rollback)
    assert simulation.pending().states == {"a": "skipped"}
    assert not b.has_rule()


def test_pending_repairs_with_the_release_from_before_the_halt(project, simulation, hosts):
    _, damaged, stopped = hosts
    good, desired = damaged.current, read_desired(project.db)
    damaged.key.check_in(problems=[Problem("runtime-damaged", "A file is gone.")])
    stopped.key.check_in(stopping=True)
    [new] = simulation.add("d")
    assert simulation.pending().states == {"a": "skipped", "b": "unchanged", "c": "unchanged", "d": "changed"}
    assert [host.current for host in (*hosts, new)] == [good] * 4
    assert set(simulation.pending().states.values()) == {"skipped"}
    assert read_desired(project.db) == desired


def test_a_traceback_is_printed_once_and_a_halt_keeps_its_last_line(project, simulation, capsys):
    for host in simulation.add("a", "b"):
        host.failure = 'Your hook fails: Traceback:\r\n  File "guard.py", line 1\nKeyError: 7'
    printer = ReportPrinter(as_json=False)
    deploy(simulation.push(report=printer.report), no_tokens)
    printer.summarize(interrupted=False)
    printed = capsys.readouterr().out
    assert (printed.count("guard.py"), "\\n" in printed, "\\r" in printed) == (1, False, False)
    assert read_desired(project.db)["all"].halted.endswith(". a: KeyError: 7")
