"""Each profile's canary, the soak, and the halt on a jump in denials, on simulated hosts."""

from datetime import timedelta

import pytest

from fleet.config.load import load_config
from fleet.config.starter import write_starter_files
from fleet.formats.messages import Check
from fleet.rollout.deploy import deploy
from fleet.rollout.plan.denials import Decisions, wave_decisions, why_denials_halt
from fleet.rollout.results import Report
from fleet.store.client.collections import CHECKINS
from fleet.store.desired import read_desired
from tests.rollout.simulation import no_tokens
from tests.support.project import NO_DESTROY

WAVES = {"waves": ["canary", "100%"]}
STRICTER = {"contractors": {"rules": [NO_DESTROY]}}


@pytest.fixture
def hosts(project, simulation):
    simulation.add(*"abcde", canary=["a"], contractors=["c", "d", "e"])
    project.configure(groups={"contractors": {}})
    simulation.deploy()
    return simulation.hosts


def test_a_canary_that_the_change_did_not_touch_proves_nothing(project, simulation, hosts):
    project.configure(rollout=WAVES, groups=STRICTER)
    hosts["c"].failure = "It broke."
    report, rounds = simulation.waves(simulation.deploy, succeeds=False)
    assert (rounds, report.states["d"]) == (["a", "c"], "skipped")


@pytest.mark.parametrize(
    ("keys", "asleep", "limit", "rounds"),
    [
        ({"mode": "monitor"}, "", "", ["a", "c", "bde"]),
        ({"mode": "monitor"}, "ac", "", ["a", "bc", "d", "e"]),
        ({"mode": "monitor"}, "", "cde", ["c", "de"]),
        ({"mode": "monitor", "rollout": {"waves": [3]}}, "", "", ["abc", "de"]),
        ({"mode": "monitor", "rollout": {}}, "", "", ["abcde"]),
        ({}, "", "", ["a", "bcde"]),
    ],
)
def test_each_changed_profile_gets_a_canary(project, simulation, hosts, keys, asleep, limit, rounds):
    project.configure(**{"rollout": WAVES, "groups": {"contractors": {}}, **keys})
    simulation.sleep(*asleep)
    assert simulation.waves(simulation.deploy, limit=limit)[1] == rounds


def test_a_new_project_has_a_canary_and_a_rollout_without_one_says_so(project, simulation, hosts, tmp_path):
    def warnings(report):
        return [warning for warning in report.warnings if "no canary" in warning]

    write_starter_files(tmp_path / "new")
    project.configure(mode="monitor", rollout={"waves": load_config(tmp_path / "new/fleet.yaml").rollout.waves})
    report, rounds = simulation.waves(simulation.deploy)
    assert (rounds, warnings(report)) == (["a", "bcde"], [])
    project.configure(rules=[NO_DESTROY])
    assert warnings(simulation.deploy(limit="a")) == []
    assert "4 hosts" in warnings(simulation.deploy())[0]
    assert warnings(simulation.deploy()) == []


@pytest.mark.parametrize(("behind", "rounds"), [("", ["a", "b", "cde"]), ("d", ["a", "b", "d", "ce"])])
def test_hosts_that_already_run_the_release_are_not_tried_one_by_one(project, simulation, hosts, behind, rounds):
    project.configure(rollout=WAVES, mode="monitor")
    simulation.sleep(*behind)
    simulation.deploy()
    simulation.sleep()
    project.db[CHECKINS].delete_many({})
    assert simulation.waves(simulation.deploy)[1] == rounds


def test_pending_needs_a_canary_for_a_profile_that_slept(project, simulation, hosts):
    project.configure(rollout=WAVES, groups={"contractors": {}}, mode="monitor")
    simulation.sleep(*"bcde")
    simulation.deploy()
    simulation.sleep()
    assert simulation.waves(simulation.pending)[1] == ["c", "bde"]


def soak(project, simulation, meanwhile, **options):
    project.configure(rollout={**WAVES, "soak": "0.01s"}, rules=[NO_DESTROY])
    steps = []

    def on_step(text):
        steps.append(text)
        if text.startswith("Soak: watching") and sum(step.startswith("Soak") for step in steps) == 1:
            meanwhile()

    report = Report(on_step=on_step)
    deploy(simulation.push(report=report), no_tokens, **options)
    return report, [step.split(":")[0] for step in steps]


