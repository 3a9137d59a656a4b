"""Reading everything that the evaluation of health needs from the logger. It never writes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import NamedTuple

from fleet.formats.checkin import Health, lacks_hook_test
from fleet.store.checkins import CheckIn, find_clones, latest_check_ins, newest_check_in
from fleet.store.client.connection import Database, driver_errors, logger_time
from fleet.store.desired import Desired, Progress, read_desired, read_progress, release_modes
from fleet.store.live_findings import LiveFinding, read_live_findings
from fleet.store.registry import Machine, list_machines
from fleet.trail.filters import Filter
from fleet.trail.search import stream_events

# How long lost records keep a machine degraded: enough to be seen after a weekend.
# `fleet audit` shows a loss for as long as it keeps the trail.
LOSSES_COUNT_FOR = timedelta(days=3)
CLONES_COUNT_FOR = timedelta(days=1)
# How long a service that has started or woken may take to pass the test.
HOOK_TEST_GRACE = timedelta(minutes=1)
# The states of a key that no machine holds any more.
GONE = ("uninstalled", "replaced")


class MachineSnapshot(NamedTuple):
    """What the logger holds about one machine's key."""

    machine: Machine
    # The newest one with a valid signature.
    check_in: CheckIn | None = None
    # The host names of the machines that share this key.
    clones: Sequence[str] = ()
    # The records that it lost within LOSSES_COUNT_FOR.
    newly_dropped: int = 0
    newly_rejected: int = 0
    # When it last recorded its own uninstall. The registry does not learn of one done by an MDM or a developer.
    uninstalled: datetime | None = None
    # The newest one from HOOK_TEST_GRACE before `check_in`. It is read only if `check_in` lacks a hook test.
    earlier_check_in: CheckIn | None = None


class FleetSnapshot(NamedTuple):
    """What the logger holds about the whole fleet."""

    now: datetime
    machines: Sequence[MachineSnapshot]
    desired: Mapping[str, Desired]
    progress: Sequence[Progress]
    # Desired release -> its mode.
    modes: Mapping[str, str] = {}
    # By host name.
    live_findings: Mapping[str, LiveFinding] = {}


@driver_errors()
def read_snapshot(db: Database) -> FleetSnapshot:
    machines = list_machines(db)
    keys = {machine.id: machine.public_key for machine in machines if machine.state not in GONE}
    # The server searches for clones while we check signatures.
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
    snapshots = []
    for machine in machines:
        check_in = latest.get(machine.id)
        losses = _new_losses(db, machine, check_in, now)
        uninstalled, earlier = uninstalls.get(machine.id), _earlier_check_in(db, machine, check_in, now)
        snapshots.append(MachineSnapshot(machine, check_in, clones.get(machine.id, ()), *losses, uninstalled, earlier))
    desired = read_desired(db)
    modes = release_modes(db, {chosen.release for chosen in desired.values()})
    return FleetSnapshot(now, snapshots, desired, read_progress(db), modes, read_live_findings(db))


def is_overdue(seen: datetime, health: Health, now: datetime) -> bool:
    """Whether three check-ins were missed since `seen`. Each may come 20% later than the interval says."""
    return (now - seen).total_seconds() * 100 > 3 * 120 * health.interval_s


def _earlier_check_in(db: Database, machine: Machine, latest: CheckIn | None, now: datetime) -> CheckIn | None:
    if latest and latest.health and lacks_hook_test(latest.health) and not is_overdue(latest.seen, latest.health, now):
        return newest_check_in(db, machine.id, machine.public_key, before=latest.seen - HOOK_TEST_GRACE)
    return None


def _new_losses(db: Database, machine: Machine, latest: CheckIn | None, now: datetime) -> tuple[int, int]:
    """The records dropped and rejected lately. The totals never fall, so one bad day would otherwise count for ever."""
    health = latest and latest.health
    if not latest or not health or not (health.dropped or health.rejected):
        return 0, 0
    earlier = newest_check_in(db, machine.id, machine.public_key, before=now - LOSSES_COUNT_FOR)
    if earlier and earlier.health and earlier.epoch == latest.epoch:
        return health.dropped - earlier.health.dropped, health.rejected - earlier.health.rejected
    return health.dropped, health.rejected
