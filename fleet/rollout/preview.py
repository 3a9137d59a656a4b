"""`fleet deploy --check`: what a deploy would change on each host. It changes nothing, there or in the logger."""

from msgspec.structs import replace

from fleet.rollout.deploy import GOING_BACK_FIX, review
from fleet.rollout.goals import TokensOf, compiled_goals, pending_goals
from fleet.rollout.plan.diff import release_diff
from fleet.rollout.plan.outcomes import previewed, with_newer_install_explained
from fleet.rollout.plan.selection import select_unrevoked
from fleet.rollout.push import Push
from fleet.rollout.results import GOOD, Difference, HostResult
from fleet.rollout.transport import CURRENT, Job
from fleet.store.desired import read_desired


def preview(push: Push, tokens_of: TokensOf, *, pending: bool, force: bool) -> None:
    """Report each distinct difference between an installed release and its goal, with the hosts that have it."""
    desired = read_desired(push.db)
    push.registry.check_shared_account()
    if pending:
        selection, goals = pending_goals(push, desired, tokens_of)
    else:
        selection = select_unrevoked(push.context, push.context.hosts)
        goals = compiled_goals(push, selection.hosts, desired, tokens_of)
        if refusals := review(push, desired, goals).refusals:
            push.report.warn(*refusals, *[f"A deploy would be refused. {GOING_BACK_FIX}"] * (not force))
    push.report.add(*selection.skipped)
    differences: dict[tuple[str, tuple[str, ...]], list[str]] = {}

    def on_result(result: HostResult) -> None:
        goal = goals[result.host]
        if result.state in GOOD:
            installed = None
            if result.answer:  # Taken out, so that the report does not hold a release for each host.
                installed, result.answer.installed_release = result.answer.installed_release, None
            if lines := tuple(release_diff(installed, goal.release)):
                differences.setdefault((push.context.profile_of(result.host), lines), []).append(result.host)
            result = previewed(result, goal, renew=push.registry.needs_renewal(result.host))
        push.report.add(with_newer_install_explained(result))

    # No runtime is uploaded: a host that lacks the new one answers from its current one.
    jobs = {
        host: Job(replace(install.request, check=True), [*install.runtimes, CURRENT])
        for host, install in push.install_jobs(selection.hosts, goals, force=force).items()
    }
    push.report.expect(selection.hosts)
    push.transport.run(jobs, on_result=on_result)
    for (profile, lines), hosts in differences.items():
        push.report.add_difference(Difference(profile, sorted(hosts), list(lines)))
