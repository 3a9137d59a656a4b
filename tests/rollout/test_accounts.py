"""Rotation, revocation and uninstall, on simulated hosts."""

from fleet.formats.uri import with_login
from fleet.rollout.rotate import rotate
from fleet.rollout.uninstall import uninstall
from fleet.store.accounts import create_account, create_machine_account, drop_account
from fleet.store.registry import list_machines, revoke
from fleet.store.setup import MACHINE_ROLE


def test_a_sleeper_keeps_its_credential_until_a_deploy_reaches_it(project, simulation):
    simulation.add("awake", "sleeper")
    simulation.deploy()
    old = project.accounts()
    # As a deploy that was cut off would leave it.
    create_machine_account(project.db, "awake")

    simulation.add("new")
    simulation.sleep("sleeper")
    assert simulation.command(rotate).states == {"awake": "changed", "sleeper": "unreachable", "new": "skipped"}
    rotated = project.accounts()
    assert rotated["sleeper"] == old["sleeper"]
    assert len(rotated["awake"]) == 1
    assert rotated["awake"] != old["awake"]

    simulation.sleep()
    assert simulation.pending().states == {"sleeper": "changed", "new": "changed"}
    assert len(project.accounts()["sleeper"]) == 1
    assert project.accounts()["sleeper"] != old["sleeper"]


def test_a_shared_account_is_rotated_and_no_other_is_made(project, simulation, monkeypatch):
    (host,) = simulation.add("one")
    project.configure({"accounts": "shared"})
    for name, command in (("first", simulation.deploy), ("second", lambda: simulation.command(rotate))):
        shared = with_login(project.logger["uri"], create_account(project.db, name, MACHINE_ROLE))
        monkeypatch.setenv("FLEET_SHARED_URI", shared)
        command()
        assert host.account == name
    assert project.accounts() == {}


def test_a_revoked_machine_gets_no_credential_until_it_is_uninstalled(project, simulation):
    (host,) = simulation.add("one")
    simulation.deploy()
    old_id = host.key.id
    revoke(project.db, "one")
    assert simulation.deploy(succeeds=False).states == {"one": "skipped"}
    assert project.accounts() == {}

    simulation.command(uninstall, force=True)
    assert simulation.pending().states == {}
    simulation.deploy()
    assert {each.id: each.state for each in list_machines(project.db)} == {old_id: "revoked", host.key.id: "bound"}

    drop_account(project.db, host.account)
    assert simulation.deploy().states == {"one": "changed"}
    assert project.accounts() == {"one": [host.account]}
    simulation.command(uninstall)
    assert project.accounts() == {}
