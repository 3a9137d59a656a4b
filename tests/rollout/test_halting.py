"""What a result says about a release, when that halts a rollout, and how each host ends."""

import pytest

from fleet.formats.messages import Answer, MachineFacts
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.halting import RolloutTally, add_results, allowed_failures, why_halt, why_superseded
from fleet.rollout.plan.outcomes import after_missing_probe, after_undo
from fleet.rollout.results import HostResult
from fleet.store.desired import Desired
from tests.support.sandbox import release_of

RUNTIMES = {"linux-x86_64": "t1"}
GOAL = Goal(release_of(), RUNTIMES, 1, {})
NEW = GOAL.release.id


def result(state, before="", after="", reason=""):
    """The host ran the release `before`, and now runs `after`. With neither, no installer answered."""
    was, now = (
        MachineFacts(id="m", public_key="", account="", release=release, runtime="t1") if release else None
        for release in (before, after)
    )
    return HostResult("a", state, reason, answer=now and Answer(changes=[], notices=[], before=was, machine=now))


@pytest.mark.parametrize(
    ("given", "excused", "tried", "proven", "failed", "switched"),
    [
        (result("changed", "old", NEW), "", 1, True, False, True),
        (result("changed", "", NEW), "", 1, True, False, False),
        (result("unchanged", NEW, NEW), "", 1, False, False, False),
        (result("failed", "old", NEW), "", 1, False, True, True),
        (result("failed", "old", "old"), "", 1, False, True, False),
        (result("failed", "old", "old"), "a", 0, False, False, False),
        (result("failed", NEW, NEW), "", 0, False, False, False),
        (result("failed"), "", 0, False, False, False),
        (result("unreachable", "old", NEW), "", 0, False, False, True),
    ],
)
def test_only_a_failure_that_the_release_could_cause_counts(given, excused, tried, proven, failed, switched):
    tally = add_results(RolloutTally(tried=1), [given], {"a": GOAL}, excused)
    assert (tally.tried, "a" in tally.canaries, bool(tally.failures), "a" in tally.switched) == (
        tried,
        proven,
        failed,
        switched,
    )


@pytest.mark.parametrize(("limit", "tried", "allowed"), [("5%", 19, 0), ("5%", 20, 1), ("29%", 100, 29), (2, 1, 2)])
def test_allowed_failures(limit, tried, allowed):
    assert allowed_failures(limit, tried) == allowed


def test_a_halt_names_the_first_failure():
    failures = (result("failed", reason="No disk."), result("failed", reason="Later."))
    assert why_halt(RolloutTally(40, failures=failures), "5%", 2) == ""
    assert why_halt(RolloutTally(39, failures=failures), "5%", 2) == (
        "2 of 39 hosts failed by wave 2, past max_failures (5%). a: No disk."
    )


@pytest.mark.parametrize(
    ("chosen", "reason"),
    [
        (Desired("all", NEW, RUNTIMES, 1), ""),
        (None, "It has since been rolled back."),
        (Desired("all", "other", RUNTIMES, 2, "ann"), "ann has since chosen release other."),
        (Desired("all", NEW, {"linux-x86_64": "t2"}, 2, "ann"), f"ann has since chosen release {NEW}."),
        (Desired("all", NEW, RUNTIMES, 1, halted="Too many."), "Another deploy halted it: Too many."),
    ],
)
def test_a_later_choice_stops_the_rollout(chosen, reason):
    assert why_superseded(GOAL, chosen) == reason


@pytest.mark.parametrize(
    ("state", "undo", "final", "reason"),
    [
        ("changed", result("changed", NEW, "old"), "undone", "It is back on release old."),
        ("failed", result("changed", NEW, "old"), "failed", "Why. It is back on release old."),
        ("changed", result("unreachable", reason="Asleep."), "failed", "It still runs the halted release. Asleep."),
    ],
)
def test_the_result_after_an_undo(state, undo, final, reason):
    assert after_undo(result(state, "old", NEW, "Why."), undo)[1:3] == (final, reason)


@pytest.mark.parametrize(("status", "final"), [("unreachable", "unreachable"), ("unchanged", "failed")])
def test_a_missing_probe_fails_only_a_host_that_is_still_awake(status, final):
    assert after_missing_probe(result("changed", "old", NEW), result(status), 30).state == final
