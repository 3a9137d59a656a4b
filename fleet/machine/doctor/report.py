"""All that `fleet doctor` shows: each install's checks, Cursor's view, the levels, and what is collected."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict
from urllib.parse import urlsplit

from msgspec.structs import replace

from fleet.errors import FleetError
from fleet.formats.fault import FaultCode
from fleet.formats.install_paths import Scope
from fleet.formats.messages import Check, Request
from fleet.formats.release import Release
from fleet.machine import users
from fleet.machine.doctor.check import fail
from fleet.machine.doctor.cursor import installed_version, log_check, version_check
from fleet.machine.doctor.hook_levels import Level, apply_cursors_verdict, clash_checks, find_levels
from fleet.machine.doctor.repair import usable_runtime
from fleet.machine.installed import release_in
from fleet.machine.installer.call import call_installer
from fleet.machine.installer.running import service_status
from fleet.machine.layout import Layout, layout_for


class Collected(TypedDict):
    """What one install records, where it sends that, and the rules that it applies."""

    scope: Scope
    events: list[str]
    # Kind of content -> full, metadata or off.
    capture: dict[str, str]
    # The logger's URI, or "" where the trail stays on this machine.
    logger: str
    webhooks: list[str]
    mode: str
    # Rule id -> action.
    rules: dict[str, str]


class Report(TypedDict):
    healthy: bool
    checks: list[Check]
    levels: list[Level]
    collected: list[Collected]


@contextlib.contextmanager
def _as_the_developer() -> Iterator[Path]:
    """Yields the developer's home. Under sudo it takes on their rights, so a symlink there exposes nothing."""
    invoker = os.environ.get("SUDO_UID", "")
    if sys.platform == "win32" or os.geteuid() != 0 or not invoker.isdigit():
        yield Path.home()
        return
    group, groups, invokers_group = os.getegid(), os.getgroups(), os.environ.get("SUDO_GID", "")
    os.setgroups([])
    os.setegid(int(invokers_group if invokers_group.isdigit() else invoker))
    os.seteuid(int(invoker))
    try:
        yield Path(users.user_of(int(invoker))[1] or "/nonexistent")
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


def _install_checks(layout: Layout) -> list[Check]:
    """Runs the checks in the install's own runtime, which may be of another version than this command."""
    try:
        answer = call_installer(layout, Request(action="status"), usable_runtime(layout))
    except FleetError as error:
        return [fail("runtime", FaultCode.INSTALLER_FAILED, error.cause, layout)]
    if failure := answer.failure:
        return [fail("install", FaultCode.INSTALLER_FAILED, failure.cause, layout, fix=failure.fix)]
    return [replace(check, code=check.fault_code) for check in answer.checks]


def collected_by(layout: Layout, release: Release) -> Collected:
    policy = release.policy
    return Collected(
        scope=layout.scope,
        events=release.events,
        capture={str(kind): level for kind, level in policy.capture.items()},
        logger=release.logger.uri.partition("?")[0] if release.logger else "",
        webhooks=[urlsplit(webhook.url).hostname or "" for webhook in release.webhooks],
        mode=policy.mode,
        rules={rule.id: rule.action for rule in policy.rules},
    )


def _cursor_checks(layout: Layout, release: Release) -> list[Check]:
    if not release.events:
        return []
    status = service_status(layout)
    with _as_the_developer() as home:
        version = installed_version(layout, home) or (status.health.cursor_version if status else "")
        return [version_check(version, release), log_check(layout, home)]


def examine(installs: list[Layout], folder: Path) -> Report:
    """Runs every check. `folder` is the working directory, in which a project's hooks are looked for."""
    checks, collected = [], []
    for layout in installs:
        found = _install_checks(layout)
        if release := release_in(layout.release_file):
            # Where our files are at fault, Cursor's log only repeats that, with a fix that would not help.
            is_explained = any(check.name in ("hooks.json", "runtime") and check.state == "fail" for check in found)
            in_cursor = _cursor_checks(layout, release)
            found += [check for check in in_cursor if not (is_explained and check.code == FaultCode.HOOKS_NOT_LOADED)]
            collected.append(collected_by(layout, release))
        if len(installs) > 1:
            found = [replace(check, name=f"{layout.scope} {check.name}") for check in found]
        checks += found
    if not installs:
        checks.append(fail("install", FaultCode.NOT_INSTALLED, "fleet is not installed on this machine."))
    enterprise = next((layout for layout in installs if layout.scope == "enterprise"), layout_for())
    with _as_the_developer() as home:
        levels = find_levels(enterprise.hooks_file, home, folder)
    for layout in installs:
        apply_cursors_verdict(levels, layout)
    with _as_the_developer():
        checks += clash_checks(levels)
    healthy = all(check.state != "fail" for check in checks)
    return Report(healthy=healthy, checks=checks, levels=levels, collected=collected)
