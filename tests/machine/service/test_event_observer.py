"""A problem that an event showed ends when its cause does."""

from fleet.formats.draft import Draft
from fleet.machine.service.worker import event_observer
from fleet.machine.service.worker.event_observer import EventObserver


def codes(observer):
    return [problem.code for problem in observer.problems()]


def test_a_failure_of_the_rules_ends_with_its_release():
    observer = EventObserver()
    observer.observe(Draft(event="beforeReadFile"), "The rules failed.")
    observer.observe(Draft(event="beforeReadFile"))
    assert codes(observer) == ["policy"]
    observer.forget_rule_faults()
    assert codes(observer) == []


def test_an_unknown_shape_ends_once_that_event_works_with_another_cursor_or_later(monkeypatch):
    observer, odd = EventObserver(), Draft(event="stop", cursor_version="1", oddities=["unknown-shape"])
    for draft in (odd, Draft(event="stop", cursor_version="1"), Draft(event="sessionEnd", cursor_version="2")):
        observer.observe(draft)
        assert codes(observer) == ["unknown-shape"]
    observer.observe(Draft(event="stop", cursor_version="2"))
    assert codes(observer) == []
    observer.observe(odd)
    monkeypatch.setattr(event_observer, "RECOVERY_S", -1)
    assert codes(observer) == ["unknown-shape"]
    observer.observe(Draft(event="stop", cursor_version="1"))
    assert codes(observer) == []
