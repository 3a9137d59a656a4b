"""Rotation, revocation and uninstall."""

import os
import sys

import pexpect
import pytest

from fleet.formats.uri import with_login
from fleet.store.accounts import create_account, create_machine_account, drop_account
from fleet.store.desired import read_progress
from fleet.store.registry import list_machines, revoke
from fleet.store.setup import MACHINE_ROLE
from tests.support.project import FORCE_PUSH

pytestmark = pytest.mark.slow


def test_a_sleeper_keeps_its_credential_until_a_deploy_reaches_it(project, office):
    _, sleeper = office.add("awake", "sleeper")
    project.deploy()
    old = project.accounts()
    # As a deploy that was cut off would leave it.
    create_machine_account(project.db, "awake")

    office.sleep("sleeper")
    assert project.push("logger", "rotate").states == {"awake": "changed", "sleeper": "unreachable"}
    rotated = project.accounts()
    assert rotated["sleeper"] == old["sleeper"]
    assert len(rotated["awake"]) == 1
    assert rotated["awake"] != old["awake"]
    sleeper.shell(FORCE_PUSH)
    project.await_records(event="beforeShellExecution")

    office.sleep()
    assert project.deploy("--pending").states == {"sleeper": "changed"}
    assert len(project.accounts()["sleeper"]) == 1
    assert project.accounts()["sleeper"] != old["sleeper"]


def test_a_shared_account_is_rotated_and_no_other_is_made(project, office):
    (machine,) = office.add("one")
    project.configure({"accounts": "shared"})
    for name, command in (("first", ["deploy"]), ("second", ["logger", "rotate"])):
        shared = with_login(project.logger["uri"], create_account(project.db, name, MACHINE_ROLE))
        project.push(*command, env={"FLEET_SHARED_URI": shared})
        assert machine.service()["health"]["account"] == name
    assert project.accounts() == {}


def test_a_terminal_is_asked_before_a_whole_inventory_is_uninstalled(project, office):
    office.add("one", "two")
    options = {"cwd": project.folder, "env": os.environ | project.env, "encoding": "utf-8", "timeout": 300}
    with pexpect.spawn(sys.executable, ["-m", "fleet", "uninstall"], **options) as terminal:
        terminal.expect("all 2 hosts")
        terminal.sendline("")
        assert "Aborted" in terminal.read()
    assert read_progress(project.db) == []


def test_a_revoked_machine_gets_no_credential_until_it_is_uninstalled(project, office):
    (machine,) = office.add("one")
    old_id = project.deploy().hosts["one"]["machine"]
    revoke(project.db, "one")
    assert project.deploy(status=1).states == {"one": "skipped"}
    assert project.accounts() == {}

    machine.shell(FORCE_PUSH)
    assert "could not be shipped" in project.push("uninstall", status=1).hosts["one"]["reason"]
    assert machine.shell(FORCE_PUSH)["permission"] == "deny"
    project.push("uninstall", "--force")
    assert project.deploy("--pending").states == {}
    new_id = project.deploy().hosts["one"]["machine"]
    assert {each.id: each.state for each in list_machines(project.db)} == {old_id: "revoked", new_id: "bound"}

    drop_account(project.db, project.accounts()["one"][0])
    assert project.deploy().states == {"one": "changed"}
    machine.shell("git status")
    project.push("uninstall")
    assert project.db.events.count_documents({"machine": new_id, "event": "beforeShellExecution"}) == 1
    assert (project.accounts(), machine.layout.code.exists()) == ({}, False)
