"""Which release one host should be running, by the desired state. No I/O."""

import json
from collections.abc import Mapping

from msgspec.structs import replace

from fleet.config.compile import profile_name
from fleet.config.host import Host
from fleet.store.desired import GROUPS, Desired, host_key

DesiredState = Mapping[str, Desired]


def _profile_under(groups: str, host: Host) -> str:
    return profile_name([group for group in json.loads(groups) if group in host.groups])


def deployed_profile(desired: DesiredState, host: Host, configured: str) -> str:
    """The host's profile under the deployed groups, which an edit of fleet.yaml does not change. Else `configured`."""
    return _profile_under(desired[GROUPS].release, host) if GROUPS in desired else configured


def choice_for(desired: DesiredState, host: Host, configured: str) -> Desired | None:
    """The desired release that was set for this host alone, or else for its profile."""
    own, groups = desired.get(host_key(host.name)), desired.get(GROUPS)
    if own and own.release:
        return own
    profile = deployed_profile(desired, host, configured)
    chosen = desired.get(profile)
    # If a deploy was halted while moving the host to this profile, the host counts as halted and the profile does not.
    if chosen and own and own.halted:
        return replace(chosen, halted=own.halted)
    if chosen and groups and groups.halted:
        was_moved = groups.history and _profile_under(groups.history[0].release, host) != profile
        return replace(chosen, halted=groups.halted) if was_moved else chosen
    return chosen
