"""Precompiles a runtime: users cannot write .pyc files there, and would compile at every start."""

import subprocess
from pathlib import Path, PurePosixPath

from fleet.errors import FleetError
from fleet.packaging.runtime.targets import OLDEST_GLIBC, OLDEST_MACOS, PYTHON_TAG

# Unchecked, because a runtime never changes: the bytes then depend on no clock, and loading them reads no source.
# A file that does not compile says so when it is imported.
_COMPILE = """
import py_compile, sys
for name in sys.stdin.read().split("\\0"):
    py_compile.compile(name, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH, quiet=2)
"""


def bytecode_name(source_name: str) -> str:
    source = PurePosixPath(source_name)
    return str(source.parent / "__pycache__" / f"{source.stem}.cpython-{PYTHON_TAG}.pyc")


def precompile(python: Path, tree: Path, names: list[str]) -> None:
    """Compile these files. Bytecode is the same on every system, so `python` is the workstation's own runtime."""
    if not names:
        return
    command = [str(python), "-I", "-S", "-B", "-X", "utf8", "-W", "ignore", "-c", _COMPILE]
    try:
        subprocess.run(command, input="\0".join(names).encode(), cwd=tree, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise FleetError(
            f"The runtime's Python does not run on this workstation: {error}",
            f"Use Linux with glibc {OLDEST_GLIBC}, macOS {OLDEST_MACOS} or Windows 10, or later, "
            "and set FLEET_CACHE to a folder where programs may run.",
        ) from error
