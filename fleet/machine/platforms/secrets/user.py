"""The user scope's secrets, on any OS: in the user's own keyring, through the stock backend.

The signing key is an owner-only file, as an SSH key is, so that events are signed and spooled while the keyring is
locked or absent.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import SecretStore
from fleet.machine.platforms.secrets.files import secret_files
from fleet.machine.platforms.secrets.names import SIGNING_KEY

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

STORES = {"linux": "Secret Service", "macos": "login keychain", "windows": "Credential Manager"}


class KeyringUnavailable(FleetError):
    """The user's keyring is locked or absent. Rules hold, and events wait in the spool."""


def _secret_service(*, may_prompt: bool) -> "KeyringBackend":
    import secretstorage
    from keyring.backends.SecretService import Keyring

    # The backend would open an unlock dialog, and a service must not do that unasked.
    with contextlib.closing(secretstorage.dbus_init()) as bus:
        if not may_prompt and secretstorage.Collection(bus).is_locked():
            raise PermissionError("it is locked")
    return Keyring()  # type: ignore[no-untyped-call]


def windows_vault() -> "KeyringBackend":
    from keyring.backends.Windows import WinVaultKeyring

    vault = WinVaultKeyring()  # type: ignore[no-untyped-call]
    vault.persist = "local machine"
    return vault


def _stock_backend(layout: Layout, *, may_prompt: bool) -> "KeyringBackend":
    if layout.os == "linux":
        return _secret_service(may_prompt=may_prompt)
    if layout.os == "macos":
        from keyring.backends.macOS import Keyring

        return Keyring()  # type: ignore[no-untyped-call]
    return windows_vault()


@contextlib.contextmanager
def _user_keyring(layout: Layout, *, may_prompt: bool = False) -> Iterator["KeyringBackend"]:
    try:
        yield _stock_backend(layout, may_prompt=may_prompt)
    except Exception as error:  # Each backend has errors of its own, and D-Bus has more.
        raise KeyringUnavailable(
            f"Your keyring ({STORES[layout.os]}) is locked or absent: {str(error).rstrip('.')}.",
            "Rules hold, and events wait in the spool. Unlock or start the keyring; "
            "if it has never held the credential, run `fleet install --scope user` again.",
        ) from error


class UserKeyring(SecretStore):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    @property
    def label(self) -> str:
        return STORES[self._layout.os]

    def names(self) -> set[str] | None:
        """The keyring may be locked, so only the service can tell."""
        return None

    def save(self, secrets: dict[str, str | None]) -> None:
        from fleet.machine.platforms.secrets.keyrings import save_in

        layout = self._layout
        if SIGNING_KEY in secrets:
            secret_files(layout).save({SIGNING_KEY: secrets[SIGNING_KEY]})
        if others := {name: value for name, value in secrets.items() if name != SIGNING_KEY}:
            with _user_keyring(layout, may_prompt=True) as backend:
                if layout.os == "windows":
                    # The vault would keep the old value under a second name.
                    save_in(backend, dict.fromkeys(others))
                save_in(backend, others)

    def load(self, names: list[str]) -> dict[str, str]:
        from fleet.machine.platforms.secrets.keyrings import load_from

        found = secret_files(self._layout).load([SIGNING_KEY] if SIGNING_KEY in names else [])
        if others := [name for name in names if name != SIGNING_KEY]:
            with _user_keyring(self._layout) as backend:
                found |= load_from(backend, others)
        return found

    def delete_all(self) -> None:
        """Delete the signing key. A keyring cannot be listed, so the installer deletes its entries there by name."""
        secret_files(self._layout).delete_all()
