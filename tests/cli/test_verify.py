"""`fleet verify` and `fleet machines`, against a real logger and Ansible's own reading of the inventory."""

import json
from datetime import timedelta

import bson
import pytest

from fleet.config.compile import compile_release
from fleet.config.load import load_config
from fleet.store.client.collections import REGISTRATIONS
from fleet.store.desired import Progress, set_progress
from tests.support.desired import set_desired
from tests.support.programs import run_fleet_here
from tests.support.sandbox import release_of
from tests.support.trail import TrailMachine


@pytest.fixture
def fleet(logger_project):
    return lambda *arguments: run_fleet_here(*arguments, **logger_project)


@pytest.fixture
def enrol(logger_db, logger_project):
    release = compile_release(load_config(logger_project["cwd"] / "fleet.yaml"))
    set_desired(logger_db, "all", release, {})

    def enrol(name, *, bound=True, **check_in):
        machine = TrailMachine(logger_db, name, bound=bound, release=release.id)
        machine.check_in(**check_in)
        return machine

    return enrol


def states(ran):
    return {host["name"]: host["state"] for host in json.loads(ran.stdout)["hosts"]}


def test_the_summary_comes_first_and_healthy_hosts_on_request(fleet, enrol, logger_db, tmp_path):
    (tmp_path / "inventory.yml").write_text("all: {hosts: {fine, old, fresh}}")
    enrol("fine"), enrol("old", release="r0"), enrol("dropped-out"), enrol("\x1b[2Jstranger", bound=False)
    set_progress(logger_db, [Progress("dropped-out", "all", "r0", "changed")])
    ran = fleet("verify")
    assert ran.returncode == 1
    assert (
        ran.stdout.splitlines()[0] == "5 machines: 1 healthy, 1 unlisted, 1 not-installed, 1 outdated, 1 unconfirmed."
    )
    assert "Fix: Run `fleet deploy --pending`." in ran.stdout
    assert "\\x1b[2Jstranger (not in the inventory)" in ran.stdout
    assert "fine" not in ran.stdout
    limited = fleet("verify", "--all", "--limit", "fine")
    assert (limited.returncode, limited.stdout.splitlines()[-1].split()[:2]) == (0, ["fine", "healthy"])


def test_a_holiday_need_not_keep_it_red(fleet, enrol):
    enrol("away", ago=timedelta(days=10))
    assert fleet("verify").returncode == 1
    assert fleet("verify", "--silent-after", "3w").returncode == 0
    assert fleet("verify", "--fail-on", "drifted,outdated").returncode == 0
    assert fleet("machines", "retire", "away").returncode == 0
    ran = fleet("verify", "--json")
    assert (ran.returncode, states(ran)) == (0, {"away": "retired"})


def test_a_loss_counts_for_a_few_days(fleet, enrol):
    enrol("long-ago", dropped=5).check_in(ago=timedelta(days=4), dropped=5)
    enrol("again", dropped=8).check_in(ago=timedelta(days=4), dropped=5)
    ran = fleet("verify", "--json")
    assert states(ran) == {"long-ago": "healthy", "again": "degraded"}
    assert "dropped 3 events" in ran.stdout


def test_many_alike_do_not_bury_the_summary(fleet, enrol):
    for number in range(23):
        enrol(f"dev-{number:02}", release="r0")
    assert "and 3 more" in fleet("verify").stdout
    assert fleet("verify", "--format", "junit").stdout.count("<failure") == 23
    assert 'cursor_fleet_machines{state="outdated"} 23\n' in fleet("verify", "--format", "prometheus").stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["verify", "--fail-on", "silnet"], 'Did you mean "silent"'),
        (["verify", "--silent-after", "soon"], "not a length of time"),
        (["verify", "--json", "--format", "junit"], "different things"),
        (["verify", "-i", "missing.yml"], "no inventory"),
        (["machines", "approve"], "Name the machines"),
        (["machines", "approve", "--from", "missing.csv"], "Cannot read"),
    ],
)
def test_wrong_use_is_explained(fleet, arguments, said):
    ran = fleet(*arguments)
    assert (ran.returncode, said in ran.stderr) == (2, True), ran.stderr


