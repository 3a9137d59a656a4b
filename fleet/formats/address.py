"""Where the logger is, and who logs in. Light to import: no driver."""

from msgspec import Struct


class LoggerAddress(Struct, frozen=True, omit_defaults=True):
    """Part of a release, so see `Release` before adding a field."""

    # Never with a login.
    uri: str
    database: str
    # The admin's `ca_file`, or "" for the public authorities.
    ca_pem: str


class Credential(Struct, frozen=True):
    username: str
    password: str
    auth_source: str = "admin"

    def __repr__(self) -> str:
        return f"Credential(username={self.username!r}, auth_source={self.auth_source!r})"
