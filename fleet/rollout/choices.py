"""Reading the desired state for one host, now or as it was before a deploy. No I/O."""

import json
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from fleet.config.compile import profile_name
from fleet.rollout.inventory import Host
from fleet.store.desired import GROUPS, Desired, host_key, step_back

DesiredState = Mapping[str, Desired]


def _profile_under(groups: str, host: Host) -> str:
    return profile_name([group for group in json.loads(groups) if group in host.groups])


def deployed_profile(desired: DesiredState, host: Host, configured: str) -> str:
    """By the policy groups that were deployed, so that editing fleet.yaml moves no host. Before that, `configured`."""
    return _profile_under(desired[GROUPS].release, host) if GROUPS in desired else configured


def choice_for(desired: DesiredState, host: Host, configured: str) -> Desired | None:
    """What was chosen for this host alone, else for its profile."""
    own, groups = desired.get(host_key(host.name)), desired.get(GROUPS)
    if own and own.release:
        return own
    profile = deployed_profile(desired, host, configured)
    chosen = desired.get(profile)
    # A deploy that was halted while it moved the host to this profile holds the host, but not the profile.
    if chosen and own and own.halted:
        return replace(chosen, halted=own.halted)
    if chosen and groups and groups.halted:
        was_moved = groups.history and _profile_under(groups.history[0].release, host) != profile
        return replace(chosen, halted=groups.halted) if was_moved else chosen
    return chosen


def differ(one: Desired | None, other: Desired | None) -> bool:
    def meaning(chosen: Desired | None) -> object:
        return chosen and (chosen.release, chosen.runtimes, bool(chosen.halted))

    return meaning(one) != meaning(other)


def before_each_deploy(desired: DesiredState) -> Iterable[tuple[int, DesiredState]]:
    """Each deploy that can be taken back, the last first, with the state before it."""
    while last := max((entry.deploy for entry in desired.values() if entry.history), default=0):
        desired = {key: step_back(entry, last) for key, entry in desired.items()}
        yield last, desired
