"""The secrets that an MDM gives the machines that it installs: an insert-only login, and the webhooks' tokens."""

import secrets
from typing import NamedTuple

from fleet.config.compile import logger_address
from fleet.config.settings import Settings
from fleet.config.tokens import given_tokens
from fleet.formats.install_paths import OsName
from fleet.formats.uri import with_login
from fleet.packaging.mdm.scripts import credential_script
from fleet.store.accounts import create_machine_account, shared_credential
from fleet.store.login import open_logger


class Enrolment(NamedTuple):
    # The shared account's user name, or else the name by which the new account is revoked.
    name: str
    is_shared: bool
    # Bytes, so that a Windows workstation does not give a shell script CRLF.
    content: bytes

    def __repr__(self) -> str:
        return f"Enrolment(name={self.name!r})"


def create_enrolment(config: Settings, script_for: OsName | None) -> Enrolment:
    """Make the secrets for an MDM: one on each line, or a script that leaves them for the package on that system."""
    address = logger_address(config)
    assert config.logger
    tokens = given_tokens(webhook.name for webhook in config.webhooks if webhook.token)
    is_shared = config.logger.accounts == "shared"
    if is_shared:
        credential = shared_credential(address, config.logger.login_file)
        name = credential.username
    else:
        name = f"enrolment-{secrets.token_hex(3)}"
        with open_logger(address, config.logger.login_file) as db:
            credential = create_machine_account(db, name)
    lines = [with_login(address.uri, credential)]
    lines += [f"token:{webhook}={token}" for webhook, token in tokens.items()]
    content = credential_script(script_for, lines) if script_for else "\n".join([*lines, ""]).encode()
    return Enrolment(name, is_shared, content)
