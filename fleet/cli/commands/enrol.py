"""`fleet logger enrol`."""

import secrets
import sys
from typing import Annotated

import typer

from fleet.cli.connect import logger_of
from fleet.cli.options import ConfigOption
from fleet.config.load import load_config
from fleet.formats.install_paths import OsName
from fleet.terminal.output import say


def run(
    script: Annotated[
        OsName | None, typer.Option(help="Print a script for the MDM to run on this system, instead of the bare URI.")
    ] = None,
    config_file: ConfigOption = None,
) -> None:
    """Make an insert-only credential for machines that an MDM installs, and print it once."""
    from fleet.config.compile import compile_release, logger_address
    from fleet.formats.uri import with_login
    from fleet.packaging.mdm.scripts import credential_script
    from fleet.rollout.tokens import webhook_tokens
    from fleet.store.accounts import create_machine_account, shared_credential

    config = load_config(config_file)
    address = logger_address(config)
    if config.logger and config.logger.accounts == "shared":
        credential = shared_credential(address, config.logger.login_file)
        note = f"This is the shared account {credential.username}."
    else:
        name = f"enrolment-{secrets.token_hex(3)}"
        with logger_of(config) as db:
            credential = create_machine_account(db, name)
        note = f"Made {name}. `fleet logger revoke {name}` ends it, for every machine that has it."
    lines = [with_login(address.uri, credential)]
    lines += [f"token:{webhook}={token}" for webhook, token in webhook_tokens(compile_release(config)).items()]
    # As bytes, so that a Windows workstation does not give a shell script CRLF.
    sys.stdout.buffer.write(credential_script(script, lines) if script else "\n".join([*lines, ""]).encode())
    sys.stdout.flush()
    say(f"{note} It is a secret: keep it only in the MDM.", "yellow", err=True)
