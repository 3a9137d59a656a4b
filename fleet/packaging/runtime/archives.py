"""Packs trees. The same files give the same bytes, and the large part that never changes is packed only once."""

import gzip
import hashlib
import shutil
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

# 1980-01-02. Zip has no earlier year, and GNU tar warns of times near 1970.
_TIMESTAMP = 315619200


def files_in(tree: Path) -> list[str]:
    return sorted(path.relative_to(tree).as_posix() for path in tree.rglob("*") if path.is_file())


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def mode_of(name: str) -> int:
    """A file's mode. It follows from the name, because a Windows workstation keeps no modes."""
    return 0o755 if name.startswith("bin/") else 0o644


def start_archive(archive: Path, suffix: str, tree: Path) -> None:
    """Pack all of `tree`, in a form that `finish_archive` can add to."""
    archive.unlink(missing_ok=True)
    _append(archive, suffix, tree, files_in(tree), b"")


def finish_archive(archive: Path, suffix: str, started: Path, tree: Path, names: list[str]) -> None:
    shutil.copyfile(started, archive)
    _append(archive, suffix, tree, names, bytes(2 * tarfile.BLOCKSIZE))


def _append(archive: Path, suffix: str, tree: Path, names: list[str], tar_ending: bytes) -> None:
    if suffix == ".zip":
        with zipfile.ZipFile(archive, "a") as packed:
            for name in names:
                entry = zipfile.ZipInfo(name)
                entry.create_system = 0
                packed.writestr(entry, (tree / name).read_bytes(), zipfile.ZIP_DEFLATED)
        return
    # Gzip members in a row unpack as one stream.
    with archive.open("ab") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as stream:
        stream.writelines(_tar_blocks(tree, names))
        stream.write(tar_ending)


def _tar_blocks(tree: Path, names: list[str]) -> Iterable[bytes]:
    # Folders get entries of their own, or the umask of whoever unpacks would decide who may read them.
    folders = {str(folder) for name in names for folder in PurePosixPath(name).parents[:-1]}
    for name in sorted([*folders, *names]):
        content = b"" if name in folders else (tree / name).read_bytes()
        entry = tarfile.TarInfo(name)
        entry.type, entry.mode = (tarfile.DIRTYPE, 0o755) if name in folders else (tarfile.REGTYPE, mode_of(name))
        entry.size, entry.mtime = len(content), _TIMESTAMP
        yield entry.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)
