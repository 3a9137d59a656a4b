"""The hosts of an Ansible inventory, as Ansible itself reads it."""

import sys
from pathlib import Path

from fleet.config.host import Host
from fleet.config.settings import Settings
from fleet.rollout.ansible.command import Access
from fleet.rollout.ansible.transport import start_ansible


def load_hosts(
    inventory: str, limit: str | None = None, access: Access | None = None, project: Path | None = None
) -> list[Host]:
    """The hosts within `limit`, by name. `project` is the folder of fleet.yaml, which may hold an ansible.cfg."""
    with start_ansible(access, project) as ansible:
        ansible.load(inventory, limit)
        return ansible.inventory().hosts


def expected_hosts(
    config: Settings, inventory: str | None, limit: str | None, access: Access | None
) -> list[Host] | None:
    """The inventory's hosts, or None on Windows or with an MDM alone. An inventory that was named must exist."""
    absent = not config.names_inventory and not Path(config.inventory).exists()
    if inventory is None and limit is None and (absent or sys.platform == "win32"):
        return None
    return load_hosts(inventory or config.inventory, limit, access, config.folder)
