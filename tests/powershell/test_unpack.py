"""The functions that the Ansible module and the MDM packages share, in real PowerShell."""

import hashlib
import json
import os
import subprocess
import zipfile

import pytest

from fleet.agents.cursor.commands import powershell_quote
from fleet.resources import PLAYBOOKS

MODULE = PLAYBOOKS / "module_utils/Ansible.ModuleUtils.CursorFleet.psm1"


@pytest.fixture
def runtime(tmp_path):
    return tmp_path / "Program Files [é]" / "runtimes" / "abc"


@pytest.fixture
def call(pwsh):
    def run(script, **variables):
        given = "".join(f"${name} = {powershell_quote(str(value))}; " for name, value in variables.items())
        line = f"$ErrorActionPreference = 'Stop'; Import-Module {powershell_quote(str(MODULE))}; {given}{script}"
        return subprocess.run([pwsh, "-NoProfile", "-c", line], capture_output=True, encoding="utf-8")

    return run


def unpack(call, runtime, files, sha256=None):
    archive = runtime.parents[2] / "runtime.zip"
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    sha256 = sha256 or hashlib.sha256(archive.read_bytes()).hexdigest()
    return call("Install-FleetRuntime $archive $sha256 $runtime", archive=archive, sha256=sha256, runtime=runtime)


@pytest.mark.parametrize(("root", "start"), [("", "C:\\"), ("/scratch", "/scratch")])
def test_a_scratch_root_replaces_the_code_folders_drive(call, root, start):
    done = call("Get-FleetCodeFolder -Root $root -Folder $folder", root=root, folder=r"C:\Program Files\Ours")
    assert done.stdout == f"{start}/Program Files/Ours\n"


def test_a_runtime_is_unpacked_once(call, runtime):
    assert unpack(call, runtime, {"Lib/a.py": "first"}).returncode == 0
    assert unpack(call, runtime, {"Lib/a.py": "second"}).returncode == 0
    assert (runtime / "Lib/a.py").read_text() == "first"
    assert os.listdir(runtime.parent) == ["abc"]


def test_nothing_is_unpacked_under_a_wrong_hash(call, runtime):
    done = unpack(call, runtime, {"a": ""}, sha256="0" * 64)
    assert done.returncode == 1 and "expected SHA-256" in done.stderr
    assert not runtime.parent.exists()


def test_an_archive_that_fails_half_way_leaves_nothing(call, runtime):
    assert unpack(call, runtime, {"a": "", "../outside": ""}).returncode == 1
    assert os.listdir(runtime.parent) == []


@pytest.mark.parametrize(
    ("program", "status", "stdout", "stderr"),
    [
        # More than a pipe holds goes each way before anything is read.
        ('head -c 200000 /dev/zero >&2; echo "$2 $3"; wc -c', 0, "{runtime}/launch.py installer\n300000\n", "\0"),
        ("echo damaged >&2; exit 3", 3, "", "damaged"),
        (None, 1, "", "python.exe"),
    ],
)
def test_the_installer_gets_the_request_on_stdin_or_its_failure_is_told(call, runtime, program, status, stdout, stderr):
    runtime.mkdir(parents=True)
    if program:
        (runtime / "python.exe").write_text(f"#!/bin/sh\n{program}\n")
        (runtime / "python.exe").chmod(0o755)
    script = "Invoke-FleetInstaller $runtime ([IO.StringReader]::new('é' * 150000)) | ConvertTo-Json"
    done = json.loads(call(script, runtime=runtime).stdout)
    assert (done["ExitCode"], done["Stdout"]) == (status, stdout.format(runtime=runtime))
    assert stderr in done["Stderr"]
