"""The fleet's health by its check-ins, for `fleet verify`, the dashboard and `deploy --pending`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache

from fleet.config.compile import compile_release, policy_groups, profile_name
from fleet.config.host import Host
from fleet.config.schema import Config
from fleet.durations import parse_duration
from fleet.health.evaluate import Profile, ProfileOf, evaluate_fleet
from fleet.health.results import FleetHealth
from fleet.health.snapshot import read_snapshot
from fleet.store.client.connection import Database


def verify_fleet(
    db: Database,
    config: Config,
    read_hosts: Callable[[], Sequence[Host] | None],
    *,
    silent_after: timedelta | None = None,
    limited: bool = False,
) -> FleetHealth:
    """Reads the logger and evaluates every machine. `silent_after` replaces the setting in fleet.yaml."""
    if silent_after is None:
        silent_after = parse_duration(config.verify.silent_after)
    # Ansible reads the inventory in a process of its own, so we check signatures meanwhile.
    with ThreadPoolExecutor(1) as pool:
        snapshot = pool.submit(read_snapshot, db)
        hosts = read_hosts()
    return evaluate_fleet(snapshot.result(), hosts, profiles_in(config), silent_after, limited=limited)


def profiles_in(config: Config) -> ProfileOf:
    """Looks up the profile for a host's groups. Each profile is compiled once."""

    @cache
    def profile(*groups: str) -> Profile:
        return Profile(profile_name(groups), compile_release(config, groups).id)

    return lambda groups: profile(*policy_groups(config, groups))
