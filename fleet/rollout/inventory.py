"""The hosts of an Ansible inventory, as Ansible itself reads it."""

import sys
from pathlib import Path

from fleet.config.host import Host
from fleet.config.schema import Config
from fleet.rollout.ansible.command import Access
from fleet.rollout.ansible.session import Session, start_ansible


def hosts_of(session: Session) -> list[Host]:
    """The hosts within the session's limit, sorted by name."""
    names, members = session.inventory()
    hosts = {name: Host(name, []) for name in sorted(names)}
    for group in sorted(members.keys() - {"all", "ungrouped"}):
        for name in members[group]:
            if name in hosts:
                hosts[name].groups.append(group)
    return list(hosts.values())


def load_hosts(
    inventory: str, limit: str | None = None, access: Access | None = None, project: Path | None = None
) -> list[Host]:
    """`project` is the folder of fleet.yaml, which may hold an ansible.cfg."""
    with start_ansible(access, project) as session:
        session.load(inventory, limit)
        return hosts_of(session)


def expected_hosts(
    config: Config, inventory: str | None, limit: str | None, access: Access | None
) -> list[Host] | None:
    """None where there is no inventory to read: on Windows, or with an MDM alone. One that was named must be there."""
    absent = "inventory" not in config.model_fields_set and not Path(config.inventory).exists()
    if inventory is None and limit is None and (absent or sys.platform == "win32"):
        return None
    return load_hosts(inventory or config.inventory, limit, access, config.folder)
