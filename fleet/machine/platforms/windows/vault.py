"""The enterprise scope's secrets, in the Credential Manager of the service's account.

A vault belongs to one account, and a logon over SSH or WinRM has none. So the installer leaves each change in the
private folder, encrypted for this machine, and the service moves it into its own vault.
"""

import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import win32crypt
from msgspec import Struct

assert sys.platform == "win32"

from fleet.errors import FleetError
from fleet.formats.codec import NewerFormatError, from_json, to_json
from fleet.machine.files import write_atomically
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import SecretStore
from fleet.machine.platforms.secrets.user import windows_vault
from fleet.machine.platforms.windows import security, service

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

EMPTY_TASK = "delete-its-secrets"
HANDOVER_FORMAT = 1
# Credential Manager keeps 2,560 bytes of UTF-16.
MAX_CHARACTERS = 1280
CRYPTPROTECT_UI_FORBIDDEN, CRYPTPROTECT_LOCAL_MACHINE = 0x1, 0x4
# Each secret is an entry of its own. For several under one name, the backend keeps old values behind.
TARGET_PREFIX = "cursor-fleet-service/"

_taking_over = threading.Lock()


class _Handover(Struct, frozen=True, tag_field="format", tag=HANDOVER_FORMAT):
    # None deletes one.
    secrets: dict[str, str | None] = {}


def _handovers(layout: Layout) -> list[Path]:
    return sorted(layout.private.glob("*.handover"))


def _handed_over(path: Path) -> dict[str, str | None]:
    with security.as_os_error(path):
        _, plain = win32crypt.CryptUnprotectData(path.read_bytes(), None, None, None, CRYPTPROTECT_UI_FORBIDDEN)
    try:
        return from_json(plain, _Handover).secrets
    except NewerFormatError:
        raise FleetError(f"{path} was written by a newer version of fleet.", "Deploy that version again.") from None


def _take_over(layout: Layout, backend: "KeyringBackend") -> None:
    for path in _handovers(layout):
        try:
            secrets = _handed_over(path)
        except OSError as error:
            if isinstance(error, PermissionError):
                raise
            # Damaged, or from the machine that this one was cloned from. It must not hold up those after it.
            path.replace(path.with_suffix(".unreadable"))
            continue
        for name, value in secrets.items():
            if backend.get_password(TARGET_PREFIX + name, name) is not None:
                backend.delete_password(TARGET_PREFIX + name, name)
            if value is not None:
                backend.set_password(TARGET_PREFIX + name, name, value)
        path.unlink()


def empty_vault() -> None:
    """Delete all our entries. It runs in the service, and calls Windows itself since `keyring` cannot list a vault."""
    import win32cred
    import winerror

    with security.ignoring(winerror.ERROR_NOT_FOUND):
        for entry in win32cred.CredEnumerate(f"{TARGET_PREFIX}*"):
            win32cred.CredDelete(entry["TargetName"], entry["Type"])


class ServiceVault(SecretStore):
    label = "Credential Manager"

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def names(self) -> set[str] | None:
        """The vault is the service's own, so only it can tell."""
        return None

    def save(self, secrets: dict[str, str | None]) -> None:
        for name, value in secrets.items():
            if value and len(value.encode("utf-16-le")) > 2 * MAX_CHARACTERS:
                raise FleetError(
                    f"The secret {name} is longer than the {MAX_CHARACTERS} characters that Credential Manager keeps.",
                    "Use a shorter one.",
                )
        plain = to_json(_Handover(secrets))
        with security.as_os_error():
            flags = CRYPTPROTECT_UI_FORBIDDEN | CRYPTPROTECT_LOCAL_MACHINE
            sealed = win32crypt.CryptProtectData(plain, None, None, None, None, flags)
        # A file for each change, since the service may be taking an earlier one just now.
        number = max((int(path.stem) for path in _handovers(self._layout)), default=0) + 1
        write_atomically(self._layout.private / f"{number:08}.handover", sealed)

    def load(self, names: list[str]) -> dict[str, str]:
        try:
            backend = windows_vault()
            with _taking_over:
                _take_over(self._layout, backend)
            return {name: value for name in names if (value := backend.get_password(TARGET_PREFIX + name, name))}
        except FleetError:
            raise
        except Exception as error:  # The backend passes on the errors of whichever pywin32 it found.
            raise FleetError(
                f"Credential Manager failed: {error}", "Check that the Credential Manager service is not disabled."
            ) from error

    def delete_all(self) -> None:
        layout = self._layout
        for path in _handovers(layout):
            path.unlink(missing_ok=True)
        # Without these the service cannot start.
        if layout.python.exists() and layout.layout_file.exists():
            service.WindowsService(layout).run_once(EMPTY_TASK)
