"""`fleet` on the machine's PATH: a shell script in /usr/local/bin."""

import os
import shlex
from pathlib import Path

from fleet.machine.files import content_of, write_atomically
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import CommandState, PathCommand

HEADER = b"# Installed by cursor-fleet."


def _command_script(layout: Layout) -> bytes:
    return b'#!/bin/sh\n%s\nexec %s "$@"\n' % (HEADER, os.fsencode(shlex.join(layout.launch_arguments("cli"))))


def _is_our_command(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > 10_000:
        return False
    return HEADER in (content_of(path) or b"")


def _our_commands(layout: Layout) -> list[Path]:
    """The paths that are free or ours: only `cursor-fleet` where another product has `fleet`."""
    if layout.scope == "user":
        # Whoever installs for themselves has the full command, which ours would hide.
        return []
    paths = [layout.root / "usr/local/bin" / name for name in ("cursor-fleet", "fleet")]
    return [
        path
        for path in paths
        if _is_our_command(path) or not (os.path.lexists(path) or (layout.root / "usr/bin" / path.name).exists())
    ]


class PosixCommand(PathCommand):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def state(self) -> CommandState:
        layout = self._layout
        commands = _our_commands(layout)
        if any(
            content_of(path) != _command_script(layout) or path.stat().st_mode & 0o777 != 0o755 for path in commands
        ):
            return "missing"
        return "ours" if layout.scope == "user" or any(path.name == "fleet" for path in commands) else "foreign"

    def add(self) -> None:
        for path in _our_commands(self._layout):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _command_script(self._layout), 0o755)

    def remove(self) -> None:
        for path in filter(_is_our_command, _our_commands(self._layout)):
            path.unlink()
