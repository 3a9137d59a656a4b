"""macOS, behind `interface.Platform`."""

from typing import TYPE_CHECKING

from fleet.machine.files import remove_tree
from fleet.machine.layout import Layout
from fleet.machine.platforms import posix, user_secrets
from fleet.machine.platforms.macos import account, launchd

if TYPE_CHECKING:
    from fleet.machine.platforms.macos.keychain import SealedKeychain

may_install = posix.may_install
distrust = posix.distrust
readable_by_all = posix.readable_by_all
publish = posix.publish
point_current = posix.point_current
command_state = posix.command_state
add_command = posix.add_command
remove_command = posix.remove_command
run_hook = posix.run_hook
service_state = launchd.service_state
define_service = launchd.define_service
restart_service = launchd.restart_service
remove_service = launchd.remove_service


def _account(layout: Layout) -> str | None:
    return account.NAME if posix.is_system_wide(layout) else None


def folder_faults(layout: Layout) -> list[str]:
    return posix.folder_faults(layout, _account(layout))


def prepare_folders(layout: Layout) -> list[str]:
    if _account(layout):
        account.ensure_account(layout)
    return posix.prepare_folders(layout, _account(layout))


def remove_folders(layout: Layout) -> None:
    # The spool goes before its owner, and the runtime last, so that a killed uninstall can be run again.
    remove_tree(layout.state)
    if _account(layout):
        account.remove_account(layout)
    posix.remove_folders(layout)


def _keychain(layout: Layout) -> "SealedKeychain":
    from fleet.machine.platforms.macos.keychain import SealedKeychain

    return SealedKeychain(layout)


def secret_store(layout: Layout) -> str:
    return user_secrets.secret_store(layout) if layout.scope == "user" else "System keychain"


def secret_names(layout: Layout) -> set[str] | None:
    return user_secrets.secret_names(layout) if layout.scope == "user" else _keychain(layout).names()


def save_secrets(layout: Layout, secrets: dict[str, str | None]) -> None:
    if layout.scope == "user":
        return user_secrets.save_secrets(layout, secrets)
    from fleet.machine.platforms.keyrings import StoreKeyring, save_in

    return save_in(StoreKeyring(_keychain(layout)), secrets)


def load_secrets(layout: Layout, names: list[str]) -> dict[str, str]:
    if layout.scope == "user":
        return user_secrets.load_secrets(layout, names)
    from fleet.machine.platforms.keyrings import StoreKeyring, load_from

    return load_from(StoreKeyring(_keychain(layout)), names)


def delete_secrets(layout: Layout) -> None:
    if layout.scope == "user":
        user_secrets.delete_secrets(layout)
    else:
        _keychain(layout).delete_all()
