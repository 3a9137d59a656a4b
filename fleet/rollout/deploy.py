"""`fleet deploy`: choose the releases and roll them out, or bring pending hosts to those already chosen."""

import contextlib

from fleet.errors import FleetError
from fleet.rollout.goals import TokensOf, compiled_goals, pending_selection, stored_goals
from fleet.rollout.plan.deploy import deploy_changes, entries_to_halt, has_own_release
from fleet.rollout.plan.selection import select_unrevoked
from fleet.rollout.push import Push
from fleet.rollout.staged import Halt, StagedRollout
from fleet.store.desired import apply_changes, halt, read_desired, store_release
from fleet.wording import counted


def deploy(push: Push, tokens_of: TokensOf, *, force: bool = False) -> None:
    db, report, context = push.db, push.report, push.context
    selection = select_unrevoked(context, context.hosts)
    report.add(*selection.skipped)
    # A missing account or token must stop the deploy before the desired state changes.
    push.registry.check_shared_account()
    before = read_desired(db)
    goals = compiled_goals(push, selection.hosts, before, tokens_of)
    for release in {goal.release.id: goal.release for goal in goals.values()}.values():
        store_release(db, release)
    desired = before | apply_changes(db, deploy_changes(context, before, goals))
    rollout = StagedRollout(push, selection, goals, force=force)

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


def deploy_pending(push: Push, tokens_of: TokensOf) -> None:
    """Send pending hosts their desired release. A halt undoes this run's work, and never changes the desired state."""
    desired = read_desired(push.db)
    selection = pending_selection(push, desired)
    push.report.add(*selection.skipped)
    goals = stored_goals(push, selection.hosts, desired, tokens_of)
    with contextlib.suppress(Halt):
        StagedRollout(push, selection, goals).run()
