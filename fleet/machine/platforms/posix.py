"""What Linux, macOS and the sandbox share: owners and modes, the `current` link, the command, the plain user."""

import os
import pwd
import shlex
import stat
import subprocess
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from fleet.machine.files import content_of, move_aside, remove_at_once, remove_tree, sync_folder, write_atomically
from fleet.machine.layout import Layout

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PLAIN_USER = "nobody"
# For an image that has no such user.
OVERFLOW_IDS = (65534, 65534)
HOOK_TIMEOUT_S = 60
COMMAND_MARK = b"# Installed by cursor-fleet."
# Members of these groups are administrators: root or wheel, and admin on macOS.
ADMIN_GROUPS = (0, 80) if sys.platform == "darwin" else (0,)


def is_system_wide(layout: Layout) -> bool:
    return layout.scope == "enterprise" and layout.root == Path("/")


def owner_of(layout: Layout) -> int:
    if is_system_wide(layout):
        return 0
    return layout.code.stat().st_uid if layout.code.exists() else os.geteuid()


def may_install(layout: Layout) -> bool:
    # `sudo` may keep HOME, and root's files there would lock the user out.
    in_anothers_home = layout.scope == "user" and os.geteuid() == 0 and layout.root.stat().st_uid != 0
    return os.geteuid() == owner_of(layout) and not in_anothers_home


class Folder(NamedTuple):
    path: Path
    mode: int
    # The service's account owns it, where there is one.
    for_service: bool = False


def _folders(layout: Layout) -> list[Folder]:
    alone = layout.scope == "user"
    return [
        Folder(layout.code, 0o700 if alone else 0o755),
        Folder(layout.runtimes, 0o755),
        Folder(layout.code / "scripts", 0o755),
        *(Folder(path, 0o755) for path in layout.code.glob("scripts/*") if path.is_dir() and not path.is_symlink()),
        Folder(layout.run, 0o755),
        Folder(layout.state, 0o755),
        Folder(layout.private, 0o700),
        Folder(layout.spool, 0o700, for_service=True),
        Folder(layout.inbox, 0o1733),
    ]


def account_ids(account: str | None) -> tuple[int, int] | None:
    try:
        return pwd.getpwnam(account)[2:4] if account else None
    except KeyError:
        return None


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"


def _planted(path: Path, owner: int) -> bool:
    """Whether something else stands where a folder belongs. An administrator's link to another disk is fine."""
    if not os.path.lexists(path):
        return False
    return not path.is_dir() or (path.is_symlink() and not {path.lstat().st_uid, path.stat().st_uid} <= {0, owner})


def _folder_fault(folder: Folder, owner: int) -> str | None:
    if _planted(folder.path, owner):
        return f"{folder.path} is not a folder of ours"
    if not folder.path.exists():
        return f"{folder.path} is missing"
    found = folder.path.stat()
    if found.st_uid != owner:
        return f"{folder.path} belongs to {_user_name(found.st_uid)}, not {_user_name(owner)}"
    if (mode := found.st_mode & 0o1777) != folder.mode:
        return f"{folder.path} has mode {mode:o}, not {folder.mode:o}"
    return None


def _hooks_folder_fault(layout: Layout) -> str | None:
    """Other vendors share this folder, so any mode will do with which users can read it and not change it."""
    folder = layout.hooks_file.parent
    if layout.scope == "user":
        return None if folder.is_dir() else f"{folder} is missing"
    if folder.is_dir() and not _planted(folder, owner_of(layout)):
        found = folder.stat()
        if found.st_mode & 0o111 == 0o111 and not _why_writable(found, owner_of(layout)):
            return None
    return _folder_fault(Folder(folder, 0o755), owner_of(layout))


def folder_faults(layout: Layout, account: str | None = None) -> list[str]:
    owner, service = owner_of(layout), account_ids(account)
    faults = [f"the account {account} is missing" if account and not service else None]
    faults += [_folder_fault(each, service[0] if each.for_service and service else owner) for each in _folders(layout)]
    return [fault for fault in [*faults, _hooks_folder_fault(layout)] if fault]


def _mend_folder(folder: Folder, uid: int, gid: int) -> list[str]:
    notices = []
    if _planted(folder.path, uid):
        notices.append(f"{folder.path} was not a folder of ours. It is now {move_aside(folder.path)}.")
    folder.path.mkdir(folder.mode, parents=True, exist_ok=True)
    if folder.path.stat().st_uid != uid:
        os.chown(folder.path, uid, gid)
        if folder.for_service:
            _hand_over_files(folder.path, uid, gid)
    folder.path.chmod(folder.mode)
    return notices


def _hand_over_files(folder: Path, uid: int, gid: int) -> None:
    """An account that was made again has a new number, and must still open its spool."""
    for path in folder.iterdir():
        if path.is_file() and not path.is_symlink():
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            if os.fstat(descriptor).st_nlink == 1:
                os.fchown(descriptor, uid, gid)
            os.close(descriptor)


