import pytest

from fleet.config.host import Host
from fleet.formats.messages import Answer, Check, MachineFacts
from fleet.rollout.live_health import evaluate_live
from fleet.rollout.results import HostResult
from tests.health.fleets import DAY, fleet_of, machine, profiles, reporting, states


def answering(*checks, key="dev-01", **facts):
    facts = {"id": machine(key).id, "os": "linux", "arch": "x86_64", "release": "r1", "runtime": "t1", **facts}
    facts = MachineFacts(public_key="", account="", **facts)
    listed = [Check(name, state, f"About {name}.", "Repair it.", *code) for name, state, *code in checks]
    return HostResult("", "unchanged", answer=Answer(changes=[], notices=[], machine=facts, checks=listed))


def asked(known, **results):
    return evaluate_live(
        known, [(Host(name.replace("_", "-"), []), each) for name, each in results.items()], profiles()
    )


ASLEEP = HostResult("", "unreachable", "Connection timed out")
ANSWERS = [
    (answering(("files", "ok"), ("boot", "note")), "healthy", ""),
    (answering(release="r0"), "outdated", "release r0"),
    (answering(("service", "fail"), ("hooks.json", "fail")), "drifted", "About hooks.json. About service."),
    (answering(("logger", "fail")), "degraded", "About logger."),
    (answering(("pause", "note")), "paused", "About pause."),
    (answering(key="reinstalled"), "unconfirmed", "does not know its key"),
    (ASLEEP, "unreachable", "Connection timed out."),
    (HostResult("", "failed", "The sudo password is wrong."), "unreachable", "sudo"),
    (
        HostResult("", "failed", "The installer gave no answer", answer=Answer(changes=[], notices=[])),
        "drifted",
        "no answer",
    ),
    (HostResult("", "unchanged", target="linux-x86_64"), "not-installed", "not installed"),
]


@pytest.mark.parametrize(("result", "state", "cause"), ANSWERS)
def test_the_answer_decides_and_not_an_old_check_in(result, state, cause):
    [health] = asked(fleet_of(reporting(ago=30 * DAY, release="r0")), dev_01=result).machines
    assert (health.state, cause in health.cause, bool(health.fix)) == (state, True, state != "healthy")


@pytest.mark.parametrize(("state", "result"), [("retired", ASLEEP), ("revoked", answering())])
def test_the_registry_still_counts(state, result):
    assert states(asked(fleet_of(reporting(machine(state=state))), dev_01=result)) == [("dev-01", state)]


@pytest.mark.parametrize(
    ("check", "code", "state"),
    [
        # As version 0.1.0 sends them, without a code.
        *(((name, "fail"), "drift", "drifted") for name in ("hooks.json", "files", "runtime")),
        *(((name, "fail"), name, "degraded") for name in ("service", "hook", "keyring", "logger", "spool", "policy")),
        (("pause", "note"), "paused", "paused"),
        (("runtime", "fail", "runtime-damaged"), "runtime-damaged", "drifted"),
        (("logger", "fail", "clock-skew"), "clock-skew", "degraded"),
        (("gateway", "fail", "from-a-newer-fleet"), "from-a-newer-fleet", "degraded"),
    ],
)
def test_a_check_from_any_version_has_a_code(check, code, state):
    [health] = asked(fleet_of(reporting()), dev_01=answering(check)).machines
    assert health.faults == [(code, state, f"About {check[0]}.", "Its doctor says: Repair it.")]


def test_doctors_check_of_the_hook_counts_as_its_test():
    report = asked(fleet_of(reporting(hook_test_age_s=None)), dev_01=answering(("hook", "ok")))
    assert (report.machines[0].hook_tested, report.notices) == (True, [])


def test_two_hosts_with_one_key_are_clones():
    report = asked(fleet_of(reporting()), dev_01=answering(), dev_02=answering())
    assert states(report) == [("dev-01", "cloned"), ("dev-02", "cloned")]


def test_without_the_logger_the_file_says_what_should_run():
    report = asked(None, dev_01=answering(), dev_02=answering(key="dev-02", release="r0"))
    assert states(report) == [("dev-02", "outdated"), ("dev-01", "healthy")]
