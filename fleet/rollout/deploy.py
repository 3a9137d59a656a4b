"""`fleet deploy`: choose the releases and roll them out, or bring pending hosts to those already chosen."""

import contextlib
from collections.abc import Mapping

from fleet.config.compile import unused_groups
from fleet.errors import FleetError
from fleet.health.desired import DesiredState
from fleet.rollout.changes import report_changes
from fleet.rollout.goals import TokensOf, compiled_goals, pending_goals
from fleet.rollout.held_code import remember_code
from fleet.rollout.origin import Comparison, compare_with_deployed
from fleet.rollout.plan.deploy import deploy_changes, entries_to_halt, has_own_release
from fleet.rollout.plan.goal import Goal
from fleet.rollout.plan.selection import select_unrevoked
from fleet.rollout.push import Push
from fleet.rollout.staged import Halt, StagedRollout
from fleet.store.deploys import store_last_choice, store_origin
from fleet.store.desired import apply_changes, halt, read_desired, store_release
from fleet.wording import counted

GOING_BACK_FIX = "Run `git pull`, or upgrade fleet. To go back on purpose, run `fleet rollback` or pass --force."


def deploy(push: Push, tokens_of: TokensOf, *, force: bool = False, accept_denials: bool = False) -> None:
    db, report, context = push.db, push.report, push.context
    selection = select_unrevoked(context, context.hosts)
    report.add(*selection.skipped)
    # A missing account or token must stop the deploy before the desired state changes.
    push.registry.check_shared_account()
    before = read_desired(db)
    goals = compiled_goals(push, selection.hosts, before, tokens_of)
    push.read_check_ins()
    report_changes(push, before, goals)
    comparison = review(push, before, goals)
    if comparison.refusals and not force:
        raise FleetError(f"Nothing was changed. {' '.join(comparison.refusals)}", GOING_BACK_FIX)
    report.warn(*comparison.refusals)
    _record(push, goals, comparison)
    desired = before | apply_changes(db, deploy_changes(context, before, goals))
    rollout = StagedRollout(push, selection, goals, force=force, accept_denials=accept_denials)

    def mark_halted(reason: str) -> None:
        for key in entries_to_halt(context, before, desired, rollout.tally.switched):
            halt(db, key, desired[key].release, reason)

    try:
        rollout.run()
    except Halt as halted:
        if halted.undo:
            mark_halted(halted.reason)
    except (KeyboardInterrupt, FleetError):
        # Otherwise `--pending` would carry on with a deploy that somebody stopped.
        mark_halted(report.halted or "The deploy was interrupted.")
        raise
    alone = sum(has_own_release(desired, host) for host in selection.hosts)
    if alone and not report.halted:
        report.notes.append(
            f"Other hosts were left out, so the release was chosen for {counted(alone, 'host')} alone."
            " A deploy to the whole inventory brings it to the rest; `fleet rollback` takes it back."
        )


def review(push: Push, desired: DesiredState, goals: Mapping[str, Goal]) -> Comparison:
    """Warn of what may not be meant, and find whether the deploy would go back."""
    context, comparison = push.context, compare_with_deployed(push, desired, goals)
    origin = comparison.origin
    push.report.origin = {"commit": origin.commit, "dirty": origin.dirty, "fleet_version": origin.fleet_version}
    # A machine outside the inventory may have got its groups from a package.
    real = {group for group, members in context.members.items() if members}
    for label in context.machines.keys() - set(context.members["all"]):
        real.update(context.machines[label].groups if context.is_bound(label) else ())
    push.report.warn(*unused_groups(context.config.groups, real))
    if not comparison.refusals:
        push.report.warn(*comparison.doubts)
    return comparison


def _record(push: Push, goals: Mapping[str, Goal], comparison: Comparison) -> None:
    releases = {goal.release.id: goal.release for goal in goals.values()}
    remember_code(push, releases.values())
    for release in releases.values():
        store_release(push.db, release)
        if release.id not in comparison.keep_origin:
            store_origin(push.db, release.id, push.runtimes, comparison.origin)
    store_last_choice(push.db, goals, comparison.origin.issued)


def deploy_pending(push: Push, tokens_of: TokensOf, *, accept_denials: bool = False) -> None:
    """Send pending hosts their desired release. A halt undoes this run's work, and never changes the desired state."""
    desired = read_desired(push.db)
    selection, goals = pending_goals(push, desired, tokens_of)
    push.report.add(*selection.skipped)
    if goals:
        push.read_check_ins()
        report_changes(push, desired, goals, pending=True)
    with contextlib.suppress(Halt):
        StagedRollout(push, selection, goals, accept_denials=accept_denials).run()
