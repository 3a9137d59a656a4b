"""Fetching from conda-forge. It runs in a process of its own: rattler's threads can crash a Python that is exiting."""

import json
import os
import subprocess
import sys
from pathlib import Path

from fleet.errors import FleetError


def conda_channel() -> str:
    return os.environ.get("FLEET_CONDA_CHANNEL") or "conda-forge"


def install_package(package: str, prefix: Path, cache: Path, platform: str = "") -> None:
    """The newest version for this machine, or for conda's `platform`, with all that it needs."""
    _in_child(package, "install", [package, str(prefix), str(cache), platform])


def unpack_files(files: list[tuple[str, str, str]]) -> None:
    """Each is a file under the channel, its SHA-256, and the folder to unpack it in."""
    _in_child("the runtime's Python", "unpack", files)


def _in_child(what: str, verb: str, arguments: object) -> None:
    command = [sys.executable, "-P", "-m", __name__, verb]
    done = subprocess.run(command, input=json.dumps(arguments).encode(), capture_output=True)
    if done.returncode:
        cause = done.stdout.decode(errors="replace") or f"exit status {done.returncode}"
        raise FleetError(
            f"Could not fetch {what}: {cause}",
            "Set FLEET_CONDA_CHANNEL to a mirror of conda-forge, or copy a filled cache here: see docs/runtimes.md.",
        )


async def _install(package: str, prefix: str, cache: str, platform: str) -> None:
    import rattler

    subdir = rattler.Subdir(platform) if platform else rattler.Subdir.current()
    features = None if platform else rattler.VirtualPackage.detect()
    records = await rattler.solve([conda_channel()], [package], platforms=[subdir, "noarch"], virtual_packages=features)
    await rattler.install(records, prefix, cache_dir=Path(cache), platform=subdir, show_progress=False)


async def _unpack(*files: tuple[str, str, str]) -> None:
    import rattler
    from rattler.package_streaming import download_and_extract

    channel, client = rattler.Channel(conda_channel()).base_url, rattler.Client.default_client()
    for file, pinned, folder in files:
        sha256, _ = await download_and_extract(client, channel + file, Path(folder))
        if bytes(sha256).hex() != pinned:
            raise ValueError(f"The {file} that was served is not the one that this version pins.")


if __name__ == "__main__":
    import asyncio

    try:
        asyncio.run((_install if sys.argv[1] == "install" else _unpack)(*json.load(sys.stdin)))
    except Exception as error:  # rattler's errors share no base class.
        os.write(1, str(error).encode(errors="replace"))
        os._exit(1)
    os._exit(0)
