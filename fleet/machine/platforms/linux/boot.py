"""Starting the service at boot, in each way that a host without a running systemd offers."""

import os
import re
import shlex
from pathlib import Path

from fleet.machine.files import content_of, write_atomically
from fleet.machine.layout import Layout

HEADER = "# Written by cursor-fleet."
SYSV_RUNLEVELS = "2345"


def start_command(layout: Layout) -> str:
    return shlex.join(layout.launch_arguments("start"))


def _desktop_entry(layout: Layout) -> str:
    """An XDG autostart entry. The format escapes twice: once for the quotes, and once for any value."""
    words = (re.sub(r'(["`$\\])', r"\\\1", word).replace("\\", "\\\\") for word in layout.launch_arguments("start"))
    command = " ".join(f'"{word}"' for word in words).replace("%", "%%")
    return f"{HEADER}\n[Desktop Entry]\nType=Application\nName=cursor-fleet\nExec={command}\nNoDisplay=true\n"


def _boot_files(layout: Layout) -> dict[Path, tuple[bool, str, int]]:
    """Path -> whether this host would use it, its content and its mode."""
    if layout.scope == "user":
        return {layout.root / ".config/autostart/cursor-fleet.desktop": (True, _desktop_entry(layout), 0o644)}
    etc, start = layout.root / "etc", start_command(layout)
    has_cron = any((layout.root / "usr" / name).exists() for name in ("sbin/cron", "sbin/crond", "bin/crond"))
    # OpenRC runs local.d only where a runlevel has its `local` service.
    has_local = any(os.path.lexists(runlevel / "local") for runlevel in etc.glob("runlevels/*"))
    # Where insserv keeps the order, init runs only the scripts that it lists.
    has_sysv = (etc / "inittab").exists() and not (etc / "init.d/.depend.start").exists()
    script = f"#!/bin/sh\n{HEADER}\nexec {start}\n"
    files = {
        etc / "cron.d/cursor-fleet": (
            has_cron and (etc / "cron.d").is_dir(),
            f"{HEADER}\n@reboot root {start}\n",
            0o644,
        ),
        etc / "local.d/cursor-fleet.start": (has_local and (etc / "local.d").is_dir(), script, 0o755),
    }
    for folder in (etc / f"rc{runlevel}.d" for runlevel in SYSV_RUNLEVELS):
        files[folder / "S99cursor-fleet"] = (has_sysv and folder.is_dir(), script, 0o755)
    return files


def _is_container(layout: Layout) -> bool:
    return any(os.path.exists(layout.root / marker) for marker in (".dockerenv", "run/.containerenv"))


def _wsl_command(layout: Layout) -> bytes:
    return f"command = {start_command(layout)}\n".encode()


def _wsl_block(layout: Layout) -> bytes:
    return f"\n{HEADER}\n[boot]\n".encode() + _wsl_command(layout)


def _without_wsl_block(layout: Layout, content: bytes) -> bytes:
    """wsl.conf without our lines. The heading stays if someone put a setting under it, such as `systemd=true`."""
    content = re.sub(re.escape(_wsl_block(layout)) + rb"(?=\s*(?:\[|\Z))", b"", content)
    return content.replace(f"{HEADER}\n".encode(), b"").replace(_wsl_command(layout), b"")


def _wsl_conf(layout: Layout) -> Path | None:
    """wsl.conf, if we may use it. WSL runs one boot command, so a file with its own [boot] section is left alone."""
    kernel = (content_of(layout.root / "proc/sys/kernel/osrelease") or b"").lower()
    in_wsl = b"microsoft" in kernel and not _is_container(layout)
    conf = layout.root / "etc/wsl.conf"
    others = (content_of(conf) or b"").replace(_wsl_block(layout), b"")
    return conf if layout.scope == "enterprise" and in_wsl and b"[boot]" not in others.lower() else None


def starts_at_boot(layout: Layout) -> bool:
    """Whether one of these ways will work. An image may have cron or an init that its containers never run."""
    has_way = bool(_wsl_conf(layout)) or any(used for used, _, _ in _boot_files(layout).values())
    return has_way and not _is_container(layout)


def is_defined(layout: Layout) -> bool:
    if (conf := _wsl_conf(layout)) and _wsl_block(layout) not in (content_of(conf) or b""):
        return False
    return all(content_of(path) == os.fsencode(text) for path, (used, text, _) in _boot_files(layout).items() if used)


def define(layout: Layout) -> None:
    for path, (used, text, mode) in _boot_files(layout).items():
        if used:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, os.fsencode(text), mode)
    if (conf := _wsl_conf(layout)) and _wsl_block(layout) not in (present := content_of(conf) or b""):
        write_atomically(conf, present + _wsl_block(layout), 0o644)


def remove(layout: Layout) -> None:
    for path in _boot_files(layout):
        path.unlink(missing_ok=True)
    conf = layout.root / "etc/wsl.conf"
    if _wsl_command(layout) in (present := content_of(conf) or b""):
        write_atomically(conf, _without_wsl_block(layout, present), 0o644)
