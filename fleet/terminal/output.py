"""Printing. Prompts, commands, paths and host names are untrusted, so all text goes through `plain`."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from fleet.errors import FleetError
from fleet.wording import plain

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def say(text: object = "", color: str | None = None, *, bold: bool = False, err: bool = False) -> None:
    """Print our own lines. Pass any untrusted part through `plain` first, or its newlines are kept."""
    typer.secho("\n".join(map(plain, str(text).split("\n"))), fg=color, bold=bold or None, err=err)


def caution(text: str) -> None:
    say(f"Caution: {plain(text)}", "yellow", err=True)


def print_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2, default=str) + "\n")


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    colors: dict[str, str] | None = None,
    continuing: Sequence[int] = (),
) -> list[int]:
    """Aligned columns that never wrap or cut, so that a pipe gets whole values. `colors` maps a cell to its colour.

    To add rows under a table, pass the widths that it returned as `continuing`.
    """
    from rich.cells import cell_len

    lines = [list(headers), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    widths = list(map(max, widths, continuing or widths))
    for number, line in list(enumerate(lines))[bool(continuing) :]:
        cells = (
            (typer.style(cell, fg=colors[cell]) if colors and cell in colors else cell) + " " * (width - cell_len(cell))
            for cell, width in zip(line, widths, strict=True)
        )
        typer.secho("  ".join(cells).rstrip(), bold=True if number == 0 else None)
    return widths


def print_error(error: FleetError) -> None:
    say(f"Error: {error.cause}", "red", err=True)
    if error.fix:
        say(f"Fix: {error.fix}", err=True)
