"""Where the logger is, and who logs in. Light to import: no driver."""

from typing import TypedDict


class LoggerAddress(TypedDict):
    # Never with a login.
    uri: str
    database: str
    # The admin's `ca_file`, or "" for the public authorities.
    ca_pem: str


class Credential(TypedDict):
    username: str
    password: str
    auth_source: str
