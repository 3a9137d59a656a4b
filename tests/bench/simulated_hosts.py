"""Hosts that cost next to nothing, so that what is measured is the workstation.

Each is a sandbox whose installer is a shell script with a ready answer. Its key, account and probe record are real.
"""

from msgspec.structs import replace

from fleet.formats.codec import to_json
from fleet.packaging.runtime.build import runtime_id
from fleet.packaging.runtime.targets import this_target
from fleet.store.accounts import create_machine_account
from tests.support.trail import TrailMachine


def simulated_hosts(folder, db, count):
    inventory = {}
    for number in range(count):
        name = f"host{number:05}"
        machine = TrailMachine(db, name, account=create_machine_account(db, name).username)
        answer = {"format": 1, "changes": ["release"], "notices": [], "probe": machine.log("probe")["_id"]}
        answer |= {"before": machine.facts(), "machine": replace(machine.facts(), release="new")}
        runtime = folder / name / "opt/cursor-fleet/runtimes" / runtime_id(this_target())
        (runtime / "bin").mkdir(parents=True)
        (runtime / "launch.py").touch()
        (runtime / "bin/python3").write_text(f"#!/bin/sh\ncat > /dev/null\necho '{to_json(answer).decode()}'\n")
        (runtime / "bin/python3").chmod(0o755)
        inventory[name] = {"ansible_connection": "local", "fleet_root": str(folder / name)}
    return inventory
