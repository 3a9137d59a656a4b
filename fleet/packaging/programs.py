"""Programs that the demo and the tests need: from PATH, or else fetched from conda-forge once."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from fleet.errors import FleetError
from fleet.packaging.conda import install_package


@contextmanager
def cache_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FleetError(
            f"Could not use the cache: {error}.",
            "Check that its disk has room and that it is yours, or set FLEET_CACHE to another folder.",
        ) from error


@cache_errors()
def cache_folder() -> Path:
    folder = Path(os.environ.get("FLEET_CACHE") or user_cache_path("cursor-fleet", appauthor=False)).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache_errors()
def find_program(name: str, package: str) -> Path:
    if on_path := shutil.which(name):
        return Path(on_path)
    prefix = cache_folder() / "programs" / package
    complete = prefix / ".complete"
    prefix.parent.mkdir(exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            install_package(package, prefix, cache_folder() / "conda")
            complete.touch()
    return prefix / "bin" / name
