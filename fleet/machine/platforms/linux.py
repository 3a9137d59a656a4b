"""Linux: a systemd unit where systemd runs, else a supervised process."""

import os
import subprocess

from fleet.errors import FleetError
from fleet.machine.files import remove_tree
from fleet.machine.layout import Layout
from fleet.machine.platforms import linux_boot, posix, supervised, systemd, user_secrets
from fleet.machine.platforms.interface import ServiceState
from fleet.machine.platforms.secret_files import SYSTEMD_CREDS, SecretFiles, secret_files
from fleet.machine.users import SERVICE_ACCOUNTS

ACCOUNT = SERVICE_ACCOUNTS["linux"]

may_install = posix.may_install
distrust = posix.distrust
readable_by_all = posix.readable_by_all
publish = posix.publish
point_current = posix.point_current
command_state = posix.command_state
add_command = posix.add_command
remove_command = posix.remove_command
run_hook = posix.run_hook


def _account(layout: Layout) -> str | None:
    return ACCOUNT if layout.scope == "enterprise" else None


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env={"PATH": posix.SYSTEM_PATH}
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", f"{command[0]} is not installed")


def _add_account() -> None:
    import grp

    try:
        # An account that was removed may have left its group. By name: a directory server may not list its groups.
        group = ["--gid", grp.getgrnam(ACCOUNT).gr_name]
    except KeyError:
        group = ["--user-group"]
    home = ["--no-create-home", "--home-dir", "/nonexistent"]
    done = _run("useradd", "--system", *group, *home, "--shell", "/usr/sbin/nologin", ACCOUNT)
    if done.returncode:
        raise FleetError(
            f"The service's account could not be made: {done.stderr.strip()}",
            f"Make a system account named {ACCOUNT}, with no login, and install again.",
        )


def folder_faults(layout: Layout) -> list[str]:
    return posix.folder_faults(layout, _account(layout))


def prepare_folders(layout: Layout) -> list[str]:
    if _account(layout) and not posix.account_ids(ACCOUNT):
        _add_account()
    return posix.prepare_folders(layout, _account(layout))


def remove_folders(layout: Layout) -> None:
    # The spool goes before its owner, and the runtime last, so that a killed uninstall can be run again.
    remove_tree(layout.state)
    if _account(layout) and posix.account_ids(ACCOUNT):
        _run("userdel", ACCOUNT)
    posix.remove_folders(layout)


def _may_boot_systemd(layout: Layout) -> bool:
    """An image that is being built, or WSL before systemd is turned on."""
    return layout.scope == "enterprise" and any(os.path.exists(f"{top}/lib/systemd/systemd") for top in ("", "/usr"))


def service_state(layout: Layout) -> ServiceState:
    if systemd.manages(layout):
        if not systemd.is_present(layout):
            return "missing"
        return "outdated" if not systemd.is_defined(layout) else "running" if systemd.is_running(layout) else "stopped"
    if not linux_boot.is_defined(layout) or (_may_boot_systemd(layout) and not systemd.is_defined(layout)):
        return "outdated"
    return "running" if supervised.is_running(layout, kept=True) else "stopped"


def define_service(layout: Layout) -> None:
    if systemd.manages(layout):
        linux_boot.remove(layout)
    else:
        linux_boot.define(layout)
    if systemd.manages(layout) or _may_boot_systemd(layout):
        systemd.write_unit(layout)


def restart_service(layout: Layout) -> None:
    if systemd.manages(layout):
        # The host may have had no systemd when it was last started.
        supervised.stop(layout)
        systemd.restart(layout)
    else:
        supervised.restart(layout, kept=True)


def remove_service(layout: Layout) -> None:
    linux_boot.remove(layout)
    systemd.remove(layout)
    supervised.stop(layout)


def boot_warning(layout: Layout) -> str | None:
    if systemd.manages(layout) or linux_boot.starts_at_boot(layout):
        return None
    return (
        "Nothing on this host starts the service after a restart. Rules hold without it, and events wait. "
        f"Run this as root when it starts, say in a container's entry point: {linux_boot.start_command(layout)}"
    )


def _files(layout: Layout) -> SecretFiles:
    """Credentials came with systemd 250, and so did the program. A container's machine id may not last."""
    return secret_files(layout, encrypted=systemd.manages(layout) and os.path.exists(SYSTEMD_CREDS))


def secret_store(layout: Layout) -> str:
    if layout.scope == "user":
        return user_secrets.secret_store(layout)
    return "systemd credentials" if _files(layout).encrypted else "owner-only files"


def secret_names(layout: Layout) -> set[str] | None:
    return user_secrets.secret_names(layout) if layout.scope == "user" else _files(layout).names()


def save_secrets(layout: Layout, secrets: dict[str, str | None]) -> None:
    if layout.scope == "user":
        user_secrets.save_secrets(layout, secrets)
    else:
        _files(layout).save(secrets)


def load_secrets(layout: Layout, names: list[str]) -> dict[str, str]:
    return user_secrets.load_secrets(layout, names) if layout.scope == "user" else _files(layout).load(names)


def delete_secrets(layout: Layout) -> None:
    secret_files(layout).delete_all()
