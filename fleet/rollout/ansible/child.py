"""`ansible-playbook` from fleet's own environment, which pipx and `uv tool` do not put on PATH."""

import gc
import getpass
import os
import sys
import sysconfig
from typing import Any

from fleet.rollout.ansible.line import ask


def _ask_password(prompt: str = "", stream: object = None) -> str:
    return str(ask("password", prompt=prompt))


def _spare_needless_copies() -> None:
    """To guard its cache Ansible copies all that it reads, even a large inventory that it does not cache."""
    from ansible.parsing.dataloader import DataLoader

    load = DataLoader.load_from_file

    def load_from_file(*arguments: Any, **options: Any) -> Any:
        return load(*arguments, **(options | {"unsafe": True} if options.get("cache") == "none" else options))

    DataLoader.load_from_file = load_from_file


def main() -> None:
    os.environ.update(ask("started", pid=os.getpid()))
    # Ansible has no terminal here, so fleet asks whatever a flag or ansible.cfg makes it ask.
    getpass.getpass = _ask_password
    # Ansible finds its SSH password helper beside its own program.
    sys.argv[0] = os.path.join(sysconfig.get_path("scripts"), "ansible-playbook")
    # A collection in a forked worker would copy every page of this process.
    os.register_at_fork(after_in_child=gc.disable)
    # Until the inventory is loaded, which makes no garbage. The lookup fleet_round turns it on again.
    gc.disable()
    from ansible.cli.playbook import main as ansible_playbook

    _spare_needless_copies()
    # Fleet has been reading its configuration meanwhile.
    if arguments := ask("arguments"):
        ansible_playbook([sys.argv[0], *arguments])


if __name__ == "__main__":
    main()
