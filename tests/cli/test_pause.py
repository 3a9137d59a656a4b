import json
import time

import pytest

from fleet.machine.layout import layout_for
from fleet.machine.pause import paused_until
from fleet.machine.spool.reader import local_records
from tests.machine.installer.helpers import FORCE_PUSH, findings
from tests.support.sandbox import eventually

pytestmark = pytest.mark.usefixtures("light_machines")


def test_a_pause_is_recorded_and_ends_when_asked_or_by_itself(machine):
    until = json.loads(machine.fleet("pause", "--for", "1h", "--reason", "incident 12", "--json").stdout)[
        "paused_until"
    ]
    assert machine.shell(FORCE_PUSH) == {"permission": "allow"}
    assert machine.service()["health"]["paused_until"] == until and findings(machine) == {}
    assert machine.install()["changes"] == [] and paused_until(machine.layout) == until

    assert machine.fleet("pause", "--resume").returncode == 0
    assert machine.shell(FORCE_PUSH)["permission"] == "deny"
    ours = [record for record in local_records(machine.layout) if record["event"] in ("pause", "resume")]
    assert [record["event"] for record in ours] == ["pause", "resume"] and "incident 12" in ours[0]["text"]

    assert machine.fleet("pause", "--for", "2s").returncode == 0
    eventually(lambda: machine.shell(FORCE_PUSH)["permission"] == "deny")
    assert [machine.fleet("pause", "--for", length).returncode for length in ("8d", "0s", "soon")] == [2, 2, 2]


def test_the_emergency_exit_works_with_the_service_down(machine):
    machine.kill_service()
    assert machine.fleet("pause").returncode == 0
    assert machine.shell(FORCE_PUSH) == {"permission": "allow"}
    machine.ask("repair")
    eventually(lambda: any(record["event"] == "pause" for record in local_records(machine.layout)))


@pytest.mark.parametrize(
    ("since", "until", "mode", "version", "pauses"),
    [
        (0, 3600, 0o644, 1, True),
        (-7200, -3600, 0o644, 1, False),
        (86400, 90000, 0o644, 1, False),
        (0, 10**8, 0o644, 1, False),
        (0, 3600, 0o666, 1, False),
        (0, 3600, 0o644, 2, False),
    ],
)
def test_only_a_trusted_current_and_bounded_pause_counts(tmp_path, since, until, mode, version, pauses):
    layout, now = layout_for("sandbox", root=str(tmp_path)), int(time.time())
    layout.code.mkdir(parents=True)
    layout.pause_file.write_text(json.dumps({"format": version, "since": now + since, "until": now + until}))
    layout.pause_file.chmod(mode)
    assert bool(paused_until(layout)) == pauses
