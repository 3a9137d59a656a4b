"""`deploy --pending` with machines that are not proven healthy."""

from datetime import timedelta

import pytest

from fleet.config.host import Host
from fleet.formats.fault import FaultCode
from fleet.formats.messages import Answer, Check
from fleet.health.snapshot import read_snapshot
from fleet.health.verify import profiles_in, verify_fleet
from fleet.rollout.live_health import evaluate_live, keep_findings
from fleet.rollout.results import HostResult
from fleet.store.accounts import create_account
from fleet.store.client.connection import connect
from fleet.store.setup import ANALYST_ROLE
from tests.support.project import NO_DESTROY
from tests.support.trail import TrailMachine

GARBLED = Check("hooks.json", "fail", "It is not JSON.", code="drift")
NO_REPLY = Check("hook", "fail", "It gave no reply.", code="hook")


def verify(simulation):
    context = simulation.push().context
    [health] = verify_fleet(simulation.project.db, context.config, lambda: list(context.hosts.values())).machines
    return health


def live(simulation, result, *, db=None, ago=timedelta(0)):
    db = simulation.project.db if db is None else db
    fleet = read_snapshot(db)
    report = evaluate_live(fleet, [(Host("dev", []), result)], profiles_in(simulation.push().context.config))
    return keep_findings(db, report, fleet._replace(now=fleet.now - ago))


def answer(host, *checks):
    return HostResult("dev", "unchanged", answer=Answer(changes=[], notices=[], machine=host.facts(), checks=[*checks]))


@pytest.fixture
def dev(simulation):
    [host] = simulation.add("dev")
    simulation.deploy()
    return host


@pytest.mark.parametrize("is_reimaged", [False, True])
def test_what_live_saw_stands_until_a_deploy_repairs_it(simulation, dev, is_reimaged):
    [seen] = live(simulation, HostResult("dev", "unchanged") if is_reimaged else answer(dev, GARBLED)).machines
    live(simulation, HostResult("dev", "unreachable", "Connection refused"))
    assert verify(simulation).state == seen.state == ("not-installed" if is_reimaged else "drifted")
    assert simulation.pending().states == {"dev": "unchanged"}
    assert verify(simulation).state == "healthy"


def test_a_later_live_answer_clears_it(simulation, dev):
    live(simulation, answer(dev, GARBLED))
    live(simulation, answer(dev))
    assert verify(simulation).state == "healthy"


@pytest.mark.parametrize(("hook_test_age_s", "left"), [(0, []), (None, ["hook"])])
def test_a_later_check_in_clears_what_its_service_looks_for(simulation, dev, hook_test_age_s, left):
    live(simulation, answer(dev, GARBLED, NO_REPLY), ago=timedelta(minutes=1))
    dev.key.check_in(hook_test_age_s=hook_test_age_s)
    assert [fault.code for fault in verify(simulation).faults] == left


def test_an_analyst_gets_the_report_and_hears_that_it_was_not_kept(simulation, dev, logger_address):
    with connect(logger_address, create_account(simulation.project.db, "analyst", ANALYST_ROLE)) as db:
        assert live(simulation, answer(dev, Check("hook", "ok", "It answers.")), db=db).notices == []
        report = live(simulation, answer(dev, GARBLED), db=db)
    assert (report.machines[0].state, report.failure) == ("drifted", "")
    assert report.notices[0].startswith("This login can only read") and "seen on: dev." in report.notices[0]


def test_a_stopped_machine_is_tried_and_a_sleeping_one_is_no_failure(simulation):
    _, stopped, asleep = simulation.add("fine", "stopped", "asleep")
    simulation.deploy()
    for host in (stopped, asleep):
        host.key.check_in(stopping=True)
    simulation.sleep("asleep")
    assert simulation.pending().states == {"stopped": "unchanged", "asleep": "unreachable"}
    assert simulation.pending().states == {"asleep": "unreachable"}


def test_a_broken_machine_holds_up_no_other_while_the_rest_are_offline(simulation):
    broken, late, current = simulation.add("a-broken", "b-late", "current")
    simulation.deploy()
    simulation.project.configure(rules=[NO_DESTROY])
    simulation.sleep("a-broken", "b-late")
    simulation.deploy()
    simulation.sleep("b-late")
    broken.failure = "The disk is full."
    simulation.pending(succeeds=False)

    current.key.check_in(stopping=True)
    simulation.sleep("current")
    report = simulation.pending(succeeds=False)
    assert report.states == {"a-broken": "failed", "b-late": "changed", "current": "unreachable"}
    assert late.has_rule() and not report.halted


@pytest.mark.parametrize("code", ["runtime-damaged", "installer-failed", "logger-credential", "unknown-key"])
def test_the_fix_for_damage_sends_no_undeployed_edit(simulation, dev, code):
    simulation.project.configure(rules=[NO_DESTROY])
    if code == "unknown-key":
        dev.key = TrailMachine(simulation.project.db, "dev", bound=False, **dev.key.standing)
        simulation.project.db.registrations.delete_many({})
    checks = [] if code == "unknown-key" else [Check("install", "fail", "It is broken.", code=code)]
    assert live(simulation, answer(dev, *checks)).machines[0].code == code
    assert FaultCode(code).admin_fix == "Run `fleet deploy --pending`."
    assert simulation.pending().states == {"dev": "unchanged"}
    assert (verify(simulation).state, dev.has_rule()) == ("healthy", False)


def test_a_stored_cause_says_once_that_live_saw_it(simulation, dev):
    live(simulation, answer(dev, NO_REPLY, GARBLED))
    assert verify(simulation).cause.partition(" ago: ")[2] == "It is not JSON. It gave no reply."
    assert verify(simulation).cause.startswith("Seen with --live")
