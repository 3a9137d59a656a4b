"""The installer's trial of an admin's hook, inside the pipeline in which Cursor runs one on Windows."""

import subprocess

from fleet.agents.cursor.commands import powershell_command, powershell_wrapper
from fleet.machine.installer.trial import in_agents_environment
from fleet.machine.layout import layout_for


def test_a_hook_gets_its_payload_its_folder_and_its_variables(pwsh, tmp_path):
    layout = layout_for("windows", root=str(tmp_path))
    layout.hooks_file.parent.mkdir(parents=True)
    (layout.hooks_file.parent / "check.sh").write_text('echo "$TEAM"; cat')
    (payload := tmp_path / "payload.json").write_text("{}")
    command = in_agents_environment(layout, powershell_command(["sh", "check.sh"]), {"TEAM": "it's $us"})
    script = powershell_wrapper(command, str(payload))
    done = subprocess.run([pwsh, "-NoProfile", "-c", script], capture_output=True, encoding="utf-8", check=True)
    # The byte order mark comes from Cursor's own wrapper.
    assert (done.stdout, done.stderr) == ("it's $us\n\ufeff{}\n", "")
