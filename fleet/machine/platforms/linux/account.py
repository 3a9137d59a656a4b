"""The system account that the worker runs as."""

import grp
import subprocess

from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.platforms.posix.daemon import SYSTEM_PATH
from fleet.machine.platforms.posix.files import account_ids
from fleet.machine.users import SERVICE_ACCOUNTS

NAME = SERVICE_ACCOUNTS["linux"]


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env={"PATH": SYSTEM_PATH}
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", f"{command[0]} is not installed")


def ensure_account(layout: Layout) -> None:
    if account_ids(NAME):
        return
    try:
        # An account that was removed may have left its group. By name: a directory server may not list its groups.
        group = ["--gid", grp.getgrnam(NAME).gr_name]
    except KeyError:
        group = ["--user-group"]
    home = ["--no-create-home", "--home-dir", "/nonexistent"]
    done = _run("useradd", "--system", *group, *home, "--shell", "/usr/sbin/nologin", NAME)
    if done.returncode:
        raise FleetError(
            f"The service's account could not be made: {done.stderr.strip()}",
            f"Make a system account named {NAME}, with no login, and install again.",
        )


def remove_account(layout: Layout) -> None:
    if account_ids(NAME):
        _run("userdel", NAME)
