"""Whether a lab host guards and logs, found by firing its hooks as Cursor would. It uses none of fleet's checks."""

import json
import re
import secrets
import shlex
import time

from tests.lab.lab import HOOKS_FILE
from tests.support.project import FORCE_PUSH

EVENT = "beforeShellExecution"
# These commands are only ever shown to a hook.
RIGHT_ANSWERS = {FORCE_PUSH: "deny", "git status": "allow"}


class Trial:
    """A force push and a harmless command, shown to a host's hooks by a plain user."""

    def __init__(self, host, db):
        self._db, self._conversation = db, secrets.token_hex(8)
        entries = _loaded_entries(host)
        self.answers = {command: self._answer(host, entries, command) for command in RIGHT_ANSWERS}
        self.guarding = self.answers == RIGHT_ANSWERS

    def is_logged_within(self, seconds):
        deadline = time.monotonic() + seconds
        while set(self._db.events.distinct("command", {"conversation": self._conversation})) != set(RIGHT_ANSWERS):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.25)
        return True

    def _answer(self, host, entries, command):
        payload = {"hook_event_name": EVENT, "conversation_id": self._conversation, "command": command, "cwd": ""}
        stdin = json.dumps({**payload, "workspace_roots": []})
        matching = [entry for entry in entries if re.search(entry.get("matcher", ""), command)]
        permissions = [_permission(host, entry, stdin) for entry in matching]
        return max(permissions, key=["allow", "ask", "deny"].index, default="allow")


def _loaded_entries(host):
    """Cursor discards a whole file that it cannot read, or that has one bad entry."""
    try:
        document = json.loads(host.console(f"cat {HOOKS_FILE}", user="dev", check=False).stdout)
        entries = [entry for listed in document["hooks"].values() for entry in listed]
        return document["hooks"][EVENT] if document["version"] == 1 and all(map(_is_valid, entries)) else []
    except (ValueError, LookupError, TypeError, AttributeError, re.error):
        return []


def _is_valid(entry):
    re.compile(entry.get("matcher", ""))
    has_command = isinstance(entry.get("command"), str)
    return has_command and entry.get("timeout", 60) > 0 and isinstance(entry.get("failClosed", False), bool)


def _permission(host, entry, stdin):
    """Exit 2 and a reply that is not JSON block the action. Any other failure lets it through, unless `failClosed`."""
    command = f"timeout -s KILL {entry.get('timeout', 60)} sh -c {shlex.quote(entry['command'])}"
    done = host.console(command, user="dev", stdin=stdin, check=False)
    if done.returncode or not done.stdout.strip():
        return "deny" if done.returncode == 2 or entry.get("failClosed") else "allow"
    try:
        return json.loads(done.stdout).get("permission", "allow")
    except (ValueError, AttributeError):
        return "deny"
