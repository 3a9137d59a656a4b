"""Asking each host for doctor's checks, over Ansible."""

from fleet.config.host import Host
from fleet.config.schema import Config
from fleet.formats.messages import Request
from fleet.rollout.ansible.command import Access
from fleet.rollout.ansible.session import start_ansible
from fleet.rollout.inventory import hosts_of
from fleet.rollout.results import HostResult
from fleet.rollout.visit import CURRENT, Job, visit

STATUS = Job(Request(action="status"), [CURRENT])


def ask_hosts(
    config: Config, inventory: str | None, limit: str | None, access: Access | None = None
) -> list[tuple[Host, HostResult]]:
    """A result is `unreachable`, `failed` or `unchanged`; the last has no answer where fleet is not installed."""
    with start_ansible(access, config.folder) as session:
        session.load(inventory or config.inventory, limit, config.rollout.forks)
        hosts = hosts_of(session)
        results = visit(session, {host.name: STATUS for host in hosts})
    return [(host, results[host.name]) for host in hosts]
