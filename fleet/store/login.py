"""Where a workstation keeps its logins to the logger. Each is a full URI."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from fleet.errors import FleetError, UsageError
from fleet.formats.address import Credential, LoggerAddress
from fleet.formats.uri import parse_uri, with_login, without_login
from fleet.store.client.collections import SETTINGS
from fleet.store.client.connection import Database, LoginRefused, connect_uri
from fleet.store.setup import read_settings

# own: this admin's or analyst's. shared: the ready-made insert-only account that every machine gets.
Whose = Literal["own", "shared"]
VARIABLES: dict[Whose, str] = {"own": "FLEET_LOGGER_URI", "shared": "FLEET_SHARED_URI"}
KEYRING_SERVICE = "cursor-fleet-logger"
TIMEOUT_S = 10
POOL_SIZE = 8


@contextmanager
def open_logger(address: LoggerAddress, login_file: Path | None) -> Iterator[Database]:
    """As the admin or analyst. The logger has answered, and is set up, by the time this yields."""
    with open_as(load_login(address, login_file), address) as db:
        read_settings(db)
        yield db


@contextmanager
def open_as(login: str, address: LoggerAddress) -> Iterator[Database]:
    with connect_uri(login, address, TIMEOUT_S, maxPoolSize=POOL_SIZE) as db:
        yield db


def working_login(address: LoggerAddress, username: str, password: str) -> str:
    """The URI with which this user gets in: a server's own users are in `admin`, and those that we add are not."""
    usual, ours = (
        with_login(address.uri, Credential(username, password, source))
        for source in (dict(parse_uri(address.uri).options).get("authsource", "admin"), address.database)
    )
    with suppress(LoginRefused), open_as(usual, address) as db:
        login_name(db)
        return usual
    return ours


def is_open_to_anyone(login: str, address: LoggerAddress) -> bool:
    """A mongod that runs without access control takes logins, yet asks for none."""
    with suppress(LoginRefused), open_as(without_login(login), address) as db:
        db[SETTINGS].find_one()
        return True
    return False


def login_name(db: Database) -> str:
    """Who the logger takes us for."""
    users = db.command("connectionStatus")["authInfo"]["authenticatedUsers"]
    return str(users[0]["user"]) if users else ""


def load_login(address: LoggerAddress, login_file: Path | None, whose: Whose = "own") -> str:
    if login := os.environ.get(VARIABLES[whose]):
        return login
    command = "fleet logger login" + (" --shared" if whose == "shared" else "")
    fix = f"Run `{command}`, or set {VARIABLES[whose]} to a full URI with the login."
    if login_file:
        return _read_private(_file_for(login_file, whose), fix)
    with _keyring_errors(whose):
        import keyring

        login = keyring.get_password(KEYRING_SERVICE, _entry(address, whose))
    if not login:
        raise UsageError(f"This workstation's keyring has no login for {_entry(address, whose)}.", fix)
    return login


def save_login(address: LoggerAddress, login_file: Path | None, login: str, whose: Whose = "own") -> str:
    """Says where it went."""
    if login_file:
        path = _file_for(login_file, whose)
        _write_private(path, login)
        return str(path)
    with _keyring_errors(whose):
        import keyring

        keyring.set_password(KEYRING_SERVICE, _entry(address, whose), login)
        # Some backends take a password and keep nothing.
        if keyring.get_password(KEYRING_SERVICE, _entry(address, whose)) != login:
            raise keyring.errors.PasswordSetError("it did not keep the login")
    return "this workstation's keyring"


def _entry(address: LoggerAddress, whose: Whose) -> str:
    return f"{parse_uri(address.uri).hosts}/{address.database}" + (" (shared)" if whose == "shared" else "")


def _file_for(login_file: Path, whose: Whose) -> Path:
    return login_file.with_name(f"{login_file.name}.shared") if whose == "shared" else login_file


@contextmanager
def _keyring_errors(whose: Whose) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Backends let D-Bus and Win32 errors through.
        cause = "there is none" if type(error).__name__ == "NoKeyringError" else str(error)
        raise UsageError(
            f"Could not use this workstation's keyring: {cause}.",
            f"Unlock it, or set {VARIABLES[whose]} to a full URI with the login, or set logger.login_file.",
        ) from None


def _read_private(path: Path, fix: str) -> str:
    try:
        if sys.platform != "win32" and path.stat().st_mode & 0o077:
            raise UsageError(f"Other users have access to the login in {path}.", f"Run `chmod 600 {path}`.")
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UsageError(f"Could not read the login in {path}: {error.strerror}.", fix) from None


def _write_private(path: Path, login: str) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(login + "\n")
        os.replace(temporary, path)
    except OSError as error:
        raise FleetError(
            f"Could not write the login to {path}: {error.strerror}.", "Check logger.login_file."
        ) from None
