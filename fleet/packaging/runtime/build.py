"""A whole runtime: the base, our own code, and runtime.json, which says what it is made of."""

import functools
import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from fleet import __version__
from fleet.errors import FleetError
from fleet.formats.codec import from_json, to_json
from fleet.formats.runtime import MANIFEST, Manifest
from fleet.packaging.runtime.archives import files_in, finish_archive, sha256_of, start_archive
from fleet.packaging.runtime.base import base_id, build_base, workstation_python
from fleet.packaging.runtime.bytecode import bytecode_name, precompile
from fleet.packaging.runtime.cache import cached_file, cached_folder, folders_in, section_folder
from fleet.packaging.runtime.sources import machine_sources
from fleet.packaging.runtime.targets import TARGETS

# The scripts at the top of a runtime, and their sources.
_ENTRY_POINTS = {"hook.py": "machine/hook/script.py", "launch.py": "machine/launch.py"}


@dataclass(frozen=True)
class Runtime:
    """A built runtime. Its files are shared with other builds: read them, and never change them."""

    id: str
    target: str
    tree: Path

    @property
    def archive(self) -> Path:
        """The runtime as one file, packed when first asked for."""
        return cached_file(self.tree.with_name(f"{self.id}{TARGETS[self.target].archive_suffix}"), self._pack)

    @functools.cached_property
    def sha256(self) -> str:
        """The archive's hash."""
        return sha256_of(self.archive)

    def _pack(self, archive: Path) -> None:
        suffix, base = TARGETS[self.target].archive_suffix, build_base(self.target)
        started = cached_file(base / "packed", lambda path: start_archive(path, suffix, base / "tree"))
        ours = sorted(set(files_in(self.tree)) - set(files_in(base / "tree")))
        finish_archive(archive, suffix, started, self.tree, ours)


# Read once, so that a process never sees two ids for one target.
_sources = functools.cache(machine_sources)


@functools.cache
def runtime_id(target: str) -> str:
    """The hash of all that goes in. It needs no build and no network."""
    digest = hashlib.sha256(base_id(target).encode())
    for name, content in _sources().items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:12]


def build_runtime(target: str) -> Runtime:
    folder = cached_folder(target, runtime_id(target), functools.partial(_fill, target))
    return Runtime(runtime_id(target), target, folder / "tree")


def cached_runtime(wanted_id: str) -> Runtime | None:
    """A runtime that this or another version of fleet built here, if the cache still has it packed."""
    for target, system in TARGETS.items():
        if (section_folder(target) / wanted_id / f"{wanted_id}{system.archive_suffix}").exists():
            return Runtime(wanted_id, target, cached_folder(target, wanted_id, _gone) / "tree")
    return None


def _gone(folder: Path) -> None:
    raise FleetError("Another fleet command has just cleared that runtime from the cache.", "Run this one again.")


def _fill(target: str, folder: Path) -> None:
    base, tree = build_base(target), folder / "tree"
    shutil.copytree(base / "tree", tree, copy_function=_link)
    ours = _add_our_code(target, tree)
    listing = from_json((base / "base.json").read_bytes(), Manifest)
    files = listing.files | {name: sha256_of(tree / name) for name in ours}
    manifest = replace(listing, id=runtime_id(target), target=target, version=__version__, files=files)
    (tree / MANIFEST).write_bytes(to_json(manifest, indent=1))


def _add_our_code(target: str, tree: Path) -> list[str]:
    files = {f"{TARGETS[target].site_packages}/fleet/{name}": content for name, content in _sources().items()}
    modules = [name for name in files if name.endswith(".py")]
    files |= {name: _sources()[source] for name, source in _ENTRY_POINTS.items()}
    for name, content in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)
    changed = modules
    for earlier in folders_in(section_folder(target))[:1]:
        changed = [name for name in modules if not _reuse_bytecode(earlier / "tree", tree, name)]
    precompile(workstation_python(), tree, changed)
    return [*files, *(name for name in map(bytecode_name, modules) if (tree / name).exists())]


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # Some file systems have no hard links.
        shutil.copy(source, destination)


def _reuse_bytecode(earlier: Path, tree: Path, name: str) -> bool:
    compiled = bytecode_name(name)
    if not (earlier / compiled).exists() or (earlier / name).read_bytes() != (tree / name).read_bytes():
        return False
    (tree / compiled).parent.mkdir(exist_ok=True)
    shutil.copyfile(earlier / compiled, tree / compiled)
    return True
