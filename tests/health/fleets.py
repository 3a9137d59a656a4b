"""Snapshots to evaluate, without a logger."""

import hashlib
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from fleet.config.host import Host
from fleet.formats.checkin import Health
from fleet.formats.codec import from_document
from fleet.health.evaluate import evaluate_fleet
from fleet.health.results import Profile
from fleet.health.snapshot import FleetSnapshot, MachineSnapshot
from fleet.store.checkins import CheckIn
from fleet.store.desired import Desired
from fleet.store.registry import Machine

NOW = datetime(2027, 1, 4, 12, tzinfo=UTC)
DAY = timedelta(days=1)
DESIRED = Desired("all", "r1", {"linux-x86_64": "t1"}, int((NOW - DAY).timestamp()), "admin", False, "", [])
HEALTHY = {"release": "r1", "runtime": "t1", "os": "linux", "arch": "x86_64", "hook_test_age_s": 20}


def machine(label="dev-01", state="bound", *, key="", since=NOW - 30 * DAY, **facts):
    own_id = hashlib.sha256((key or label).encode()).hexdigest()[:32]
    known = Machine(own_id, "", label, label, [], "linux", "x86_64", "", state, state != "unconfirmed", since)
    return replace(known, **facts)


def reporting(known=None, *, ago=timedelta(minutes=1), **health):
    known = known or machine()
    said = {**HEALTHY, "host": known.host, "label": known.label, "groups": known.groups, **health}
    return MachineSnapshot(known, CheckIn(NOW - ago, "epoch", from_document(said, Health)))


def fleet_of(*snapshot, desired=(DESIRED,), progress=()):
    return FleetSnapshot(NOW, snapshot, {each.profile: each for each in desired}, progress)


def profiles(compiled="r1"):
    return lambda groups: Profile("contractors", "c1") if "contractors" in groups else Profile("all", compiled)


def evaluated(*snapshot, hosts=("dev-01",), compiled="r1", limited=False, **known):
    inventory = hosts and [host if isinstance(host, Host) else Host(host, []) for host in hosts]
    return evaluate_fleet(fleet_of(*snapshot, **known), inventory, profiles(compiled), 7 * DAY, limited=limited)


def states(report):
    return [(health.name, health.state) for health in report.machines]
