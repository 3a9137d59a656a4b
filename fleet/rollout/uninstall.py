"""`fleet uninstall`, over Ansible."""

from fleet.formats.messages import Request
from fleet.rollout.deploy import our_runtimes
from fleet.rollout.push import UNINSTALLED, Push
from fleet.rollout.results import GOOD, HostResult
from fleet.rollout.transport import CURRENT, Job, runtime_folders


def uninstall(push: Push, *, force: bool = False, check: bool = False) -> None:
    report, removed = push.report, []
    request = Request(action="uninstall", force=force, check=check)
    # An install that failed has a runtime, but no `current`.
    job = Job(request, [CURRENT, *runtime_folders(our_runtimes())])

    def take(result: HostResult) -> None:
        if result.state in GOOD and not check:
            push.registry.forget(result.host, result.answer)
            removed.append(result.host)
        report.add(result)

    report.expect(list(push.hosts))
    try:
        push.transport.run(dict.fromkeys(push.hosts, job), on_start=report.begin, on_result=take)
    finally:
        push.save_progress(removed, state=UNINSTALLED)
