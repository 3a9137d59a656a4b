"""The enterprise scope's secrets, in the System keychain.

An item that `security` wrote can be read by whoever runs `security`. So each value is sealed first, with a key of its
own in a file that only root can read.
"""

import base64
from urllib.parse import quote

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from nacl.utils import random

from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.platforms.macos.programs import error_text, run
from fleet.machine.platforms.secrets.files import secret_files
from fleet.machine.platforms.secrets.items import ItemStore

KEYCHAIN = "/Library/Keychains/System.keychain"
# A user's own look-ups also search this keychain, so the name differs from the user scope's.
SERVICE = "com.cursor-fleet.service"
# `security -i` cuts a line at 4,095 bytes, and runs the rest as another command.
MAX_BYTES = 2800
NOT_FOUND = 44


def _failure(what: str) -> FleetError:
    return FleetError(
        f"The System keychain failed: {what}.", f"Check it with `sudo security show-keychain-info {KEYCHAIN}`."
    )


class SealedKeychain(ItemStore):
    label = "System keychain"

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._keys = secret_files(layout)

    def _security(self, *arguments: str) -> str | None:
        """The output of `security`, or None where there is no such item. A locked keychain raises."""
        done = run(self._layout, "usr/bin/security", *arguments, "-s", SERVICE, KEYCHAIN)
        if done.returncode not in (0, NOT_FOUND):
            raise _failure(error_text(done))
        return None if done.returncode else done.stdout

    def read(self, name: str) -> str | None:
        key = self._keys.read(name)
        item = key and self._security("find-generic-password", "-w", "-a", quote(name, safe=""))
        try:
            return SecretBox(bytes.fromhex(key)).decrypt(base64.b64decode(item)).decode() if key and item else None
        except (CryptoError, ValueError):
            return None

    def write(self, name: str, value: str) -> None:
        if len(value.encode()) > MAX_BYTES:
            raise FleetError(f"The secret {name} is longer than {MAX_BYTES} bytes.", "Use a shorter one.")
        if (key := self._keys.read(name)) is None:
            self._keys.write(name, key := random(SecretBox.KEY_SIZE).hex())
        item = base64.b64encode(SecretBox(bytes.fromhex(key)).encrypt(value.encode())).decode()
        # -U replaces in one step. With -T or -A it would also change the access list, which opens a dialog.
        line = f"add-generic-password -U -a {quote(name, safe='')} -s {SERVICE} -w {item} {KEYCHAIN}\n"
        done = run(self._layout, "usr/bin/security", "-i", stdin=line)
        if self.read(name) != value:
            raise _failure(f"it did not keep {name} ({error_text(done)})")

    def delete(self, name: str) -> None:
        self._security("delete-generic-password", "-a", quote(name, safe=""))
        self._keys.delete(name)

    def names(self) -> set[str]:
        return {name for name in self._keys.names() if self.read(name) is not None}

    def delete_all(self) -> None:
        # Each call deletes the first match, which also finds the items whose keys were lost.
        while self._security("delete-generic-password") is not None:
            pass
        self._keys.delete_all()
