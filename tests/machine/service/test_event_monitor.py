"""A problem that an event showed ends when its cause does."""

from fleet.formats.draft import Draft
from fleet.machine.service.worker import event_monitor
from fleet.machine.service.worker.event_monitor import EventMonitor


def codes(monitor):
    return [problem.code for problem in monitor.problems()]


def test_a_failure_of_the_rules_ends_with_its_release():
    monitor = EventMonitor()
    monitor.observe(Draft(event="beforeReadFile"), "The rules failed.")
    monitor.observe(Draft(event="beforeReadFile"))
    assert codes(monitor) == ["policy"]
    monitor.forget_rule_faults()
    assert codes(monitor) == []


def test_an_unknown_shape_ends_once_that_event_works_with_another_cursor_or_later(monkeypatch):
    monitor, odd = EventMonitor(), Draft(event="stop", cursor_version="1", oddities=["unknown-shape"])
    for draft in (odd, Draft(event="stop", cursor_version="1"), Draft(event="sessionEnd", cursor_version="2")):
        monitor.observe(draft)
        assert codes(monitor) == ["unknown-shape"]
    monitor.observe(Draft(event="stop", cursor_version="2"))
    assert codes(monitor) == []
    monitor.observe(odd)
    monkeypatch.setattr(event_monitor, "RECOVERY_S", -1)
    assert codes(monitor) == ["unknown-shape"]
    monitor.observe(Draft(event="stop", cursor_version="1"))
    assert codes(monitor) == []
