"""Setting the desired state without a deploy."""

from fleet.store.client.connection import logger_time
from fleet.store.desired import Choose, apply_changes, store_release


def set_desired(db, profile, release, runtimes, *, issued=0):
    store_release(db, release)
    choice = Choose(profile, release.id, runtimes, issued or int(logger_time(db).timestamp()))
    return apply_changes(db, [choice])[profile]
