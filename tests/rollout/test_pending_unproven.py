"""`deploy --pending` with machines that are not proven healthy."""

from tests.support.project import NO_DESTROY


def test_a_stopped_machine_is_tried_and_a_sleeping_one_is_no_failure(simulation):
    _, stopped, asleep = simulation.add("fine", "stopped", "asleep")
    simulation.deploy()
    for host in (stopped, asleep):
        host.key.check_in(stopping=True)
    simulation.sleep("asleep")
    assert simulation.pending().states == {"stopped": "unchanged", "asleep": "unreachable"}
    assert simulation.pending().states == {"asleep": "unreachable"}


def test_a_broken_machine_holds_up_no_other_while_the_rest_are_offline(simulation):
    broken, late, current = simulation.add("a-broken", "b-late", "current")
    simulation.deploy()
    simulation.project.configure(rules=[NO_DESTROY])
    simulation.sleep("a-broken", "b-late")
    simulation.deploy()
    simulation.sleep("b-late")
    broken.failure = "The disk is full."
    simulation.pending(succeeds=False)

    current.key.check_in(stopping=True)
    simulation.sleep("current")
    report = simulation.pending(succeeds=False)
    assert report.states == {"a-broken": "failed", "b-late": "changed", "current": "unreachable"}
    assert late.has_rule() and not report.halted
