"""One file for each secret, in the private folder: a systemd credential, or plain and owner-only as sshd's keys are."""

import hashlib
import subprocess
from pathlib import Path
from urllib.parse import quote, unquote

from fleet.errors import FleetError
from fleet.machine.files import content_of, remove_tree, write_atomically
from fleet.machine.layout import Layout
from fleet.machine.platforms.secrets.items import ItemStore

PLAIN_PREFIX = b"sha256:"
SYSTEMD_CREDS = "/usr/bin/systemd-creds"


def _with_checksum(value: bytes) -> bytes:
    return PLAIN_PREFIX + hashlib.sha256(value).hexdigest().encode() + b"\n" + value


def _systemd_creds(name: str, arguments: list[str], content: bytes) -> bytes | None:
    command = [SYSTEMD_CREDS, *arguments, f"--name={quote(name, safe='')}", "-", "-"]
    try:
        done = subprocess.run(command, input=content, capture_output=True, env={}, umask=0o077, timeout=60)
    except FileNotFoundError:
        return None
    except subprocess.TimeoutExpired:
        done = None
    # Not None: the secret may be intact, and a signing key that counts as lost is replaced.
    if done is None or done.returncode < 0:
        raise FleetError("systemd-creds hung or was killed.", "Try again.")
    return done.stdout if done.returncode == 0 else None


class SecretFiles(ItemStore):
    def __init__(self, folder: Path, *, encrypted: bool) -> None:
        self.folder = folder
        # How to write. Either kind is read, so that an upgrade of the system loses nothing.
        self.encrypted = encrypted

    @property
    def label(self) -> str:
        return "systemd credentials" if self.encrypted else "owner-only files"

    def _path(self, name: str) -> Path:
        return self.folder / quote(name, safe="")

    def read(self, name: str) -> str | None:
        content = content_of(self._path(name))
        if not content:
            return None
        if content.startswith(PLAIN_PREFIX):
            plain = content.partition(b"\n")[2]
            return plain.decode() if content == _with_checksum(plain) else None
        value = _systemd_creds(name, ["decrypt"], content)
        return None if value is None else value.decode()

    def write(self, name: str, value: str) -> None:
        content: bytes | None = _with_checksum(value.encode())
        if self.encrypted:
            # The default key is also tied to the TPM's view of Secure Boot, and is lost when that is updated.
            content = _systemd_creds(name, ["encrypt", "--with-key=host"], value.encode())
        if content is None:
            raise FleetError(
                f"systemd-creds could not encrypt the secret {name}.",
                "Run `systemd-creds setup` to see why. It needs /etc/machine-id and room in /var/lib/systemd.",
            )
        self.folder.mkdir(0o700, exist_ok=True)
        write_atomically(self._path(name), content)

    def delete(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def names(self) -> set[str]:
        found = [unquote(path.name) for path in self.folder.glob("[!.]*")]
        return {name for name in found if self.read(name) is not None}

    def delete_all(self) -> None:
        remove_tree(self.folder)


def secret_files(layout: Layout, *, encrypted: bool = False) -> SecretFiles:
    return SecretFiles(layout.private / "secrets", encrypted=encrypted)
