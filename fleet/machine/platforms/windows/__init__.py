"""Windows, behind `interface.Platform`."""

import sys

assert sys.platform == "win32"

from fleet.machine.layout import Layout
from fleet.machine.platforms import user_secrets
from fleet.machine.platforms.interface import ServiceState
from fleet.machine.platforms.windows import command, files, folders, logon, powershell, security, service, vault

folder_faults = folders.folder_faults
prepare_folders = folders.prepare_folders
remove_folders = folders.remove_folders
distrust = files.distrust
readable_by_all = files.readable_by_all
publish = files.publish
point_current = files.point_current
command_state = command.command_state
add_command = command.add_command
remove_command = command.remove_command
run_hook = powershell.run_hook


def may_install(layout: Layout) -> bool:
    if layout.scope == "user":
        return True
    # Whatever writes to an install asks this first. A file that the admin's own account owned would not be trusted.
    security.create_as_administrators()
    return security.is_administrator()


def service_state(layout: Layout) -> ServiceState:
    return (logon.service_state if layout.scope == "user" else service.service_state)(layout)


def define_service(layout: Layout) -> None:
    (logon.define_service if layout.scope == "user" else service.define_service)(layout)


def restart_service(layout: Layout) -> None:
    (logon.restart_service if layout.scope == "user" else service.restart_service)(layout)


def remove_service(layout: Layout) -> None:
    (logon.remove_service if layout.scope == "user" else service.remove_service)(layout)


def secret_store(layout: Layout) -> str:
    return "Credential Manager"


def secret_names(layout: Layout) -> set[str] | None:
    """In either scope, only the service can tell."""
    return None


def save_secrets(layout: Layout, secrets: dict[str, str | None]) -> None:
    (user_secrets.save_secrets if layout.scope == "user" else vault.save_secrets)(layout, secrets)


def load_secrets(layout: Layout, names: list[str]) -> dict[str, str]:
    return (user_secrets.load_secrets if layout.scope == "user" else vault.load_secrets)(layout, names)


def delete_secrets(layout: Layout) -> None:
    (user_secrets.delete_secrets if layout.scope == "user" else vault.delete_secrets)(layout)
