"""`fleet logger rotate`. An old account is dropped only once its machine holds the new one, so no record is lost."""

from fleet.formats.messages import Request
from fleet.rollout.push import Push
from fleet.rollout.results import GOOD, HostResult
from fleet.rollout.transport import CURRENT, Job
from fleet.wording import counted

ROTATE = Job(Request(action="repair"), [CURRENT], renew=True)


def rotate(push: Push) -> None:
    registry, report = push.registry, push.report
    registry.check_shared_account()
    hosts = []
    for host in push.without_revoked(push.hosts):
        if registry.is_bound(host):
            hosts.append(host)
        else:
            report.add(HostResult(host, "skipped", "Fleet was not deployed to it."))
    report.expect(hosts)
    # First, so that however this ends, no old account is forgotten.
    for host in hosts:
        registry.mark_due(host)
    if missed := sum(result.state not in GOOD for result in push.send(dict.fromkeys(hosts, ROTATE))):
        report.notes.append(
            f"The old credential still works on {counted(missed, 'machine')}. The next `fleet deploy` to reach one,"
            " with or without --pending, replaces it."
        )
