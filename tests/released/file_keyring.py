"""A stand-in for a workstation's keyring: one JSON file, so that its entries can be kept as a fixture."""

import json
import os
from pathlib import Path

from keyring.backend import KeyringBackend


class FileKeyring(KeyringBackend):
    priority = 0

    @property
    def _file(self):
        return Path(os.environ["TEST_KEYRING_FILE"])

    def _entries(self):
        return json.loads(self._file.read_bytes()) if self._file.exists() else {}

    def get_password(self, service, username):
        return self._entries().get(service, {}).get(username)

    def set_password(self, service, username, password):
        entries = self._entries()
        entries.setdefault(service, {})[username] = password
        self._file.write_text(json.dumps(entries, indent=1) + "\n")
