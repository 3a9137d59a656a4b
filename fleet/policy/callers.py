"""Made-up callers, for a rule's examples, `fleet explain` and a replay."""

import re

from fleet.policy.decision import Caller

CALLERS = {
    "linux": Caller("dev", "/home/dev", "linux"),
    "macos": Caller("dev", "/Users/dev", "macos"),
    "windows": Caller("dev", "C:\\Users\\dev", "windows"),
}


def likely_caller(workspace: str, user: str = "", os: str = "") -> Caller:
    """Guess the caller from a workspace's path, which is mostly in their home. No payload or record names the home."""
    if os not in CALLERS:
        os = "windows" if workspace[1:2] == ":" else "macos" if workspace.startswith("/Users/") else "linux"
    home = re.match(r"(?:[A-Za-z]:)?[/\\](?:home|Users)[/\\]([^/\\]+)|/(root)\b", workspace)
    user = user or (home and (home[1] or home[2])) or CALLERS[os].user
    return CALLERS[os]._replace(user=user, home=home[0] if home else CALLERS[os].home.replace("dev", user))
