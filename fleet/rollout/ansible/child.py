"""`ansible-playbook` from fleet's own environment, which pipx and `uv tool` do not put on PATH."""

import gc
import getpass
import os
import sys
import sysconfig
from typing import Any

from fleet.rollout.ansible.channel import ask


def _ask_password(prompt: str = "", stream: object = None) -> str:
    return str(ask("password", prompt=prompt))


def _skip_inventory_copy() -> None:
    """Stop Ansible from deep-copying files that it does not cache, which is slow for a large inventory."""
    from ansible.parsing.dataloader import DataLoader

    load = DataLoader.load_from_file

    def load_from_file(*arguments: Any, **options: Any) -> Any:
        return load(*arguments, **(options | {"unsafe": True} if options.get("cache") == "none" else options))

    DataLoader.load_from_file = load_from_file


def main() -> None:
    os.environ.update(ask("started", pid=os.getpid()))
    # Ansible has no terminal here, so its password prompts are passed to fleet.
    getpass.getpass = _ask_password
    # Ansible finds its SSH password helper beside its own program.
    sys.argv[0] = os.path.join(sysconfig.get_path("scripts"), "ansible-playbook")
    # A garbage collection in a forked worker would copy every page of this process.
    os.register_at_fork(after_in_child=gc.disable)
    # Loading the inventory makes no garbage. The lookup fleet_round turns collection on again.
    gc.disable()
    from ansible.cli.playbook import main as ansible_playbook

    _skip_inventory_copy()
    # Fleet has been reading its configuration meanwhile.
    if arguments := ask("arguments"):
        ansible_playbook([sys.argv[0], *arguments])


if __name__ == "__main__":
    main()
