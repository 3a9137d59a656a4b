"""Reading all that the judgement needs from the logger. It never writes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import cache

from fleet.config.compile import compile_release, policy_groups, profile_name
from fleet.config.host import Host
from fleet.config.schema import Config
from fleet.durations import parse_duration
from fleet.health.faults import Evidence
from fleet.health.judge import GONE, Known, Profile, ProfileOf, judge_fleet
from fleet.health.verdict import Survey
from fleet.store.checkins import CheckIn, find_clones, latest_check_ins, newest_check_in
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.desired import read_desired, read_progress
from fleet.store.registry import Machine, list_machines
from fleet.trail.filters import Filter
from fleet.trail.search import stream_events

# Long enough to be seen after a weekend. `fleet audit` shows a loss for as long as it keeps the trail.
LOSSES_COUNT_FOR = timedelta(days=3)
CLONES_COUNT_FOR = timedelta(days=1)


def survey_fleet(db: Database, config: Config, hosts: Sequence[Host] | None, *, limited: bool = False) -> Survey:
    silent_after = parse_duration(config.verify.silent_after)
    return judge_fleet(read_known(db), hosts, profiles_in(config), silent_after, limited=limited)


@driver_errors()
def read_known(db: Database) -> Known:
    machines = list_machines(db)
    keys = {machine.id: machine.public_key for machine in machines if machine.state not in GONE}
    # The search for clones is the server's work, and checking signatures is ours.
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(find_clones, db, keys, logger_time(db) - CLONES_COUNT_FOR)
        latest = latest_check_ins(db, keys)
    now, clones = logger_time(db), search.result()
    uninstalls = {
        entry.record.machine: entry.record.received
        for batch in stream_events(db, Filter(event="uninstall"))
        for entry in batch
        if entry.trust == "sound" and entry.record.received
    }
    evidence = []
    for machine in machines:
        check_in = latest.get(machine.id)
        losses = _new_losses(db, machine, check_in, now)
        evidence.append(Evidence(machine, check_in, clones.get(machine.id, ()), *losses, uninstalls.get(machine.id)))
    return Known(now, evidence, read_desired(db), read_progress(db))


def profiles_in(config: Config) -> ProfileOf:
    @cache
    def profile(*groups: str) -> Profile:
        return Profile(profile_name(groups), compile_release(config, groups).id)

    return lambda groups: profile(*policy_groups(config, groups))


def _new_losses(db: Database, machine: Machine, latest: CheckIn | None, now: datetime) -> tuple[int, int]:
    """A machine's totals never fall, so by themselves one bad day would keep it degraded for good."""
    health = latest and latest.health
    if not latest or not health or not (health.dropped or health.rejected):
        return 0, 0
    earlier = newest_check_in(db, machine.id, machine.public_key, before=now - LOSSES_COUNT_FOR)
    if earlier and earlier.health and earlier.epoch == latest.epoch:
        return health.dropped - earlier.health.dropped, health.rejected - earlier.health.rejected
    return health.dropped, health.rejected