def test_a_soak_is_between_waves_and_holds_cron_back(project, simulation, hosts):
    report, steps = soak(project, simulation, lambda: simulation.pending().states["b"] == "skipped" or pytest.fail())
    assert (steps, report.halted) == (["Wave 1 of 2", "Soak", "Soak", "Wave 2 of 2"], "")


@pytest.mark.parametrize(("code", "halts"), [("hook", True), ("clock-skew", False)])
def test_a_host_must_still_be_healthy_after_the_soak(project, simulation, hosts, code, halts):
    report, _ = soak(project, simulation, lambda: setattr(hosts["a"], "fault", Check(code, "fail", "It broke.")))
    assert ("After the soak: It broke." in report.halted) == halts
    assert [host.has_rule() for host in hosts.values()] == [not halts] * 5


def test_a_canary_that_falls_asleep_in_the_soak_is_replaced(project, simulation, hosts):
    _, steps = soak(project, simulation, lambda: simulation.sleep("a"))
    assert steps == ["Wave 1 of 2", "Soak", "Soak", "Wave 2 of 2", "Soak", "Soak", "Wave 2 of 2"]


def test_ctrl_c_in_the_soak_halts(project, simulation, hosts):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        soak(project, simulation, interrupt)
    assert read_desired(project.db)["all"].halted
    assert not hosts["b"].has_rule()


def log(host, count, decision="deny", **fields):
    for _ in range(count):
        host.key.log(decision=decision, **fields)


@pytest.mark.parametrize("accepted", [False, True])
def test_a_jump_in_denials_halts_and_undoes(project, simulation, hosts, accepted):
    log(hosts["b"], 20, "allow")
    report, _ = soak(project, simulation, lambda: log(hosts["a"], 12), accept_denials=accepted)
    assert ("denied 12 of 12 actions (100%), against 0% on those that have not" in report.halted) != accepted
    assert [host.has_rule() for host in hosts.values()] == [accepted] * 5


def test_probes_forgeries_and_earlier_denials_do_not_count(project, simulation, hosts):
    log(hosts["a"], 12, ago=timedelta(seconds=30))

    def meanwhile():
        log(hosts["a"], 12, event="probe")
        log(hosts["a"], 12, command="forged")
        project.db.events.update_many({"command": "forged"}, {"$set": {"user": "another"}})

    assert soak(project, simulation, meanwhile)[0].halted == ""


def test_denials_halt_with_no_soak_and_no_unmoved_machine(project, simulation):
    first, last = simulation.add("a", "b")
    simulation.deploy()
    log(first, 20, "allow", ago=timedelta(hours=1))
    project.configure(rules=[NO_DESTROY])
    last.on_job = lambda: log(first, 10)
    report = simulation.deploy(succeeds=False)
    assert "against 0% before they moved" in report.halted
    assert report.states == {"a": "undone", "b": "undone"}


@pytest.mark.parametrize(
    ("wave", "unmoved", "earlier", "halts"),
    [
        ([(9, 9)], (500, 0), (0, 0), False),
        ([(10, 10)], (0, 0), (0, 0), True),
        ([(3, 3)] * 4, (0, 0), (0, 0), True),
        ([(50, 10)], (500, 0), (0, 0), False),
        ([(50, 50), (30, 0)], (500, 0), (0, 0), False),
        ([(50, 15)] * 5, (500, 5), (0, 0), True),
        ([(50, 15)] * 5, (500, 125), (0, 0), False),
        ([(50, 15)] * 5, (3, 0), (500, 125), False),
        ([(50, 50)] * 3, (500, 250), (0, 0), True),
        ([(50, 2)] * 40, (500, 0), (0, 0), False),
        ([], (0, 0), (0, 0), False),
    ],
)
def test_what_is_a_jump(wave, unmoved, earlier, halts):
    decisions = wave_decisions([Decisions(*machine) for machine in wave])
    assert bool(why_denials_halt("all", decisions, Decisions(*unmoved), Decisions(*earlier))) == halts
