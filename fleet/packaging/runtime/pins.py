"""The exact CPython, libraries and wheels in each runtime. `python -m fleet.packaging.runtime.pins` renews them."""

import functools
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import TypedDict

from fleet.errors import FleetError
from fleet.packaging.conda import conda_channel
from fleet.packaging.runtime.contents import LIBRARIES, WHEELS
from fleet.packaging.runtime.targets import OLDEST_GLIBC, OLDEST_MACOS, PYTHON, PYTHON_TAG, TARGETS, Target

PINS_FILE = Path(__file__).with_name("pins.json")


class CondaPin(TypedDict):
    version: str
    # Under the channel, so that any mirror can serve it.
    file: str
    sha256: str
    licence: str


class WheelPin(TypedDict):
    version: str
    # One for each wheel of this version that fits the target.
    sha256: list[str]


class Pins(TypedDict):
    conda: dict[str, CondaPin]
    wheels: dict[str, WheelPin]


@functools.cache
def pins_for(target: str) -> Pins:
    pins: Pins = json.loads(PINS_FILE.read_bytes())[target]
    return pins


def uv_pip(target: Target, arguments: list[str], requirements: list[str]) -> str:
    """Run `uv pip` for another system, with the requirements on stdin. It reads the admin's own mirror settings."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "pip", *arguments, "--quiet", "--only-binary=:all:", f"--python={sys.executable}"]
    command += [f"--python-version={PYTHON}", f"--python-platform={target.wheel_platform}"]
    done = subprocess.run(
        command,
        input="\n".join(requirements),
        capture_output=True,
        encoding="utf-8",
        # Not the current folder, whose project may have uv settings of its own.
        cwd=PINS_FILE.anchor,
        env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
    )
    if done.returncode:
        raise FleetError(
            f"Could not fetch the runtime's wheels: {done.stderr.strip()}",
            "Set UV_DEFAULT_INDEX to your mirror's URL, or copy a filled cache here: see docs/runtimes.md.",
        )
    return done.stdout


def _newest_wheels(target: Target) -> dict[str, WheelPin]:
    lock = tomllib.loads(uv_pip(target, ["compile", "-", "--format=pylock.toml"], WHEELS))
    return {
        package["name"]: {
            "version": package["version"],
            "sha256": sorted(wheel["hashes"]["sha256"] for wheel in package["wheels"]),
        }
        for package in lock["packages"]
    }


async def _newest_conda(target: Target) -> dict[str, CondaPin]:
    import rattler

    system = {
        "linux": {"__unix": "0", "__linux": "4.18", "__glibc": OLDEST_GLIBC},
        "macos": {"__unix": "0", "__osx": OLDEST_MACOS},
        "windows": {"__win": "10"},
    }[target.os]
    records = await rattler.solve(
        [conda_channel()],
        [f"python {PYTHON}.* *_cp{PYTHON_TAG}"],
        platforms=[rattler.Subdir(target.conda_platform), rattler.Subdir("noarch")],
        virtual_packages=[
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in system.items()
        ],
        # Some builds of SQLite need ICU, which is half as large as all the rest.
        constraints=["icu <0"],
    )
    return {
        record.name.normalized: {
            "version": str(record.version),
            "file": f"{record.subdir}/{record.file_name}",
            "sha256": bytes(record.sha256 or b"").hex(),
            "licence": str(record.license),
        }
        for record in records
        if record.name.normalized in ("python", *LIBRARIES[target.os])
    }


if __name__ == "__main__":
    import asyncio

    newest = {
        name: Pins(conda=asyncio.run(_newest_conda(target)), wheels=_newest_wheels(target))
        for name, target in TARGETS.items()
    }
    PINS_FILE.write_text(json.dumps(newest, indent=1, sort_keys=True) + "\n")
