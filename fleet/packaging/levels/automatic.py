"""What starts an automatic project install: a shell's change of folder, and git's checkout of a new clone."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Literal

from platformdirs import user_config_path

from fleet.agents.cursor.commands import posix_command, powershell_command
from fleet.errors import FleetError
from fleet.machine.files import content_of, write_atomically
from fleet.packaging.levels.files import PROJECT_LAUNCHER
from fleet.packaging.levels.git import git
from fleet.packaging.levels.project import LEAVE_ALONE
from fleet.resources import TEMPLATES

Shell = Literal["zsh", "bash", "fish", "powershell"]

# -P: without it, a `fleet` folder in the repository would be imported in place of ours.
_INSTALL = [sys.executable, "-P", "-m", "fleet", "install", "--scope", "project", "--auto"]
_MARK = b"# cursor-fleet"
_SHEBANG = b"#!/bin/sh\n"
_FILES: dict[Shell, tuple[str, ...]] = {
    "zsh": ("enter.sh", "register.zsh"),
    "bash": ("enter.sh", "register.bash"),
    "fish": ("enter.fish",),
    "powershell": ("enter.ps1",),
}


def shell_hook(shell: Shell) -> str:
    text = "".join((TEMPLATES / "levels" / name).read_text(encoding="utf-8") for name in _FILES[shell])
    install = powershell_command(_INSTALL) if shell == "powershell" else posix_command(_INSTALL)
    return text.replace("@LAUNCHER@", PROJECT_LAUNCHER).replace("@SKIP@", LEAVE_ALONE).replace("@INSTALL@", install)


def install_git_template() -> Path:
    """Add a checkout hook to git's template. Git copies a template into `.git`, so it cannot hold our files."""
    if git(Path.home(), "config", "--global", "core.hooksPath"):
        raise FleetError(
            "Your git configuration sets core.hooksPath, so git never runs a template's hooks.",
            "Use `fleet shell-init`, or `fleet install --scope user`.",
        )
    template = _configured_template() or _new_template()
    hook = template / "hooks" / "post-checkout"
    # Only a clone or a new work tree has no commit before. The line never changes the hook's exit status.
    line = f"case $1 in *[!0]*) ;; *) {shlex.join(_INSTALL)} || true ;; esac ".encode() + _MARK + b"\n"
    first, *rest = _without_our_line(content_of(hook) or _SHEBANG).splitlines(keepends=True)
    if hook.is_symlink() or not re.match(rb"#!.*\b(ba|z|da|k)?sh\b", first):
        raise FleetError(f"{hook} is a link or not a shell script.", f"Have it run this yourself: {line.decode()}")
    hook.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(hook, b"".join([first.rstrip(b"\n") + b"\n", line, *rest]), 0o755)
    return template


def remove_git_template() -> bool:
    template = _configured_template()
    hook = template / "hooks" / "post-checkout" if template else None
    content = content_of(hook) if hook else None
    if template is None or hook is None or content is None or _MARK not in content:
        return False
    if (remaining := _without_our_line(content)) == _SHEBANG:
        hook.unlink()
    else:
        write_atomically(hook, remaining, 0o755)
    if template == _own_template():
        git(Path.home(), "config", "--global", "--unset", "init.templateDir")
        shutil.rmtree(template)
    return True


def _without_our_line(script: bytes) -> bytes:
    return b"".join(line for line in script.splitlines(keepends=True) if not line.rstrip().endswith(_MARK))


def _own_template() -> Path:
    return user_config_path("cursor-fleet", appauthor=False) / "git-template"


def _configured_template() -> Path | None:
    named = os.environ.get("GIT_TEMPLATE_DIR") or git(Path.home(), "config", "--path", "init.templateDir")
    return Path(named) if named else None


def _new_template() -> Path:
    """A copy of git's stock template, which setting ours would otherwise turn off."""
    template = _own_template()
    with tempfile.TemporaryDirectory() as scratch:
        git(Path(scratch), "init", "--bare")
        skipped = shutil.ignore_patterns("HEAD", "config", "objects", "refs", "reftable")
        shutil.copytree(scratch, template, ignore=skipped, dirs_exist_ok=True)
    if git(Path.home(), "config", "--global", "init.templateDir", str(template)) is None:
        raise FleetError("Your global git configuration cannot be written.", f"Set init.templateDir to {template}.")
    return template
