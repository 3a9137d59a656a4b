"""A machine keeps its id for as long as it has its signing key, whatever becomes of installed.json."""

import json

import pytest
from msgspec.structs import replace

from fleet.formats.identity import machine_id, new_signing_key, public_key_of
from fleet.formats.messages import Answer
from fleet.formats.record import signature_holds
from fleet.machine.installed import Installed, installed_in, read_installed
from fleet.machine.installer import credentials
from fleet.machine.installer.drift import find_drift
from fleet.machine.installer.private_files import load_installed
from fleet.machine.installer.step import Run
from fleet.machine.layout import layout_for
from fleet.machine.platforms.secrets.names import SIGNING_KEY
from tests.machine.installer.helpers import findings
from tests.machine.service.rig import start_service, trail
from tests.support.sandbox import eventually, release_of

IDENTITY = ("machine", "public_key", "epoch")


def copies(machine):
    return machine.layout.private / "installed.json", machine.layout.installed_file


def edit(paths, *removed, **changed):
    for path in paths:
        saved = json.loads(path.read_bytes())
        path.write_text(json.dumps({key: saved[key] for key in saved.keys() - set(removed)} | changed))


def stored_key(machine):
    return (machine.layout.private / "secrets/signing-key").read_bytes()


def assert_signs_as(machine, facts):
    machine.shell("echo signed")
    record = trail(machine, command="echo signed")[-1]
    assert (record["machine"], record["epoch"]) == (facts["id"], facts["epoch"])
    assert signature_holds("record", record, facts["public_key"])


def test_no_field_that_is_missing_wrong_or_new_costs_another(machine):
    machine.install(release_of(mode="monitor"), label="laptop", groups=["qa"], issued=100)
    machine.stop_service()
    whole, saved = load_installed(machine.layout), copies(machine)[0].read_bytes()
    for name in Installed.__struct_fields__:
        without = replace(whole, **{name: getattr(Installed(), name)})
        for removed, changed in (([name], {}), ([], {name: 1.5, "added": {}})):
            for path, expected in zip(copies(machine), (whole, without), strict=True):
                edit([path], *removed, **changed)
                assert load_installed(machine.layout) == expected, name
            for path in copies(machine):
                path.write_bytes(saved)


def test_an_install_keeps_the_key_whatever_both_copies_have_lost(machine):
    first, key = machine.install()["machine"], stored_key(machine)
    damages = {
        "no label": lambda: edit(copies(machine), "label"),
        "an unknown field": lambda: edit(copies(machine), added=True),
        "no id": lambda: edit(copies(machine), "machine"),
        "a public key of the wrong type": lambda: edit(copies(machine), public_key=7),
        "lost: the epoch": lambda: edit(copies(machine), "epoch"),
        "lost: garbled": lambda: [path.write_text("{") for path in copies(machine)],
        "lost: deleted": lambda: [path.unlink() for path in copies(machine)],
    }
    epochs = [first["epoch"]]
    for name, damage in damages.items():
        # The service would repair some of it before the install saw it.
        machine.stop_service()
        damage()
        facts = machine.install()["machine"]
        assert (facts["id"], facts["public_key"], stored_key(machine)) == (first["id"], first["public_key"], key), name
        assert (facts["epoch"] not in epochs) if name.startswith("lost") else (facts["epoch"] == epochs[-1]), name
        epochs.append(facts["epoch"])
        assert_signs_as(machine, facts)
    assert findings(machine) == {}


def test_a_check_only_says_so_and_the_services_own_repair_restores_it(machine):
    first = read_installed(machine.layout)
    machine.stop_service()
    edit(copies(machine), *IDENTITY)
    damaged = [path.read_bytes() for path in copies(machine)]
    planned = machine.ask("install", release=release_of(), check=True)
    assert "machine identity" in planned["changes"] and "signing key" not in planned["changes"]
    assert first.machine in planned["notices"][0] and [path.read_bytes() for path in copies(machine)] == damaged

    start_service(machine)
    eventually(
        lambda: (installed := installed_in(machine.layout.installed_file)) and installed.machine == first.machine
    )
    assert_signs_as(machine, machine.ask("repair")["machine"])
    assert find_drift(machine.layout) == []


def test_the_user_scope_keeps_its_key_too_and_an_uninstall_ends_it(new_machine):
    machine = new_machine(scope="user")
    first = machine.install()["machine"]["id"]
    for path in copies(machine):
        path.unlink()
    assert machine.install()["machine"]["id"] == first
    assert "failure" not in machine.ask("uninstall")
    answer = machine.install()
    assert answer["machine"]["id"] != first and answer["notices"] == []


@pytest.mark.parametrize("has_public_key", [True, False])
def test_where_only_the_service_can_read_the_key_the_public_key_serves_or_a_notice_says_so(tmp_path, has_public_key):
    run = Run(layout_for("windows", root=str(tmp_path)), True, Answer(changes=[], notices=[]))
    public_key, held = public_key_of(new_signing_key()), {SIGNING_KEY}
    installed = Installed(public_key=public_key if has_public_key else "", epoch="kept")
    installed = credentials.converge_identity(run, credentials.restore_identity(run, installed, held), held)
    if has_public_key:
        assert (installed.machine, installed.epoch) == (machine_id(public_key), "kept")
        assert run.answer.changes == ["machine identity"]
    else:
        assert run.answer.changes == ["signing key"] and "gets a new key and id" in run.answer.notices[0]
