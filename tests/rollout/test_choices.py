"""What each host is meant to run after deploys and rollbacks, on simulated hosts."""

import random
from datetime import UTC, datetime

import pytest

from fleet.errors import FleetError
from fleet.health.verify import verify_fleet
from fleet.rollout.goals import stored_goals
from fleet.rollout.plan.context import WAITING
from fleet.rollout.plan.selection import ABANDONED_AFTER, select_pending
from fleet.rollout.rollback import rollback
from fleet.store.desired import GROUPS, Progress, halt, read_desired
from tests.rollout.simulation import no_tokens
from tests.support.project import NO_DESTROY

CONTRACTORS = {"contractors": {"mode": "monitor"}}


class Admin:
    def __init__(self, simulation):
        self.simulation, self.project = simulation, simulation.project
        simulation.add("a", "b", "c", contractors=["b", "c"], ops=["c"])

    def deploy(self, limit="", **keys):
        self.project.configure(**keys)
        report, meant = self.simulation.deploy(limit=limit), self.meant()
        assert all(meant[host] == result.answer.machine.release for host, result in report.results.items())
        return meant

    def rollback(self, limit=""):
        self.simulation.command(rollback, limit=limit)
        return self.meant()

    def meant(self):
        """What `--pending` would send."""
        push = self.simulation.push()
        goals = stored_goals(push, list(push.context.hosts), read_desired(push.db), no_tokens)
        return {host: goal.release.id for host, goal in goals.items()}

    def verify_expects(self):
        context = self.simulation.push().context
        report = verify_fleet(self.project.db, context.config, lambda: list(context.hosts.values()))
        return {each.name: each.desired for each in report.machines}


@pytest.fixture
def admin(simulation):
    return Admin(simulation)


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
    before = admin.deploy(groups=CONTRACTORS)
    admin.deploy()
    halt(admin.project.db, GROUPS, "[]", "The canary failed.")
    selection = select_pending(
        admin.simulation.push().context, read_desired(admin.project.db), "abc", datetime.now(UTC)
    )
    assert (selection.hosts, set(selection.halted)) == (["a", "b", "c"], {"b", "c"})
    assert admin.meant() == before


def test_the_waiting_hosts_of_a_killed_deploy_are_not_held_for_ever_by_crons_own_reports(admin):
    admin.deploy()
    now = datetime.now(UTC)
    progress = {
        "a": Progress("a", state=WAITING, at=now - ABANDONED_AFTER),
        "b": Progress("b", state=WAITING, at=now),
        "c": Progress("c", state="unreachable", at=now),
    }
    context = admin.simulation.push().context._replace(progress=progress)
    assert select_pending(context, read_desired(admin.project.db), "abc", now).hosts == ["a", "c"]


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


def test_a_broken_rule_stops_neither_a_rollback_nor_pending_hosts(admin):
    first = admin.deploy(groups=CONTRACTORS)
    admin.deploy(groups=CONTRACTORS, rules=[NO_DESTROY])
    admin.project.configure(groups=CONTRACTORS, rules=[{"use": "git-force-psh"}])
    assert admin.rollback() == first == admin.verify_expects()
    admin.project.configure(groups=CONTRACTORS, verify={"silent_afer": "1d"})
    assert not admin.simulation.pending().halted


def test_a_rule_that_is_too_broad_is_never_chosen(admin):
    first = admin.deploy()
    broad = [{"id": "helm", "regex": {"field": "command", "pattern": "[helm upgrade]"}}]
    admin.project.configure(groups={"ops": {"rules": broad}})
    for command in (admin.simulation.deploy, admin.simulation.check):
        with pytest.raises(FleetError, match="helm of the profile ops would deny the command `ls`"):
            command()
    assert admin.meant() == first
