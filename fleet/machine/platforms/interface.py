"""What the installer, the service and doctor need from an operating system."""

import importlib
import subprocess
from pathlib import Path
from typing import Literal, Protocol, cast

from fleet.machine.layout import Layout

# outdated: its definition differs from the one we would write, or it would not start at boot.
ServiceState = Literal["missing", "outdated", "stopped", "running"]


class Platform(Protocol):
    """A module of plain functions. Each takes the layout, so one module serves both scopes and a scratch root."""

    def may_install(self, layout: Layout) -> bool:
        """Whether this process has the rights to change the install."""

    def folder_faults(self, layout: Layout) -> list[str]:
        """What is missing, or has the wrong owner or rights, among our folders and the service's account."""

    def prepare_folders(self, layout: Layout) -> list[str]:
        """Mend all that `folder_faults` names. Returns a notice for each planted thing that it moved aside."""

    def remove_folders(self, layout: Layout) -> None:
        """Remove our folders, the running runtime included, and the service's account."""

    def distrust(self, layout: Layout, path: Path) -> str | None:
        """Why a plain user could have written this existing file, or None."""

    def readable_by_all(self, layout: Layout, path: Path) -> bool: ...

    def publish(self, layout: Layout, path: Path, content: bytes) -> None:
        """Replace a file atomically and durably with one that all may read and only the owner may change."""

    def point_current(self, layout: Layout, runtime: Path) -> None: ...

    def service_state(self, layout: Layout) -> ServiceState: ...

    def define_service(self, layout: Layout) -> None:
        """Have `launch.py service` run at boot, or at login for the user scope, and again when it fails."""

    def restart_service(self, layout: Layout) -> None:
        """Start the service, stopping it first if it runs."""

    def remove_service(self, layout: Layout) -> None: ...

    def secret_store(self, layout: Layout) -> str:
        """The name of the credential store in use, for doctor."""

    def secret_names(self, layout: Layout) -> set[str] | None:
        """The secrets that the store holds undamaged, or None where only the service can tell. It must be cheap."""

    def save_secrets(self, layout: Layout, secrets: dict[str, str | None]) -> None:
        """Set these secrets, delete those that are None, and keep the rest. The service sees them at its next start."""

    def load_secrets(self, layout: Layout, names: list[str]) -> dict[str, str]:
        """Absent names are left out; a locked or broken store raises FleetError.

        In Windows' enterprise scope it is for the service alone: any other account would take its secrets away.
        """

    def delete_secrets(self, layout: Layout) -> None: ...

    def command_state(self, layout: Layout) -> Literal["missing", "ours", "foreign"]:
        """Whether `fleet` is on PATH. Another product has a command of that name."""

    def add_command(self, layout: Layout) -> None: ...

    def remove_command(self, layout: Layout) -> None: ...

    def run_hook(self, layout: Layout, command: str, stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        """Start a command from hooks.json as Cursor would, as a plain user even when we are privileged."""


def platform_of(layout: Layout) -> Platform:
    return cast(Platform, importlib.import_module(f"fleet.machine.platforms.{layout.platform}"))
