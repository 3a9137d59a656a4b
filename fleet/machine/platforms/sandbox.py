"""A rootless machine under a folder, on any Unix: for the demo and for tests. It touches nothing else."""

from fleet.machine.layout import Layout
from fleet.machine.platforms import posix, supervised
from fleet.machine.platforms.interface import ServiceState
from fleet.machine.platforms.secret_files import secret_files

may_install = posix.may_install
folder_faults = posix.folder_faults
prepare_folders = posix.prepare_folders
remove_folders = posix.remove_folders
distrust = posix.distrust
readable_by_all = posix.readable_by_all
publish = posix.publish
point_current = posix.point_current
command_state = posix.command_state
add_command = posix.add_command
remove_command = posix.remove_command
run_hook = posix.run_hook
remove_service = supervised.stop


def service_state(layout: Layout) -> ServiceState:
    return "running" if supervised.is_running(layout, kept=False) else "stopped"


def define_service(layout: Layout) -> None:
    """A sandbox has no boot."""


def restart_service(layout: Layout) -> None:
    supervised.restart(layout, kept=False)


def secret_store(layout: Layout) -> str:
    return "owner-only files"


def secret_names(layout: Layout) -> set[str] | None:
    return secret_files(layout).names()


def save_secrets(layout: Layout, secrets: dict[str, str | None]) -> None:
    secret_files(layout).save(secrets)


def load_secrets(layout: Layout, names: list[str]) -> dict[str, str]:
    return secret_files(layout).load(names)


def delete_secrets(layout: Layout) -> None:
    secret_files(layout).delete_all()
