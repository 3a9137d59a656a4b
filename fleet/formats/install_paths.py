"""The systems and scopes that fleet installs on, and where its files go on each."""

from typing import Literal, NamedTuple

OsName = Literal["linux", "macos", "windows"]
# A sandbox is a rootless enterprise install with Linux's paths under a folder, on any Unix.
PlatformName = Literal["linux", "macos", "windows", "sandbox"]
Scope = Literal["enterprise", "user"]

OS_NAMES: tuple[OsName, ...] = ("linux", "macos", "windows")
USER_FOLDER = ".cursor-fleet"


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
