"""The part of a runtime that comes from other projects: CPython, its libraries and the wheels."""

import email
import functools
import hashlib
import json
import shutil
import zipfile
from pathlib import Path

from fleet.formats.codec import to_json
from fleet.formats.runtime import Component, Manifest
from fleet.packaging.conda import unpack_files
from fleet.packaging.runtime import contents
from fleet.packaging.runtime.archives import files_in, mode_of, sha256_of
from fleet.packaging.runtime.bytecode import precompile
from fleet.packaging.runtime.cache import cached_folder
from fleet.packaging.runtime.elf import strip_elf
from fleet.packaging.runtime.pins import pins_for, uv_pip
from fleet.packaging.runtime.targets import PYTHON, PYTHON_TAG, TARGETS, Target, this_target

# Raise it with any change to the builder that changes what it builds. It is part of every runtime's id.
RECIPE = 2

# Without the modes and attributes, which differ between workstations.
_copy_folder = functools.partial(shutil.copytree, copy_function=shutil.copyfile)


def base_id(target: str) -> str:
    left_out = [contents.UNUSED_STDLIB, contents.UNUSED_EXTENSIONS, contents.UNUSED_IN_WHEELS]
    inputs = [RECIPE, target, pins_for(target), contents.LIBRARIES[TARGETS[target].os], left_out]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:12]


def build_base(target: str) -> Path:
    """A cached folder that holds `tree`, and `base.json` with its components and file hashes."""
    return cached_folder(f"base-{target}", base_id(target), functools.partial(_fill, target))


def workstation_python() -> Path:
    return build_base(this_target()) / "tree" / TARGETS[this_target()].python


def _fill(target_name: str, folder: Path) -> None:
    target, tree, downloads = TARGETS[target_name], folder / "tree", folder / "conda"
    conda_pins = pins_for(target_name)["conda"]
    unpack_files([(pin["file"], pin["sha256"], str(downloads / name)) for name, pin in conda_pins.items()])
    _add_cpython(target, downloads, tree)
    components = [
        Component(name=name, version=pin["version"], licence=pin["licence"], source="conda", sha256=[pin["sha256"]])
        for name, pin in conda_pins.items()
    ]
    components += _add_wheels(target_name, tree / target.site_packages)
    # Windows may refuse some of their long paths.
    shutil.rmtree(downloads, ignore_errors=True)
    names = files_in(tree)
    for name in names:
        if target.os == "linux" and (".so" in name or name == target.python):
            (tree / name).write_bytes(strip_elf((tree / name).read_bytes()))
        (tree / name).chmod(mode_of(name))
    python = tree / target.python if target_name == this_target() else workstation_python()
    precompile(python, tree, [name for name in names if name.endswith(".py")])
    listing = Manifest(components=components, files={name: sha256_of(tree / name) for name in files_in(tree)})
    (folder / "base.json").write_bytes(to_json(listing))


def _add_cpython(target: Target, downloads: Path, tree: Path) -> None:
    """Files are copied as they were published: a changed one would lose its Apple or Microsoft signature."""
    python, windows = downloads / "python", target.os == "windows"
    extensions = "DLLs" if windows else f"{target.stdlib}/lib-dynload"
    unused = shutil.ignore_patterns(*contents.UNUSED_STDLIB, "lib-dynload")
    _copy_folder(python / target.stdlib, tree / target.stdlib, ignore=unused)
    _copy_folder(python / extensions, tree / extensions, ignore=shutil.ignore_patterns(*contents.UNUSED_EXTENSIONS))
    if windows:
        for name in ("python.exe", "pythonw.exe", "python3.dll", f"python{PYTHON_TAG}.dll"):
            shutil.copyfile(python / name, tree / name)
    else:
        (tree / "bin").mkdir()
        shutil.copyfile(python / "bin" / f"python{PYTHON}", tree / target.python)
        # CPython takes the nearest folder above it that has this file for its home, be it /tmp and another's file.
        zipfile.ZipFile(tree / "lib" / f"python{PYTHON_TAG}.zip", "w").close()
    for package, names in contents.LIBRARIES[target.os].items():
        for name in names:
            shutil.copyfile(_library_file(downloads / package, name), tree / name if windows else tree / "lib" / name)
    for licences in downloads.glob("*/info/licenses"):
        _copy_folder(licences, tree / "licences" / licences.parent.parent.name)


def _library_file(package: Path, name: str) -> Path:
    """The real file behind a library's name. Links are not followed, since Windows may not have made them."""
    if name.endswith(".dll"):
        return package / "Library" / "bin" / name
    stem = name.partition(".")[0]
    return next(
        package / str(entry["_path"])
        for entry in json.loads((package / "info" / "paths.json").read_bytes())["paths"]
        if entry["path_type"] != "softlink"
        and entry["_path"].startswith(f"lib/{stem}.")
        and not entry["_path"].endswith(".a")
    )


def _add_wheels(target: str, site_packages: Path) -> list[Component]:
    pins = pins_for(target)["wheels"]
    requirements = [
        f"{name}=={pin['version']}" + "".join(f" --hash=sha256:{sha256}" for sha256 in pin["sha256"])
        for name, pin in pins.items()
    ]
    # Not from uv's cache, whose files are linked into virtual environments, where other tools edit certifi's.
    options = ["--require-hashes", "--no-cache", "--no-deps", "--link-mode=copy", f"--target={site_packages}"]
    uv_pip(TARGETS[target], ["install", "--requirements=-", *options], requirements)
    for pattern in contents.UNUSED_IN_WHEELS:
        for path in list(site_packages.glob(pattern)):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    for path in sorted(site_packages.rglob("*"), reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    licences = dict(map(_name_and_licence, site_packages.glob("*.dist-info/METADATA")))
    return [
        Component(name=name, version=pin["version"], licence=licences[name], source="wheel", sha256=pin["sha256"])
        for name, pin in pins.items()
    ]


def _name_and_licence(metadata_file: Path) -> tuple[str, str]:
    metadata = email.message_from_string(metadata_file.read_text("utf-8"))
    classified = [line.split(" :: ")[-1] for line in metadata.get_all("Classifier", []) if line.startswith("License")]
    licence = metadata["License-Expression"] or " AND ".join(classified) or metadata.get("License", "").split("\n")[0]
    return metadata["Name"].lower().replace("_", "-").replace(".", "-"), licence