def prepare_folders(layout: Layout, account: str | None = None) -> list[str]:
    """The caller has made `account`."""
    owner = (owner_of(layout), os.getegid())
    service = account_ids(account) or owner
    notices = []
    for folder in _folders(layout):
        notices += _mend_folder(folder, *(service if folder.for_service else owner))
    if layout.scope == "user":
        layout.hooks_file.parent.mkdir(exist_ok=True)
    elif _hooks_folder_fault(layout):
        notices += _mend_folder(Folder(layout.hooks_file.parent, 0o755), *owner)
    remove_tree(_last_name(layout))
    return notices


def _last_name(layout: Layout) -> Path:
    return layout.code.with_name(f"{layout.code.name}.removed")


def remove_folders(layout: Layout) -> None:
    remove_tree(layout.state)
    # All at once: with the old hooks.json still loaded, Python without the hook would block every action.
    remove_at_once(layout.code, _last_name(layout))


def _why_writable(found: os.stat_result, owner: int) -> str | None:
    if found.st_uid not in (0, owner):
        return f"it belongs to {_user_name(found.st_uid)}"
    if found.st_mode & stat.S_IWOTH:
        return "every user may write it"
    if owner == 0 and found.st_mode & stat.S_IWGRP and found.st_gid not in ADMIN_GROUPS:
        return f"the members of group {found.st_gid} may write it"
    return None


def distrust(layout: Layout, path: Path) -> str | None:
    owner = owner_of(layout)
    if path.is_symlink() and (maker := path.lstat().st_uid) not in (0, owner):
        return f"it is a link that {_user_name(maker)} made"
    if not path.is_file():
        return "it is not a regular file"
    if layout.scope == "user":
        return None
    if path.is_symlink() and _why_writable(path.resolve().parent.stat(), owner):
        return "it is a link into a folder that a plain user may change"
    return _why_writable(path.stat(), owner)


def readable_by_all(layout: Layout, path: Path) -> bool:
    return os.access(path, os.R_OK) if layout.scope == "user" else path.stat().st_mode & 0o444 == 0o444


def publish(layout: Layout, path: Path, content: bytes) -> None:
    if layout.scope == "user" and path == layout.hooks_file and path.is_file():
        # The user's own file may be private, or a link into a repository of dotfiles.
        write_atomically(path.resolve(), content, stat.S_IMODE(path.stat().st_mode) | 0o400)
    else:
        write_atomically(path, content, 0o644)


def point_current(layout: Layout, runtime: Path) -> None:
    fresh = layout.code / ".current.new"
    fresh.unlink(missing_ok=True)
    fresh.symlink_to(runtime.relative_to(layout.code))
    if not layout.current.is_symlink():
        remove_tree(layout.current)
    fresh.replace(layout.current)
    sync_folder(layout.code)


def launch_arguments(layout: Layout, part: str) -> list[str]:
    return [str(layout.python), "-I", str(layout.current / "launch.py"), part]


def _command_script(layout: Layout) -> bytes:
    return b'#!/bin/sh\n%s\nexec %s "$@"\n' % (COMMAND_MARK, os.fsencode(shlex.join(launch_arguments(layout, "cli"))))


def _is_our_command(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > 10_000:
        return False
    return COMMAND_MARK in (content_of(path) or b"")


def _our_commands(layout: Layout) -> list[Path]:
    """The names that are free or ours. `cursor-fleet` serves where another product has `fleet`."""
    if layout.scope == "user":
        # Whoever installs for themselves has the full command, which ours would hide.
        return []
    paths = [layout.root / "usr/local/bin" / name for name in ("cursor-fleet", "fleet")]
    return [
        path
        for path in paths
        if _is_our_command(path) or not (os.path.lexists(path) or (layout.root / "usr/bin" / path.name).exists())
    ]


def command_state(layout: Layout) -> Literal["missing", "ours", "foreign"]:
    commands = _our_commands(layout)
    if any(content_of(path) != _command_script(layout) or path.stat().st_mode & 0o777 != 0o755 for path in commands):
        return "missing"
    return "ours" if layout.scope == "user" or any(path.name == "fleet" for path in commands) else "foreign"


def add_command(layout: Layout) -> None:
    for path in _our_commands(layout):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _command_script(layout), 0o755)


def remove_command(layout: Layout) -> None:
    for path in filter(_is_our_command, _our_commands(layout)):
        path.unlink()


def run_hook(layout: Layout, command: str, stdin: bytes) -> subprocess.CompletedProcess[bytes]:
    plain = (account_ids(PLAIN_USER) or OVERFLOW_IDS) if is_system_wide(layout) and os.geteuid() == 0 else None
    return subprocess.run(
        ["/bin/sh", "-c", command],
        input=stdin,
        capture_output=True,
        timeout=HOOK_TIMEOUT_S,
        cwd="/",
        env={"PATH": "/usr/bin:/bin"},
        user=plain[0] if plain else None,
        group=plain[1] if plain else None,
        extra_groups=[] if plain else None,
    )
