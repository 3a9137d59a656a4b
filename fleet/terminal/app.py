"""Running a command line: `--version`, errors without a traceback, and the exit status."""

import errno
import gc
import os
import sys
from collections.abc import Callable

import typer

from fleet import __version__
from fleet.errors import FleetError
from fleet.terminal.output import print_error


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fleet {__version__} (cursor-fleet)")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    """Holds the options that come before a command."""


def new_app(summary: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help=summary)(_root)
    return app


def run_app(build: Callable[[list[str]], typer.Typer], arguments: list[str]) -> None:
    """`build` gets the name of the command that was asked for, if any, so that it can import that one alone."""
    # Imports and batches of records make many objects and almost no cycles. So look for those seldom.
    gc.set_threshold(100_000)
    if sys.platform == "win32":  # A pipe or a file would get the ANSI code page, which lacks most scripts.
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # type: ignore[union-attr]
    asked = [word for word in arguments if not word.startswith("-")][:1]
    try:
        build(asked)(arguments, prog_name="fleet")
    except FleetError as error:
        _fail(error)
    except BrokenPipeError:
        _discard_output()  # `fleet events | head` is no failure.
    except OSError as error:
        if error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT):
            _discard_output()
            _fail(FleetError(f"The output could not be written: {error.strerror}.", "Free some space."))
        if error.filename is None:
            raise
        _fail(FleetError(f"{error.filename}: {error.strerror}.", "Check the path, its permissions and the free space."))


def _discard_output() -> None:
    """Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(error: FleetError) -> None:
    print_error(error)
    sys.exit(error.exit_code)
