import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from fleet.errors import FleetError
from fleet.store import desired
from tests.support.desired import set_desired
from tests.support.sandbox import release_of, with_added_field

LINUX = {"linux-x86_64": "t1"}
RELEASE = release_of(scripts={"$a.b": ""})


def choose(db, release, runtimes=LINUX):
    return set_desired(db, "all", replace(RELEASE, id=release), runtimes)


def roll_back(db):
    last = desired.read_desired(db)["all"]
    return desired.apply_changes(db, [desired.RollBack("all", last.deploy, issued=0)])["all"]


def test_choosing_the_same_again_changes_nothing(logger_db):
    first = choose(logger_db, "a")
    assert choose(logger_db, "a") == first == desired.read_desired(logger_db)["all"]
    assert first.set_by == "admin"


def test_a_stored_release_comes_back_whole_or_not_at_all(logger_db):
    choose(logger_db, RELEASE.id)
    assert desired.stored_release(logger_db, RELEASE.id) == RELEASE
    logger_db.releases.insert_one({"_id": "newer", "json": json.dumps(with_added_field(RELEASE))})
    with pytest.raises(FleetError, match="newer fleet"):
        desired.stored_release(logger_db, "newer")


def test_a_damaged_release_has_no_mode_and_hides_no_other(logger_db):
    desired.store_release(logger_db, RELEASE)
    logger_db.releases.insert_many([{"_id": "a"}, {"_id": "b", "json": 5}, {"_id": "c", "json": "{"}])
    assert desired.release_modes(logger_db, ["a", "b", "c", RELEASE.id]) == {RELEASE.id: RELEASE.policy.mode}


def test_an_entry_may_lack_or_add_a_field_but_one_that_cannot_be_read_is_named(logger_db):
    first = choose(logger_db, "a")
    logger_db.desired.update_one({}, {"$unset": {"halted": True}, "$set": {"added": 1}})
    assert desired.read_desired(logger_db) == {"all": first}
    logger_db.desired.update_one({}, {"$set": {"halted": 5}})
    with pytest.raises(FleetError, match=r"entry all cannot be read.*halted"):
        desired.read_desired(logger_db)


def test_a_new_target_is_no_new_version_but_a_new_runtime_is(logger_db):
    choose(logger_db, "a")
    both = choose(logger_db, "a", {"macos-arm64": "m1"})
    assert (both.runtimes, both.history) == ({**LINUX, "macos-arm64": "m1"}, [])
    assert choose(logger_db, "a", {"linux-x86_64": "t2"}).history == [desired.Version("a", both.runtimes, both.deploy)]


def test_rollbacks_go_back_and_never_forward(logger_db):
    issued = [choose(logger_db, release).issued for release in "abc"]
    back = [roll_back(logger_db) for _ in range(2)]
    assert [(step.release, step.rolled_back) for step in back] == [("b", True), ("a", True)]
    issued += [step.issued for step in back]
    assert issued == sorted(set(issued))
    assert roll_back(logger_db).release == "a"
    with pytest.raises(FleetError, match="no earlier release"):
        desired.apply_changes(logger_db, [desired.RollBack("absent", deploy=1, issued=0)])


def test_a_halted_release_is_never_returned_to(logger_db):
    choose(logger_db, "good")
    choose(logger_db, "bad")
    desired.halt(logger_db, "all", "good", "not the current one")
    assert desired.read_desired(logger_db)["all"].halted == ""
    desired.halt(logger_db, "all", "bad", "the canary failed")
    assert desired.read_desired(logger_db)["all"].halted == "the canary failed"
    assert choose(logger_db, "fixed").halted == ""
    assert roll_back(logger_db).release == "good"


def test_admins_who_choose_at_once_lose_no_choice(logger_db):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda release: choose(logger_db, release), "abcdef"))
    last = desired.read_desired(logger_db)["all"]
    assert sorted([last.release, *(version.release for version in last.history)]) == list("abcdef")


def test_progress_keeps_each_hosts_last_word(logger_db):
    desired.set_progress(logger_db, [])
    for state in ("pending", "changed"):
        desired.set_progress(logger_db, [desired.Progress("web-1", "all", "a", state)])
    assert [(host.host, host.state, bool(host.at)) for host in desired.read_progress(logger_db)] == [
        ("web-1", "changed", True)
    ]
