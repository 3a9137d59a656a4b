"""Asking each host for doctor's checks, over Ansible."""

from fleet.config.host import Host
from fleet.config.settings import Settings
from fleet.rollout.ansible.command import Access
from fleet.rollout.ansible.transport import start_ansible
from fleet.rollout.results import HostResult
from fleet.rollout.transport import STATUS


def ask_hosts(
    config: Settings, inventory: str | None, limit: str | None, access: Access | None = None
) -> list[tuple[Host, HostResult]]:
    """Each host with its result: `unreachable`, `failed` or `unchanged`, with no answer if fleet is not installed."""
    with start_ansible(access, config.folder) as ansible:
        ansible.load(inventory or config.inventory, limit, config.forks)
        hosts = ansible.inventory().hosts
        results = ansible.run({host.name: STATUS for host in hosts})
    return [(host, results[host.name]) for host in hosts]
