"""`fleet logger rotate`."""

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
    probe_timeout: ProbeTimeoutOption = PROBE_TIMEOUT,
    as_json: JsonOption = False,
) -> None:
    """Replace the machines' credentials. A sleeping machine keeps its own until a deploy reaches it."""
    with pushing(ReportPrinter(as_json=as_json), config_file, inventory, limit, access, probe_timeout) as push:
        from fleet.rollout.rotate import rotate

        rotate(push)
