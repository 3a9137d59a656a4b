from xml.etree import ElementTree

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from fleet.health.prometheus import as_prometheus
from fleet.health.reports import as_json, as_junit
from tests.health.fleets import DAY, DESIRED, NOW, evaluated, machine, reporting

ODD_NAME = 'é"}\\ 1\n</testcase>\x00\uffff'
SHOWN = 'é"}\\ 1\\n</testcase>\\x00\\uffff'
FAIL_ON = ["unconfirmed", "halted"]
REPORT = evaluated(
    reporting(backlog=7),
    reporting(machine("away"), ago=9 * DAY),
    reporting(machine(ODD_NAME, "unconfirmed")),
    hosts=["dev-01", "away"],
    desired=[replace(DESIRED, halted="The canary failed.")],
)


def test_json_has_every_host():
    report = as_json(REPORT, FAIL_ON)
    assert [(host["name"], host["state"], host["fails"]) for host in report["hosts"]] == [
        (ODD_NAME, "unconfirmed", True),
        ("away", "silent", False),
        ("dev-01", "healthy", False),
    ]
    assert (report["ok"], report["summary"]["silent"], report["summary"]["drifted"]) == (False, 1, 0)
    assert report["hosts"][2]["seen"] == "2027-01-04T11:59:00+00:00"


def test_junit_fails_what_counts_and_skips_what_is_tolerated():
    [suite] = ElementTree.fromstring(as_junit(REPORT, FAIL_ON))
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert [(case.get("name").partition(" (")[0], [child.tag for child in case]) for case in suite] == [
        ("all", ["failure"]),
        (SHOWN, ["failure"]),
        ("away", ["skipped"]),
        ("dev-01", []),
    ]


def test_prometheus_reads_what_we_write():
    families = text_string_to_metric_families(as_prometheus(REPORT, FAIL_ON))
    samples = {family.name.removeprefix("cursor_fleet_"): family.samples for family in families}
    assert {(each.labels["host"], each.labels["state"]) for each in samples["machine_state"]} == {
        (SHOWN, "unconfirmed"),
        ("away", "silent"),
        ("dev-01", "healthy"),
    }
    assert [samples[name][0].value for name in ("verify_ok", "rollout_halted")] == [0, 1]
    assert samples["machine_last_seen_timestamp_seconds"][1].value == (NOW - 9 * DAY).timestamp()
    assert samples["machine_backlog_records"][2].value == 7


def test_prometheus_values_are_plain_integers():
    lines = as_prometheus(REPORT._replace(now=NOW.replace(microsecond=750_000)), FAIL_ON).splitlines()
    assert "cursor_fleet_verify_ok 0" in lines
    assert "cursor_fleet_verify_timestamp_seconds 1799064000" in lines
    assert all(line.rpartition(" ")[2].isdigit() for line in lines if not line.startswith("#"))


def test_json_has_the_code_of_each_fault():
    hosts = as_json(REPORT, FAIL_ON)["hosts"]
    assert [host["code"] for host in hosts] == ["unconfirmed", "silent", ""]
    assert [[fault["code"] for fault in host["faults"]] for host in hosts] == [["unconfirmed"], ["silent"], []]


def test_every_report_shows_who_is_offline_even_under_a_worse_state():
    report = evaluated(reporting(ago=DAY), reporting(machine("old"), ago=DAY, release="r0"), hosts=["dev-01", "old"])
    hosts = as_json(report, FAIL_ON)["hosts"]
    assert [(host["state"], host["offline"]) for host in hosts] == [("outdated", True), ("offline", True)]
    assert as_junit(report, FAIL_ON).count("offline: No check-in for 1d.") == 2
    assert as_junit(report, ["offline"]).count('<failure type="offline"') == 2
    metrics = as_prometheus(report, FAIL_ON)
    assert 'cursor_fleet_machines{state="offline"} 1\n' in metrics
    assert metrics.count("cursor_fleet_machine_offline{") == 2
