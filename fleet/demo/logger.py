"""The demo's logger: a real mongod, set up as `fleet logger setup` would."""

import secrets
from pathlib import Path
from urllib.parse import urlsplit

from fleet.config.compile import logger_address
from fleet.config.load import load_config
from fleet.demo.mongod import free_port, start_mongod
from fleet.demo.project import mongod_pid, write_project
from fleet.errors import UsageError
from fleet.formats.address import Credential
from fleet.formats.uri import with_login
from fleet.store.accounts import create_first_admin
from fleet.store.login import open_as, save_login
from fleet.store.setup import set_up


def start_logger(folder: Path) -> str:
    """Write the project unless an earlier demo did, and have its logger running. Returns the logger's URI."""
    login_file = folder / "logger" / "admin-login"
    is_new = not login_file.exists()
    if is_new:
        write_project(folder, free_port())
    config = load_config(folder / "fleet.yaml")
    address = logger_address(config)
    where = urlsplit(address.uri)
    if where.hostname != "127.0.0.1" or not where.port or not config.logger:
        raise UsageError(f"{folder / 'fleet.yaml'} no longer names the demo's logger.", "Give --dir a new folder.")
    if not mongod_pid(folder):
        start_mongod(folder / "logger", where.port)
    if is_new:
        password = secrets.token_urlsafe(24)
        create_first_admin(address.uri, "admin", password)
        login = with_login(address.uri, Credential("admin", password))
        with open_as(login, address) as db:
            set_up(db, config.logger.retention_days)
        save_login(address, login_file, login)
    return address.uri
