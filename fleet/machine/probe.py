"""Running the real hook command as a plain user, and checking its answer.

The idle supervisor does this all day, so it needs only the standard library. installer/self_test.py makes the probes.
"""

import json
import subprocess
from typing import TypedDict

from fleet.errors import FleetError
from fleet.machine.layout import Layout
from fleet.machine.platforms.interface import run_hook

RULE = "git-force-push"
# The hook gave a valid reply, but by itself.
NO_SERVICE = "the hook could not reach the service"
FIX = "Run `fleet doctor` on the machine. Every user must be able to run programs in {code}: check your EDR tool."


class Probe(TypedDict):
    command: str
    stdin: str
    timeout_s: int
    # What a right answer has.
    release: str
    must_deny: bool


def _failure(layout: Layout, what: str) -> FleetError:
    return FleetError(f"The self-test failed: {what}.", FIX.format(code=layout.code))


def fire(layout: Layout, probe: Probe) -> subprocess.CompletedProcess[bytes]:
    try:
        return run_hook(layout, probe["command"], probe["stdin"].encode(), probe["timeout_s"])
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _failure(layout, f"the hook did not run ({error})") from error


def run_probe(layout: Layout, probe: Probe) -> str:
    """Returns the id of the probe's record. Raises FleetError unless the answer is right."""
    done = fire(layout, probe)
    try:
        reply = json.loads(done.stdout)
    except ValueError:
        reply = None
    match done.returncode, reply:
        case 0, {"permission": "allow" | "ask" | "deny", "fleet": {"via": via, "release": release, "record": record}}:
            if via != "service":
                raise _failure(layout, NO_SERVICE)
            if release != probe["release"]:
                raise _failure(layout, f"the service decides by release {release}, not {probe['release']}")
            if probe["must_deny"] and reply["permission"] != "deny":
                raise _failure(layout, f"a force push was not denied, although {RULE} is enforced")
            return str(record)
    said = (done.stderr or done.stdout).decode(errors="replace").strip()[-300:]
    raise _failure(layout, f"the hook gave no valid reply (exit status {done.returncode}: {said})")
