"""`fleet rollback`: choose what each host was meant to have before the last deploy, and bring all to it at once."""

from fleet.rollout.goals import stored_goals
from fleet.rollout.plan.deploy import next_issued
from fleet.rollout.plan.rollback import plan_rollback
from fleet.rollout.push import Push
from fleet.store.client.connection import logger_time
from fleet.store.desired import apply_changes, read_desired
from fleet.wording import counted


def rollback(push: Push, *, further: bool = False) -> None:
    db, report, desired = push.db, push.report, read_desired(push.db)
    hosts, changes = plan_rollback(push.context, desired, next_issued(desired, logger_time(db)), further=further)
    if not changes:
        report.notes.append("This continued the last rollback. `fleet rollback --further` goes back another release.")
    apply_changes(db, changes)
    # Machines keep the tokens of their earlier webhooks.
    goals = stored_goals(push, hosts, read_desired(db), lambda _: {})
    report.expect(hosts)
    report.on_step(f"Rolling back {counted(len(hosts), 'host')}")
    try:
        push.send(push.install_jobs(hosts, goals))
    finally:
        push.save_progress(hosts, goals)
