"""The systems and scopes that fleet installs on, and where its files go on each."""

from typing import Literal, NamedTuple

OsName = Literal["linux", "macos", "windows"]
# A sandbox is a rootless enterprise install with Linux's paths under a folder, on any Unix.
PlatformName = Literal["linux", "macos", "windows", "sandbox"]
Scope = Literal["enterprise", "user"]

OS_NAMES: tuple[OsName, ...] = ("linux", "macos", "windows")
# Under the user's home.
USER_FOLDER = ".cursor-fleet"
# Under the user's home, or a project's root.
LOCAL_HOOKS_FILE = ".cursor/hooks.json"


class Places(NamedTuple):
    hooks_file: str
    code: str
    state: str


ENTERPRISE: dict[OsName, Places] = {
    "linux": Places("/etc/cursor/hooks.json", "/opt/cursor-fleet", "/var/lib/cursor-fleet"),
    "macos": Places(
        "/Library/Application Support/Cursor/hooks.json", "/Library/CursorFleet", "/Library/CursorFleet/state"
    ),
    "windows": Places(
        r"C:\ProgramData\Cursor\hooks.json", r"C:\Program Files\CursorFleet", r"C:\ProgramData\CursorFleet"
    ),
}
# The enterprise hooks.json by `sys.platform`, which is all that the hook knows of its system.
ENTERPRISE_HOOKS_FILES = {
    "linux": ENTERPRISE["linux"].hooks_file,
    "darwin": ENTERPRISE["macos"].hooks_file,
    "win32": ENTERPRISE["windows"].hooks_file,
}

# Two files in the code folder, which hook.py looks at when none of our other code works.
FAIL_CLOSED_FILE, PAUSE_FILE = "fail-closed", "pause.json"
