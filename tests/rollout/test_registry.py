import pytest
from msgspec.structs import replace

from fleet.config.host import Host
from fleet.config.load import load_config
from fleet.errors import FleetError
from fleet.formats.messages import Answer, Failure
from fleet.rollout.registry import Registry
from fleet.store.accounts import create_machine_account
from tests.support.trail import TrailMachine


def answer(**fields):
    return Answer(changes=[], notices=[], **fields)


def registry_of(project):
    return Registry(project.db, load_config(project.folder / "fleet.yaml"))


def test_a_failure_that_names_no_machine_costs_only_the_account_just_made(project):
    working = create_machine_account(project.db, "a").username
    registry = registry_of(project)
    registry.credential_for("a")
    registry.confirm(Host("a", []), answer(failure=Failure("The request is cut short.")))
    assert project.accounts() == {"a": [working]}


def test_a_host_cannot_have_anothers_account_dropped_or_take_its_identity(project):
    theirs = create_machine_account(project.db, "victim").username
    facts, registry = TrailMachine(project.db, "a").facts(), registry_of(project)
    registry.confirm(Host("a", []), answer(before=replace(facts, account=theirs), machine=facts))
    registry.drop_replaced()
    assert project.accounts() == {"victim": [theirs]}
    with pytest.raises(FleetError, match="identity of a"):
        registry.confirm(Host("clone", []), answer(machine=facts))
