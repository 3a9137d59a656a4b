"""`fleet rollback`: choose what each host was meant to have before the last deploy, and bring all to it at once."""

from fleet.rollout.changes import report_changes
from fleet.rollout.goals import stored_goals
from fleet.rollout.held_code import vetted_goals
from fleet.rollout.plan.deploy import next_issued
from fleet.rollout.plan.rollback import plan_rollback
from fleet.rollout.push import Push
from fleet.store.client.connection import logger_time
from fleet.store.deploys import store_last_choice
from fleet.store.desired import apply_changes, changed_entry, read_desired
from fleet.wording import counted


def rollback(push: Push, *, further: bool = False) -> None:
    db, report, desired = push.db, push.report, read_desired(push.db)
    issued = next_issued(desired, logger_time(db))
    hosts, changes = plan_rollback(push.context, desired, issued, further=further)
    # Checked before the desired state changes. Machines keep the tokens of their earlier webhooks.
    planned = desired | {change.key: changed_entry(desired.get(change.key), change, "") for change in changes}
    goals = vetted_goals(push, stored_goals(push, hosts, planned, lambda _: {}))
    push.read_check_ins()
    report_changes(push, desired, goals)
    if changes:
        store_last_choice(db, hosts, issued)
        goals = {host: goal._replace(issued=max(goal.issued, issued)) for host, goal in goals.items()}
    else:
        report.notes.append("This continued the last rollback. `fleet rollback --further` goes back another release.")
    apply_changes(db, changes)
    report.expect(list(goals))
    report.on_step(f"Rolling back {counted(len(hosts), 'host')}")
    try:
        push.send(push.install_jobs(goals, goals))
    finally:
        push.save_progress(hosts, goals)