def test_machines_are_approved_against_an_export(fleet, enrol, tmp_path):
    enrol("mac-1", bound=False), enrol("mac-2", bound=False), enrol("mac-2", bound=False)
    stranger = enrol("macOS", bound=False)
    (tmp_path / "jamf.csv").write_text("Computer Name,OS\nMAC-1,macOS\nmac-2,macOS\nmac-3,macOS\n")
    assert "1 would be approved" in fleet("machines", "approve", "--from", "jamf.csv", "--check").stdout
    ran = fleet("machines", "approve", "--from", "jamf.csv")
    assert (ran.returncode, ran.stdout.splitlines()[-1]) == (1, "3 names: 1 approved, 1 refused, 1 unknown.")
    assert states(fleet("verify", "--json")) == {"mac-1": "healthy", "mac-2": "unconfirmed", "macOS": "unconfirmed"}

    assert fleet("machines", "approve", stranger.id[:8], "--as", "mac-3").returncode == 0
    listed = json.loads(fleet("machines", "list", "--json").stdout)
    assert [each["label"] for each in listed if each["state"] == "bound"] == ["mac-1", "mac-3"]


def test_a_registration_of_odd_types_does_not_stop_it(fleet, enrol, logger_db):
    enrol("fine"), enrol("odd", bound=False)
    logger_db[REGISTRATIONS].update_one({}, {"$set": {"label": bson.Code("odd")}})
    assert states(fleet("verify", "--json")) == {"fine": "healthy"}


def test_an_inventory_with_no_hosts_suits_a_fleet_from_an_mdm(fleet, enrol, tmp_path):
    (tmp_path / "inventory.yml").write_text("all:\n  hosts:\n")
    enrol("mac-1")
    ran = fleet("verify")
    assert (ran.returncode, "not in the inventory: 1 machine (mac-1)" in ran.stdout) == (0, True), ran.stderr


def test_an_offline_machine_is_named_and_fails_only_on_request(fleet, enrol):
    enrol("fine"), enrol("asleep", ago=timedelta(hours=2)), enrol("stopped", stopping=True)
    ran = fleet("verify")
    assert (ran.returncode, ran.stdout.splitlines()[0]) == (0, "3 machines: 1 healthy, 2 offline.")
    assert "2 machines (asleep, stopped)" in ran.stdout
    assert fleet("verify", "--fail-on", "offline").returncode == 1


def test_a_service_that_just_started_is_no_finding_and_one_that_never_passes_is(fleet, enrol):
    enrol("started", hook_test_age_s=-1)
    stuck = enrol("stuck", ago=timedelta(minutes=5), hook_test_age_s=-1)
    assert fleet("verify").returncode == 0
    stuck.check_in(hook_test_age_s=-1)
    assert states(fleet("verify", "--json")) == {"started": "untested", "stuck": "degraded"}


def test_the_mode_is_the_deployed_releases_and_a_limit_shows_who_lacks_it(fleet, enrol, logger_db, tmp_path):
    (tmp_path / "inventory.yml").write_text("all: {hosts: {canary, other}}")
    old, new = release_of(mode="monitor"), release_of(mode="enforce")
    issued = set_desired(logger_db, "all", old, {}).issued
    canary, _ = enrol("canary", release=old.id), enrol("other", release=old.id)
    assert f"2 of 2 run {old.id} in monitor mode" in fleet("verify").stdout
    set_desired(logger_db, "host:canary", new, {}, issued=issued + 1)
    canary.check_in(release=new.id)
    ran = fleet("verify")
    assert ran.returncode == 0
    for said in (f"1 of 2 run {new.id} in enforce mode", "Not yet on it: other.", f"is {old.id} in monitor mode."):
        assert said in ran.stdout
    [rollout] = json.loads(fleet("verify", "--json").stdout)["rollouts"]
    assert (rollout["mode"], rollout["lacking"], rollout["others_mode"]) == ("enforce", ["other"], "monitor")


def test_a_group_that_no_machine_has_is_named(fleet, enrol, logger_db, tmp_path):
    (tmp_path / "inventory.yml").write_text("all: {hosts: {a}, children: {contractors: {hosts: {b}}}}")
    with (tmp_path / "fleet.yaml").open("a") as config:
        config.write("groups: {contracters: {mode: monitor}, macs: {mode: monitor}}\n")
    TrailMachine(logger_db, "from-an-mdm", groups=["macs"]).check_in()
    [notice] = [line for line in fleet("verify").stdout.splitlines() if "No machine is in" in line]
    assert '"contracters"' in notice and 'Did you mean "contractors"' in notice
    assert "No machine is in" not in fleet("verify", "--limit", "a").stdout
