"""Reading and writing secrets through any `keyring` backend. Slow to import, so import it where it is needed."""

from collections.abc import Iterable

from keyring.backend import KeyringBackend
from keyring.compat import properties

from fleet.machine.platforms.secrets.items import ItemStore

SERVICE = "cursor-fleet"


def save_in(backend: KeyringBackend, secrets: dict[str, str | None]) -> None:
    for name, value in secrets.items():
        if value is not None:
            backend.set_password(SERVICE, name, value)
        elif backend.get_password(SERVICE, name) is not None:
            backend.delete_password(SERVICE, name)


def load_from(backend: KeyringBackend, names: Iterable[str]) -> dict[str, str]:
    return {name: value for name in names if (value := backend.get_password(SERVICE, name)) is not None}


class StoreKeyring(KeyringBackend):
    """An `ItemStore` as a `keyring` backend. The store is ours alone, so `service` is ignored."""

    def __init__(self, store: ItemStore) -> None:
        # The base class would set attributes from the environment.
        self.store = store

    @properties.classproperty
    def priority(cls) -> float:
        raise RuntimeError("This backend needs its store, so it is never discovered.")

    def get_password(self, service: str, username: str) -> str | None:
        return self.store.read(username)

    def set_password(self, service: str, username: str, password: str) -> None:
        self.store.write(username, password)

    def delete_password(self, service: str, username: str) -> None:
        self.store.delete(username)
