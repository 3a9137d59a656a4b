"""What a command says of a host beyond its state."""

from fleet.formats.messages import Answer, MachineFacts, Request
from fleet.rollout.plan.outcomes import surprises
from fleet.rollout.results import HostResult
from fleet.rollout.transport import Job
from fleet.store.registry import Machine


def notes(runtime="chosen", key="old", state="bound"):
    facts = MachineFacts(
        id=key, public_key="", epoch="", hostname="", os="", arch="", account="", release="", runtime=runtime
    )
    result = HostResult("one", "changed", answer=Answer(changes=[], notices=[], machine=facts))
    job = Job(Request(action="install"), [], {"linux-x86_64": "chosen"})
    return list(surprises(result, job, Machine("old", "", label="one", state=state)))


def test_a_replaced_key_is_noted_unless_the_old_one_was_uninstalled():
    assert notes() == notes(key="new", state="uninstalled") == []
    assert notes(key="new") == ["one has a new signing key, and so a new id. Its earlier records stay under old."]


def test_a_runtime_other_than_the_chosen_one_is_noted():
    (note,) = notes(runtime="ours")
    assert "has the chosen one" in note
