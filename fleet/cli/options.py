"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="The configuration. [default: ./fleet.yaml]")
]
InventoryOption = Annotated[
    str | None, typer.Option("--inventory", "-i", help="An Ansible inventory, instead of the one in fleet.yaml.")
]
LimitOption = Annotated[str | None, typer.Option("--limit", "-l", help="Only the hosts that match this pattern.")]
