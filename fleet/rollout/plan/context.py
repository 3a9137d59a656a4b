"""What a command knows about its hosts when it starts."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fleet.config.compile import policy_groups, profile_name
from fleet.config.host import Host
from fleet.config.settings import Settings
from fleet.errors import FleetError
from fleet.formats.checkin import Health
from fleet.health.desired import DesiredState, choice_for
from fleet.rollout.transport import Inventory
from fleet.store.desired import Desired, Progress
from fleet.store.registry import Machine

# The states of a Progress that are not a HostOutcome.
WAITING, UNINSTALLED = "waiting", "uninstalled"


class Trial(NamedTuple):
    """A release on the hosts of one profile: what a canary proves."""

    profile: str
    release: str


class RolloutContext(NamedTuple):
    config: Settings
    # The hosts that the command is for, by name.
    hosts: Mapping[str, Host]
    # Inventory group -> all its members.
    members: Mapping[str, list[str]]
    # Host -> the key that an admin last confirmed for it.
    machines: Mapping[str, Machine]
    # Host -> where the last rollout left it.
    progress: Mapping[str, Progress]
    # Whether hosts were left out on purpose. A release is then chosen for these hosts alone, not for their profiles.
    is_partial: bool
    # Host -> its last signed check-in before the command. Only commands that send a release read these.
    check_ins: Mapping[str, Health] = {}

    def groups_of(self, host: str) -> list[str]:
        return policy_groups(self.config, self.hosts[host].groups)

    def profile_of(self, host: str) -> str:
        return profile_name(self.groups_of(host))

    def choice_of(self, host: str, desired: DesiredState) -> Desired | None:
        return choice_for(desired, self.hosts[host], self.profile_of(host))

    def is_bound(self, host: str) -> bool:
        return host in self.machines and self.machines[host].state == "bound"

    def is_revoked(self, host: str) -> bool:
        return host in self.machines and self.machines[host].state == "revoked"

    def last_state(self, host: str) -> str:
        return self.progress[host].state if host in self.progress else ""


def make_context(
    config: Settings,
    inventory: Inventory,
    machines: Mapping[str, Machine],
    progress: Iterable[Progress],
    *,
    other_inventory: bool = False,
) -> RolloutContext:
    """`other_inventory` says that the inventory is not fleet.yaml's. It is partial if it lacks a deployed host."""
    hosts = {host.name: host for host in inventory.hosts}
    if not hosts:
        raise FleetError("The inventory has no hosts.", "Add the machines to it.")
    is_limited = len(hosts) < len(inventory.groups["all"])
    context = RolloutContext(
        config, hosts, inventory.groups, machines, {each.host: each for each in progress}, is_limited
    )
    lacks_hosts = other_inventory and any(map(context.is_bound, context.progress.keys() - hosts.keys()))
    return context._replace(is_partial=is_limited or lacks_hosts)
