"""The systems that a runtime is built for."""

import platform
from typing import NamedTuple

from fleet.errors import UsageError
from fleet.formats.install_paths import OsName

PYTHON = "3.14"
PYTHON_TAG = PYTHON.replace(".", "")
OLDEST_GLIBC = "2.28"
OLDEST_MACOS = "13.0"


class Target(NamedTuple):
    os: OsName
    conda_platform: str
    wheel_platform: str

    @property
    def python(self) -> str:
        return "python.exe" if self.os == "windows" else "bin/python3"

    @property
    def stdlib(self) -> str:
        return "Lib" if self.os == "windows" else f"lib/python{PYTHON}"

    @property
    def site_packages(self) -> str:
        return f"{self.stdlib}/site-packages"

    @property
    def archive_suffix(self) -> str:
        return ".zip" if self.os == "windows" else ".tar.gz"


TARGETS = {
    "linux-x86_64": Target("linux", "linux-64", "x86_64-manylinux_2_28"),
    "linux-arm64": Target("linux", "linux-aarch64", "aarch64-manylinux_2_28"),
    "macos-arm64": Target("macos", "osx-arm64", "aarch64-apple-darwin"),
    "macos-x86_64": Target("macos", "osx-64", "x86_64-apple-darwin"),
    "windows-x86_64": Target("windows", "win-64", "x86_64-pc-windows-msvc"),
}
_OS_SPELLINGS = {"darwin": "macos", "windows_nt": "windows"}
_CPU_SPELLINGS = {"amd64": "x86_64", "x64": "x86_64", "aarch64": "arm64"}


def target_for(os: str, cpu: str) -> str:
    """The target for what `uname -s` and `uname -m` print, or for Windows and its PROCESSOR_ARCHITECTURE."""
    name = f"{_OS_SPELLINGS.get(os.lower(), os.lower())}-{_CPU_SPELLINGS.get(cpu.lower(), cpu.lower())}"
    if name == "windows-arm64":
        return "windows-x86_64"  # Windows 11 on Arm emulates it.
    if name not in TARGETS:
        raise UsageError(f"There is no runtime for {os} on {cpu}.", f"Fleet supports {', '.join(TARGETS)}.")
    return name


def this_target() -> str:
    return target_for(platform.system(), platform.machine())
