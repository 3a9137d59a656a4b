"""`fleet logger rotate`. An old account is dropped only once its machine holds the new one, so no record is lost."""

from fleet.formats.messages import Request
from fleet.rollout.plan.selection import select_for_rotation
from fleet.rollout.push import Push
from fleet.rollout.results import GOOD
from fleet.rollout.transport import CURRENT, Job
from fleet.wording import counted

ROTATE = Job(Request(action="repair"), [CURRENT], renew=True)


def rotate(push: Push) -> None:
    registry, report = push.registry, push.report
    registry.check_shared_account()
    selection = select_for_rotation(push.context)
    report.add(*selection.skipped)
    hosts = selection.hosts
    report.expect(hosts)
    # Marked first, so that a later deploy replaces the account of each host that this command misses.
    for host in hosts:
        registry.mark_due(host)
    if missed := sum(result.state not in GOOD for result in push.send(dict.fromkeys(hosts, ROTATE))):
        report.notes.append(
            f"The old credential still works on {counted(missed, 'machine')}. The next `fleet deploy` to reach one,"
            " with or without --pending, replaces it."
        )
