"""What the stores that we implement ourselves share: `secrets/files.py` and the macOS System keychain."""

from typing import Protocol

from fleet.machine.platforms.interface import SecretStore


class ItemStore(SecretStore, Protocol):
    """A store of single items, for which `keyring` has no backend of its own."""

    def read(self, name: str) -> str | None:
        """None where the item is missing or damaged, or was encrypted by another host."""

    def write(self, name: str, value: str) -> None: ...

    def delete(self, name: str) -> None: ...

    def save(self, secrets: dict[str, str | None]) -> None:
        from fleet.machine.platforms.secrets.keyrings import StoreKeyring, save_in

        save_in(StoreKeyring(self), secrets)

    def load(self, names: list[str]) -> dict[str, str]:
        from fleet.machine.platforms.secrets.keyrings import StoreKeyring, load_from

        return load_from(StoreKeyring(self), names)
