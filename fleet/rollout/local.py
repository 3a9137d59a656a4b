"""Installing on this machine and removing from it, without Ansible."""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fleet.agents.cursor.hooksfile import our_entries
from fleet.config.schema import Config
from fleet.errors import FleetError, UsageError
from fleet.formats.address import Credential
from fleet.formats.messages import Answer, Request
from fleet.formats.release import Release
from fleet.machine.files import content_of, remove_tree
from fleet.machine.installer.call import call_installer
from fleet.machine.installer.runtime_files import FRESH
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import files_of
from fleet.machine.users import this_user
from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.place import place_runtime
from fleet.packaging.runtime.targets import this_target
from fleet.rollout.tokens import webhook_tokens

if TYPE_CHECKING:
    from fleet.store.client.connection import Database


def require_rights(layout: Layout) -> None:
    if files_of(layout).may_install():
        return
    if layout.scope == "user":
        raise FleetError(f"{layout.root} is another user's home.", "Run it as that user, without sudo.")
    raise FleetError(
        "The enterprise level needs an administrator.", "Run it with sudo or as one, or use `--scope user`."
    )


def ask_installer(layout: Layout, request: Request) -> Answer:
    """This version's installer. Its runtime is put in place first, and again if it turns out damaged."""
    runtime = build_runtime(this_target())
    with contextlib.suppress(FleetError):
        answer = call_installer(layout, request, place_runtime(runtime, layout))
        if not answer.needs_runtime:
            return answer
    remove_tree(layout.runtimes / (runtime.id + FRESH))
    return call_installer(layout, request, place_runtime(runtime, layout, runtime.id + FRESH))


def default_label(layout: Layout) -> str:
    """Each user's install is a machine of its own, and must not take the place of the host's."""
    return f"{this_user()[0]}@{socket.gethostname()}" if layout.scope == "user" else socket.gethostname()


def install_request(release: Release, label: str, groups: list[str]) -> Request:
    return Request(
        action="install",
        release=release,
        label=label,
        groups=groups,
        tokens=webhook_tokens(release),
        issued=int(time.time()),
        # Someone asks for this release now, whatever the clock of whoever chose the last one.
        force=True,
    )


def _admin_login(config: Config) -> str | None:
    from fleet.config.compile import logger_address
    from fleet.store.login import load_login

    try:
        return load_login(logger_address(config), config.logger.login_file if config.logger else None)
    except UsageError:
        return None


def install_here(layout: Layout, config: Config, request: Request, ask_credential: Callable[[], Credential]) -> Answer:
    """With an admin's login the machine gets an account and is bound. Without, it is given one and registers itself."""
    require_rights(layout)
    is_new = not os.path.lexists(layout.code)
    answer = ask_installer(layout, request)
    if is_new and request.check:
        remove_tree(layout.code)
    address = request.release.logger if request.release else None
    if address is None or request.check or answer.failure:
        return answer
    login = None if request.credential else _admin_login(config)
    if login is None:
        if answer.needs_credential:
            answer = ask_installer(layout, replace(request, credential=ask_credential()))
        return answer

    from fleet.store.login import open_as

    try:
        with open_as(login, address) as db:
            if answer.needs_credential:
                answer = _install_with_account(db, layout, config, request)
            if answer.machine and not answer.failure:
                from fleet.store.registry import bind

                bind(db, answer.machine, request.label or "", request.groups or [])
    except FleetError as error:
        if answer.needs_credential:
            raise
        answer.notices.append(f"The machine was not confirmed in the logger. {error}")
    return answer


def _install_with_account(db: "Database", layout: Layout, config: Config, request: Request) -> Answer:
    from fleet.rollout.registry import drop_if_own
    from fleet.store.accounts import create_machine_account, shared_credential
    from fleet.store.setup import read_settings

    address, label = request.release.logger if request.release else None, request.label
    assert address and label and config.logger
    read_settings(db)
    if config.logger.accounts == "shared":
        return ask_installer(layout, replace(request, credential=shared_credential(address, config.logger.login_file)))
    credential = create_machine_account(db, label)
    answer = ask_installer(layout, replace(request, credential=credential))
    held, replaced = (facts.account if facts else "" for facts in (answer.machine, answer.before))
    drop_if_own(db, [(label, account) for account in {credential.username, replaced} - {held}])
    return answer


def uninstall_here(layout: Layout, *, force: bool, check: bool = False) -> Answer:
    if not os.path.lexists(layout.code) and not our_entries(content_of(layout.hooks_file) or b""):
        return Answer(changes=[], notices=[])
    require_rights(layout)
    request = Request(action="uninstall", force=force, check=check)
    with contextlib.suppress(FleetError):
        return call_installer(layout, request)
    return ask_installer(layout, request)


def end_account(config: Config, answer: Answer) -> bool:
    """After an uninstall. False where this workstation has no admin's login for that."""
    if config.logger is None or not answer.before or (login := _admin_login(config)) is None:
        return False
    from fleet.config.compile import logger_address
    from fleet.rollout.registry import drop_if_own
    from fleet.store.login import open_as
    from fleet.store.registry import list_machines, mark_uninstalled

    with open_as(login, logger_address(config)) as db:
        machines = list_machines(db, [answer.before.id])
        drop_if_own(db, [(machine.label, machine.account) for machine in machines if machine.confirmed])
        for machine in machines:
            mark_uninstalled(db, machine.id)
    return bool(machines)
