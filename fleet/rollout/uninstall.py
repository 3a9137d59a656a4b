"""`fleet uninstall`, over Ansible."""

from fleet.formats.messages import Request
from fleet.rollout.plan.context import UNINSTALLED
from fleet.rollout.push import Push
from fleet.rollout.results import GOOD, HostResult
from fleet.rollout.transport import CURRENT, Job, runtime_folders


def uninstall(push: Push, *, force: bool = False, check: bool = False) -> None:
    report, removed = push.report, []
    request = Request(action="uninstall", force=force, check=check)
    # An install that failed has a runtime, but no `current`.
    job = Job(request, [CURRENT, *runtime_folders(push.runtimes)])

    def on_result(result: HostResult) -> None:
        if result.state in GOOD and not check:
            push.registry.forget(result.host, result.answer)
            removed.append(result.host)
        report.add(result)

    report.expect(list(push.context.hosts))
    try:
        push.transport.run(dict.fromkeys(push.context.hosts, job), on_start=report.begin, on_result=on_result)
    finally:
        push.save_progress(removed, {}, state=UNINSTALLED)
