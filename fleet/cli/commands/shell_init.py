"""`fleet shell-init`."""

import sys
from typing import Annotated

import typer

from fleet.packaging.levels.automatic import Shell, shell_hook


def run(shell: Annotated[Shell, typer.Argument(help="The shell to print it for.")]) -> None:
    """Print a shell hook that installs the project hooks on entering a git repository.

    Save it to a file that your shell reads at start. To cover every project, `fleet install --scope user` is simpler.
    """
    sys.stdout.write(shell_hook(shell))
