"""The commands that start our hooks. Their paths go through `current`, so they stay the same across upgrades."""

from collections.abc import Sequence

from fleet.agents.adapter import Entries
from fleet.agents.registry import DEFAULT_AGENT
from fleet.formats.install_paths import OsName
from fleet.formats.release import AdminHook, Release


def hook_command(os: OsName, code: str, event: str) -> str:
    return _runtime_command(os, code, ["-I", "-S"], "hook.py", [event])


def hook_entries(os: OsName, code: str, release: Release) -> Entries:
    """Our entries in the agent's hooks file, for an install whose code folder is `code`."""

    def admin_command(hook: AdminHook) -> str:
        return _runtime_command(os, code, ["-I"], "launch.py", ["run", hook.event, hook.name])

    return DEFAULT_AGENT.hook_entries(os, release, lambda event: hook_command(os, code, event), admin_command)


def _runtime_command(os: OsName, code: str, flags: Sequence[str], script: str, arguments: Sequence[str]) -> str:
    if os == "windows":
        current = code.replace("/", "\\") + "\\current"
        python, path = f"{current}\\python.exe", f"{current}\\{script}"
    else:
        python, path = f"{code}/current/bin/python3", f"{code}/current/{script}"
    return DEFAULT_AGENT.command_line(os, [python, *flags, path, *arguments])
