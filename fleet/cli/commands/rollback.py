"""`fleet rollback`."""

from typing import Annotated

import typer

from fleet.cli.access import with_access
from fleet.cli.options import ConfigOption, InventoryOption, LimitOption
from fleet.cli.pushing import PROBE_TIMEOUT, ProbeTimeoutOption, ReportPrinter, pushing
from fleet.rollout.ansible.command import Access
from fleet.terminal.output import JsonOption


@with_access
def run(
    access: Access,
    config_file: ConfigOption = None,
    inventory: InventoryOption = None,
    limit: LimitOption = None,
    further: Annotated[
        bool, typer.Option("--further", help="Go back another release, although the last rollback has not reached all.")
    ] = False,
    probe_timeout: ProbeTimeoutOption = PROBE_TIMEOUT,
    as_json: JsonOption = False,
) -> None:
    """Return to the release and runtime before the last deploy. `deploy --pending` then brings those that slept."""
    with pushing(ReportPrinter(as_json=as_json), config_file, inventory, limit, access, probe_timeout) as push:
        from fleet.rollout.rollback import rollback

        rollback(push, further=further)
