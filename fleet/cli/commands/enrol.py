"""`fleet logger enrol`."""

import sys
from typing import Annotated

import typer

from fleet.cli.options import ConfigOption
from fleet.config.load import load_settings
from fleet.formats.install_paths import OsName
from fleet.terminal.output import say


def run(
    script: Annotated[
        OsName | None, typer.Option(help="Print a script for the MDM to run on this system, instead of the bare URI.")
    ] = None,
    config_file: ConfigOption = None,
) -> None:
    """Make an insert-only credential for machines that an MDM installs, and print it once."""
    from fleet.packaging.mdm.enrolment import create_enrolment

    name, is_shared, content = create_enrolment(load_settings(config_file), script)
    sys.stdout.buffer.write(content)
    sys.stdout.flush()
    if is_shared:
        note = f"This is the shared account {name}."
    else:
        note = f"Made {name}. `fleet logger revoke {name}` ends it, for every machine that has it."
    say(f"{note} It is a secret: keep it only in the MDM.", "yellow", err=True)
