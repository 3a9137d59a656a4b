"""Owners and modes of files on Unix, and the `current` link."""

import os
import pwd
import stat
import sys
from pathlib import Path

from fleet.machine.files import remove_tree, sync_folder, write_atomically
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import Files

# Members of these groups are administrators: root or wheel, and admin on macOS.
ADMIN_GROUPS = (0, 80) if sys.platform == "darwin" else (0,)


def is_system_wide(layout: Layout) -> bool:
    return layout.scope == "enterprise" and layout.root == Path("/")


def owner_of(layout: Layout) -> int:
    if is_system_wide(layout):
        return 0
    return layout.code.stat().st_uid if layout.code.exists() else os.geteuid()


def account_ids(account: str) -> tuple[int, int] | None:
    try:
        return pwd.getpwnam(account)[2:4]
    except KeyError:
        return None


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"


def why_writable(found: os.stat_result, owner: int) -> str | None:
    if found.st_uid not in (0, owner):
        return f"it belongs to {user_name(found.st_uid)}"
    if found.st_mode & stat.S_IWOTH:
        return "every user may write it"
    if owner == 0 and found.st_mode & stat.S_IWGRP and found.st_gid not in ADMIN_GROUPS:
        return f"the members of group {found.st_gid} may write it"
    return None


class PosixFiles(Files):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def may_install(self) -> bool:
        layout = self._layout
        # `sudo` may keep HOME, and root's files there would lock the user out.
        in_anothers_home = layout.scope == "user" and os.geteuid() == 0 and layout.root.stat().st_uid != 0
        return os.geteuid() == owner_of(layout) and not in_anothers_home

    def why_untrusted(self, path: Path) -> str | None:
        owner = owner_of(self._layout)
        if path.is_symlink() and (maker := path.lstat().st_uid) not in (0, owner):
            return f"it is a link that {user_name(maker)} made"
        if not path.is_file():
            return "it is not a regular file"
        if self._layout.scope == "user":
            return None
        if path.is_symlink() and why_writable(path.resolve().parent.stat(), owner):
            return "it is a link into a folder that a plain user may change"
        return why_writable(path.stat(), owner)

    def readable_by_all(self, path: Path) -> bool:
        return os.access(path, os.R_OK) if self._layout.scope == "user" else path.stat().st_mode & 0o444 == 0o444

    def publish(self, path: Path, content: bytes) -> None:
        if self._layout.scope == "user" and path == self._layout.hooks_file and path.is_file():
            # The user's own file may be private, or a link into a repository of dotfiles.
            write_atomically(path.resolve(), content, stat.S_IMODE(path.stat().st_mode) | 0o400)
        else:
            write_atomically(path, content, 0o644)

    def point_current(self, runtime: Path) -> None:
        layout = self._layout
        fresh = layout.code / ".current.new"
        fresh.unlink(missing_ok=True)
        fresh.symlink_to(runtime.relative_to(layout.code))
        if not layout.current.is_symlink():
            remove_tree(layout.current)
        fresh.replace(layout.current)
        sync_folder(layout.code)
