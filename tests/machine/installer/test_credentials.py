import pytest
from msgspec.structs import replace

from fleet.formats.draft import Draft
from fleet.machine.spool.pending import own_event, pack
from fleet.store.accounts import create_machine_account, drop_account
from tests.machine.installer.helpers import findings, other_runtime
from tests.support.sandbox import eventually, release_of


@pytest.fixture
def credential(logger_db):
    return create_machine_account(logger_db, "laptop")


@pytest.fixture
def release(logger_address):
    return release_of(logger=logger_address)


def needs_credential(machine, release):
    answer = machine.ask("install", release=release)
    assert not (answer.get("needs_credential") and answer["changes"])
    return answer.get("needs_credential", False)


def test_a_credential_is_asked_for_whenever_the_machine_lacks_a_good_one(new_machine, logger_db, release, credential):
    machine = new_machine()
    assert needs_credential(machine, release) and not machine.layout.hooks_file.exists()
    broken = other_runtime(machine, "broken", "raise SystemExit(2)")
    assert "machine" not in machine.ask("install", broken, release=release, credential=credential)
    assert needs_credential(machine, release)
    answer = machine.install(release, credential=credential)
    assert answer["machine"]["account"] == credential.username
    eventually(lambda: logger_db.events.find_one({"_id": answer["probe"]}))
    assert machine.install(release)["changes"] == machine.install(release, credential=credential)["changes"] == []
    holders = [path for path in machine.layout.state.rglob("*") if path.is_file()]
    holders += [path for path in machine.layout.code.iterdir() if path.is_file()]
    assert [path.name for path in holders if credential.password.encode() in path.read_bytes()] == ["logger"]

    assert needs_credential(machine, release_of(logger=replace(release.logger, database="other")))
    assert not needs_credential(machine, release_of(logger=replace(release.logger, uri=f"{release.logger.uri}?w=1")))

    (machine.layout.private / "secrets/logger").unlink()
    assert needs_credential(machine, release) and "logger" in findings(machine)["keyring"]["detail"]
    machine.install(release, credential=credential)

    drop_account(logger_db, credential.username)
    machine.shell("echo after")
    assert "refuses" in findings(machine)["logger"]["detail"] and needs_credential(machine, release)
    assert (
        machine.install(release, credential=create_machine_account(logger_db, "laptop"))["machine"]["id"]
        == answer["machine"]["id"]
    )
    eventually(lambda: logger_db.events.find_one({"command": "echo after"}))


def test_rotation_replaces_the_credential_only_with_a_good_one(new_machine, logger_db, release, credential):
    machine, fresh = new_machine(), create_machine_account(logger_db, "laptop")
    machine.install(release, credential=credential)
    refused = machine.ask("repair", credential=replace(fresh, password="wrong"))
    assert "old one stays" in refused["failure"]["cause"] and refused["machine"]["account"] == credential.username

    rotated = machine.ask("repair", credential=fresh)
    assert (rotated["before"]["account"], rotated["machine"]["account"]) == (credential.username, fresh.username)
    drop_account(logger_db, credential.username)
    machine.shell("echo rotated")
    eventually(lambda: logger_db.events.find_one({"command": "echo rotated"}))


def test_tokens_are_stored_once(new_machine):
    webhook = {"name": "chat", "url": "http://127.0.0.1:9/", "on": ["preCompact"], "format": "json", "token": "bearer"}
    machine, release = new_machine(), release_of(webhooks=[webhook])
    assert "no token" in machine.install(release)["notices"][0]
    assert "webhook tokens" in machine.install(release, tokens={"chat": "one"})["changes"]
    assert "token:chat" in machine.service()["secrets"]
    assert machine.install(release, tokens={"chat": "one"})["changes"] == machine.install(release)["changes"] == []
    assert "webhook tokens" in machine.install(release, tokens={"chat": "two"})["changes"]


def test_uninstall_ships_first_even_with_the_service_down(new_machine, logger_db, release, credential):
    machine = new_machine()
    facts = machine.install(release, credential=credential)["machine"]
    machine.kill_service()
    machine.shell("echo last")
    # More than the service takes from the inbox in one round.
    for _ in range(1000):
        record = own_event(Draft(event="stop"))
        (machine.layout.inbox / f"{record.id}.json").write_bytes(pack(record))
    assert machine.ask("uninstall", check=True)["changes"] and machine.layout.hooks_file.exists()
    answer = machine.ask("uninstall")
    assert answer["before"] == facts and "machine" not in answer and answer["notices"] == []
    assert logger_db.events.find_one({"command": "echo last"}) and logger_db.events.find_one({"event": "uninstall"})
    assert logger_db.events.count_documents({"event": "stop"}) == 1000
    assert [path for path in machine.root.rglob("*") if not path.is_dir()] == []


def test_uninstall_stops_while_records_cannot_be_shipped(new_machine, logger_db, release, credential):
    machine = new_machine()
    machine.install(release, credential=replace(credential, password="wrong"))
    assert "could not be shipped" in machine.ask("uninstall")["failure"]["cause"]
    assert machine.shell("git status") == {"permission": "allow"}
    assert "Lost" in machine.ask("uninstall", force=True)["notices"][0] and not machine.layout.code.exists()


def test_uninstall_does_not_take_a_damaged_release_for_one_without_a_logger(new_machine, release, credential):
    machine = new_machine()
    machine.install(release, credential=credential)
    machine.stop_service()
    machine.shell("echo last")
    machine.layout.release_file.write_text("{")
    assert "could not be shipped" in machine.ask("uninstall")["failure"]["cause"]
