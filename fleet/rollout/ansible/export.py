"""`fleet deploy --export`: playbooks, releases and runtimes that run under plain ansible-playbook or AWX. No secret."""

import json
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fleet.config.checks import checked_release
from fleet.config.compile import listed_profiles, logger_address, policy_groups, profile_name
from fleet.config.schema import Config
from fleet.errors import FleetError, UsageError
from fleet.formats.codec import to_document
from fleet.formats.messages import MESSAGE_FORMAT
from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.targets import TARGETS, target_for
from fleet.resources import PLAYBOOKS
from fleet.rollout.ansible.command import CODE_FOLDERS, Access
from fleet.rollout.inventory import load_hosts

# What hosts call their system and their CPU.
_PLATFORMS = [(system, cpu) for system in ("linux", "darwin") for cpu in ("x86_64", "aarch64", "arm64")]
_PLATFORMS += [("windows", "amd64"), ("windows", "arm64")]
_ONLY_FOR_FLEET = shutil.ignore_patterns("round.yml", "lookup_plugins", "__pycache__", ".*")


def export_playbooks(
    config: Config,
    inventory: str | None,
    limit: str | None,
    access: Access,
    folder: Path,
    targets: Sequence[str] | None,
    warn: Callable[[str], None],
) -> dict[str, str]:
    """Write it, and return profile -> release id. It neither logs in to the logger nor sets the desired state."""
    if unknown := sorted(set(targets or ()) - TARGETS.keys()):
        raise UsageError(f"There is no target {unknown[0]}.", f"Choose from {', '.join(TARGETS)}.")
    artifacts = folder / "artifacts"
    if folder.exists() and not artifacts.is_dir() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise UsageError(f"{folder} holds something other than an earlier export.", "Name a new or empty folder.")
    database = logger_address(config).database
    hosts = load_hosts(inventory or config.inventory, limit, access, config.folder)
    combinations = {
        *map(tuple, listed_profiles(config)),
        *(tuple(policy_groups(config, h.groups)) for h in hosts),
    }
    releases = {groups: checked_release(config, groups, warn) for groups in sorted(combinations)}
    runtimes = {target: build_runtime(target) for target in targets or TARGETS}
    listed = {
        target: {"id": runtime.id, "archive": f"runtime-{target}-{runtime.archive.name}", "sha256": runtime.sha256}
        for target, runtime in runtimes.items()
    }
    manifest = {
        "message_format": MESSAGE_FORMAT,
        "issued": int(time.time()),
        "database": database,
        "code_folders": CODE_FOLDERS,
        "policy_groups": policy_groups(config, config.groups),
        "profiles": [{"groups": groups, "release": to_document(release)} for groups, release in releases.items()],
        "runtimes": {
            " ".join(names): listed[target_for(*names)] for names in _PLATFORMS if target_for(*names) in listed
        },
    }
    try:
        artifacts.mkdir(parents=True, exist_ok=True)
        shutil.copytree(PLAYBOOKS, folder, ignore=_ONLY_FOR_FLEET, copy_function=shutil.copyfile, dirs_exist_ok=True)
        for archive in [*artifacts.glob("runtime-*")]:
            archive.unlink()
        for target, runtime in runtimes.items():
            shutil.copyfile(runtime.archive, artifacts / listed[target]["archive"])
        (artifacts / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")
    except OSError as error:
        raise FleetError(f"Could not write to {folder}: {error}.", "Name another folder.") from None
    return {profile_name(groups): release.id for groups, release in releases.items()}
