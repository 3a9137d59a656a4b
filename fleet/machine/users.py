"""OS users' names and homes."""

import os
import sys

# The accounts that the worker of an enterprise service runs as.
SERVICE_ACCOUNTS = {"linux": "cursor-fleet", "macos": "_cursorfleet"}

if sys.platform == "win32":

    def this_user() -> tuple[str, str]:
        return os.getlogin(), os.path.expanduser("~")

else:
    import pwd

    def this_user() -> tuple[str, str]:
        """Our user's name and home. Not from the environment, which a repository's own hook can set."""
        return user_of(os.geteuid())

    def user_of(uid: int) -> tuple[str, str]:
        try:
            account = pwd.getpwuid(uid)
        except KeyError:  # Common in containers.
            return str(uid), ""
        return account.pw_name, account.pw_dir
