"""Most runtimes cannot run here, so their binaries are read with an independent parser."""

import hashlib
import json
import posixpath
import struct

import lief
import pytest

from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.listing import file_hashes
from fleet.packaging.runtime.targets import OLDEST_GLIBC, OLDEST_MACOS, TARGETS

pytestmark = pytest.mark.slow

lief.logging.disable()

# What every manylinux system has.
LINUX_LIBRARIES = {
    *("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1"),
    *("libgcc_s.so.1", "libstdc++.so.6", "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"),
}
WINDOWS_LIBRARIES = """
    advapi32 bcrypt bcryptprimitives comctl32 comdlg32 credui crypt32 dbghelp gdi32 iphlpapi kernel32 ktmw32 loadperf
    lz32 mpr msimg32 mswsock netapi32 ntdll ntdsapi odbc32 ole32 oleacc oleaut32 pdh propsys rasapi32 rpcrt4 secur32
    sfc shell32 urlmon user32 userenv uxtheme version winhttp wininet winmm winspool ws2_32 wtsapi32
""".split()  # noqa: SIM905


def native_files(target):
    runtime = build_runtime(target)
    files = [file for file in file_hashes(runtime) if file["native"]]
    assert len(files) > 40
    return runtime.tree, files


def version(text):
    return [int(part) for part in text.split(".")]


def found(tree, binary, search_path, origin_word, library):
    folders = [entry.replace(origin_word, posixpath.dirname(binary)) for entry in search_path]
    return any((tree / folder / library).is_file() for folder in folders)


@pytest.mark.parametrize(("target", "cpu"), [("linux-x86_64", "X86_64"), ("linux-arm64", "AARCH64")])
def test_linux_binaries_find_their_libraries_on_the_oldest_glibc(target, cpu):
    tree, files = native_files(target)
    for name in (file["path"] for file in files):
        binary = lief.ELF.parse(tree / name)
        assert binary.header.machine_type.name == cpu, name
        search_path = [path for entry in binary.dynamic_entries for path in getattr(entry, "paths", [])]
        for library in set(binary.libraries) - LINUX_LIBRARIES:
            assert found(tree, name, search_path, "$ORIGIN", library), f"{name} needs {library}"
        for needed in (aux.name for each in binary.symbols_version_requirement for aux in each.get_auxiliary_symbols()):
            assert not needed.startswith("GLIBC_") or version(needed[6:]) <= version(OLDEST_GLIBC), name


def macos_binaries(target, cpu):
    tree, files = native_files(target)
    for name in (file["path"] for file in files):
        slices = lief.MachO.parse(tree / name)
        (binary,) = [each for each in slices if each.header.cpu_type.name == cpu]
        yield tree, name, binary


@pytest.mark.parametrize(("target", "cpu"), [("macos-arm64", "ARM64"), ("macos-x86_64", "X86_64")])
def test_macos_binaries_find_their_libraries_on_the_oldest_macos(target, cpu):
    for tree, name, binary in macos_binaries(target, cpu):
        search_path = [rpath.path for rpath in binary.rpaths]
        for library in (each.name for each in binary.libraries if each.command.name != "ID_DYLIB"):
            if not library.startswith(("/usr/lib/", "/System/Library/")):
                assert found(tree, name, search_path, "@loader_path", library.removeprefix("@rpath/")), (name, library)
        oldest = binary.build_version.minos if binary.has_build_version else binary.version_min.version
        assert list(oldest[:2]) <= version(OLDEST_MACOS), name


def test_every_apple_silicon_binary_matches_its_signature():
    """The kernel kills one that does not. A signature's code directory holds the hash of each page."""
    for tree, name, binary in macos_binaries("macos-arm64", "ARM64"):
        image = (tree / name).read_bytes()[binary.fat_offset :]
        signature = image[binary.code_signature.data_offset :]
        directories = [
            signature[offset:]
            for slot in range(struct.unpack_from(">I", signature, 8)[0])
            for offset in struct.unpack_from(">I", signature, 16 + 8 * slot)
            if signature[offset : offset + 4] == b"\xfa\xde\x0c\x02"
        ]
        assert directories, name
        for directory in directories:
            hashes_at, _, _, pages, limit, size, kind, _, page_bits = struct.unpack_from(">5I4B", directory, 16)
            digest, signed = {1: hashlib.sha1, 2: hashlib.sha256}[kind], image[:limit]
            actual = b"".join(digest(signed[n << page_bits : (n + 1) << page_bits]).digest() for n in range(pages))
            assert actual == directory[hashes_at : hashes_at + pages * size], name


def test_windows_binaries_find_their_libraries_and_list_their_authenticode_hashes():
    tree, files = native_files("windows-x86_64")
    # Wheels add their own folders to the search path.
    folders = [tree, *tree.glob("Lib/site-packages/*.libs"), tree / "Lib/site-packages/pywin32_system32"]
    shipped = {path.name.lower() for folder in folders for path in folder.glob("*.dll")}
    signed = 0
    for file in files:
        binary = lief.PE.parse(tree / file["path"])
        assert binary.header.machine.name == "AMD64"
        for library in (entry.name.lower() for entry in binary.imports):
            system = library.startswith("api-ms-win-") or library.rpartition(".")[0] in WINDOWS_LIBRARIES
            assert system or library in shipped, f"{file['path']} needs {library}"
        assert file["authenticode_sha256"] == binary.authentihash_sha256.hex()
        for signature in binary.signatures:
            assert bytes(signature.content_info.digest) == binary.authentihash(signature.digest_algorithm)
            signed += 1
    assert signed


@pytest.mark.parametrize("target", TARGETS)
def test_every_runtime_is_small_precompiled_and_says_what_it_holds(target):
    runtime = build_runtime(target)
    manifest = json.loads((runtime.tree / "runtime.json").read_bytes())
    hashes = {file["path"]: file["sha256"] for file in file_hashes(runtime) if file["path"] != "runtime.json"}

    assert runtime.archive.stat().st_size <= 35_000_000
    assert (manifest["id"], manifest["target"], manifest["files"]) == (runtime.id, target, hashes)
    assert {TARGETS[target].python, "hook.py", "launch.py", "licences/python/LICENSE"} <= set(hashes)
    assert all(component["licence"] and component["version"] for component in manifest["components"])
    assert {"python", "openssl", "pymongo", "dnspython"} <= {component["name"] for component in manifest["components"]}
    for folder, name in (posixpath.split(path) for path in hashes if path.endswith(".py") and "/" in path):
        assert f"{folder}/__pycache__/{name[:-3]}.cpython-314.pyc" in hashes
    # It must survive a workstation whose file system has no links and ignores case.
    assert not any(path.is_symlink() for path in runtime.tree.rglob("*"))
    assert len({path.lower() for path in hashes}) == len(hashes)
