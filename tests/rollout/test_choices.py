"""What each host is meant to run after deploys and rollbacks, on a real logger. No host is contacted."""

import random
from types import SimpleNamespace

import pytest

from fleet.config.host import Host
from fleet.config.load import load_config
from fleet.errors import FleetError
from fleet.health.verify import verify_fleet
from fleet.rollout import deploy
from fleet.rollout.push import WAITING, Push
from fleet.rollout.results import Report
from fleet.rollout.rollback import choose_earlier
from fleet.rollout.transport import Inventory
from fleet.store.client.collections import PROGRESS
from fleet.store.desired import GROUPS, Progress, halt, read_desired, set_progress
from fleet.store.registry import bind
from tests.support.project import NO_DESTROY
from tests.support.trail import TrailMachine

MEMBERS = {"all": ["a", "b", "c"], "contractors": ["b", "c"], "ops": ["c"]}
CONTRACTORS = {"contractors": {"mode": "monitor"}}


class Admin:
    def __init__(self, project):
        self.project = project
        for name in MEMBERS["all"]:
            bind(project.db, TrailMachine(project.db, name).facts(), name, [])

    def push(self, limit=""):
        hosts = [
            Host(name, [group for group in ("contractors", "ops") if name in MEMBERS[group]]) for name in limit or "abc"
        ]
        session = SimpleNamespace(inventory=lambda: Inventory(hosts, MEMBERS))
        return Push(session, self.project.db, load_config(self.project.folder / "fleet.yaml"), Report())

    def deploy(self, limit="", **keys):
        self.project.configure(**keys)
        push, before = self.push(limit), read_desired(self.project.db)
        push.goals = deploy.compiled_goals(push, list(push.hosts), before, lambda _: {})
        deploy.choose_goals(push, before)
        meant = self.meant()
        assert all(meant[host] == goal.release.id for host, goal in push.goals.items())
        return meant

    def rollback(self, limit=""):
        push = self.push(limit)
        choose_earlier(push, list(push.hosts), read_desired(self.project.db))
        return self.meant()

    def meant(self):
        """What `--pending` would send."""
        push = self.push()
        goals = deploy.stored_goals(push, list(push.hosts), read_desired(push.db), lambda _: {})
        return {host: goal.release.id for host, goal in goals.items()}

    def verify_expects(self):
        push = self.push()
        report = verify_fleet(push.db, push.config, lambda: list(push.hosts.values()))
        return {each.name: each.desired for each in report.machines}


@pytest.fixture
def admin(project, monkeypatch):
    monkeypatch.setattr(deploy, "our_runtimes", lambda: {"linux-x86_64": "t1"})
    return Admin(project)


def test_rollback_takes_back_a_group_that_was_removed_or_added(admin):
    first = admin.deploy(groups=CONTRACTORS)
    second = admin.deploy(groups=CONTRACTORS, rules=[NO_DESTROY])
    third = admin.deploy(rules=[NO_DESTROY])
    admin.deploy(rules=[NO_DESTROY], groups={"ops": {"mode": "monitor"}})
    for earlier in (third, second, first):
        assert admin.rollback() == earlier == admin.verify_expects()
    with pytest.raises(FleetError, match="no earlier release"):
        admin.rollback()


def test_a_group_edited_in_fleet_yaml_moves_no_host_until_it_is_deployed(admin):
    deployed = admin.deploy(groups=CONTRACTORS)
    admin.project.configure()
    assert admin.meant() == deployed == admin.verify_expects()


def test_a_halted_removal_of_a_group_holds_only_its_hosts(admin):
    admin.deploy(groups=CONTRACTORS)
    admin.deploy()
    halt(admin.project.db, GROUPS, "[]", "The canary failed.")
    push = admin.push()
    assert deploy.pending_hosts(push, read_desired(push.db))[0] == ["a"]
    assert {result.state for result in push.report.results.values()} == {"skipped"}


def test_the_waiting_hosts_of_a_killed_deploy_are_not_held_for_ever_by_crons_own_reports(admin):
    admin.deploy()
    db = admin.project.db
    set_progress(db, [Progress(host, "all", "", WAITING) for host in "ab"] + [Progress("c", "all", "", "unreachable")])
    db[PROGRESS].update_one({"_id": "a"}, {"$set": {"at": admin.push().progress["a"].at - deploy.ABANDONED_AFTER}})
    assert deploy.pending_hosts(admin.push(), read_desired(db))[0] == ["a", "c"]


def test_a_limit_chooses_for_its_hosts_alone(admin):
    assert list(admin.deploy("a", mode="monitor")) == ["a"]
    old = admin.deploy()
    trial = admin.deploy("a", rules=[NO_DESTROY])
    assert trial == {**old, "a": trial["a"]} == admin.verify_expects() != old
    new = admin.deploy(rules=[NO_DESTROY])
    assert admin.rollback("b") == {**new, "b": old["b"]}
    assert admin.rollback() == trial
    assert admin.rollback() == old


def test_each_rollback_returns_to_the_state_before_a_deploy(admin):
    dice, states = random.Random(5), [admin.deploy()]
    for _ in range(25):
        if len(states) > 1 and dice.random() < 0.4:
            states.pop()
            assert admin.rollback() == states[-1]
        else:
            groups = dice.choice([{}, CONTRACTORS, {"ops": {"mode": "monitor"}}])
            rules = [{**NO_DESTROY, "message": f"Number {dice.random()}."}]
            states.append(admin.deploy(dice.choice(["", "", "a", "bc"]), groups=groups, rules=rules))
