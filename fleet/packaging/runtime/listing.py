"""What a runtime is made of, for licence reviews and for the allow-lists of EDR products and WDAC."""

import csv
import hashlib
import shutil
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from fleet.formats.codec import from_json, to_document
from fleet.formats.runtime import MANIFEST, Component, Manifest
from fleet.packaging.runtime.archives import files_in
from fleet.packaging.runtime.build import Runtime

_PE = b"MZ"
# ELF, Mach-O, universal Mach-O and PE.
_NATIVE_CODE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", _PE)


class FileHash(TypedDict):
    path: str
    # A program or a library, which is what allow-lists are about.
    native: bool
    sha256: str
    # Of a Windows program or library, else "".
    authenticode_sha256: str


def components_of(runtime: Runtime) -> list[Component]:
    return from_json((runtime.tree / MANIFEST).read_bytes(), Manifest).components


def file_hashes(runtime: Runtime) -> list[FileHash]:
    return [_file_hash(name, (runtime.tree / name).read_bytes()) for name in files_in(runtime.tree)]


def _file_hash(name: str, content: bytes) -> FileHash:
    return FileHash(
        path=name,
        native=content.startswith(_NATIVE_CODE),
        sha256=hashlib.sha256(content).hexdigest(),
        authenticode_sha256=authenticode_sha256(content) if content.startswith(_PE) else "",
    )


def authenticode_sha256(image: bytes) -> str:
    """The hash that WDAC's rules use: of a 64-bit image without its checksum, its signature and the pointer to it."""
    optional_header = struct.unpack_from("<I", image, 0x3C)[0] + 24
    checksum, pointer = optional_header + 64, optional_header + 144
    signature_at = struct.unpack_from("<I", image, pointer)[0] or len(image)
    hashed = image[:checksum] + image[checksum + 4 : pointer] + image[pointer + 8 : signature_at]
    return hashlib.sha256(hashed).hexdigest()


def publish_runtime(runtime: Runtime, folder: Path) -> list[Path]:
    """Write the archive and both lists into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    return [
        Path(shutil.copyfile(runtime.archive, folder / f"{runtime.target}-{runtime.archive.name}")),
        _write_csv(folder / f"{runtime.target}-{runtime.id}-files.csv", file_hashes(runtime)),
        _write_csv(
            folder / f"{runtime.target}-{runtime.id}-components.csv",
            [{**to_document(component), "sha256": " ".join(component.sha256)} for component in components_of(runtime)],
        ),
    ]


def _write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
