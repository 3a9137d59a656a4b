"""The playbooks and MDM scripts are given the install paths, and find the folder that the installer uses."""

import subprocess
from pathlib import PureWindowsPath

import pytest

from fleet.formats.install_paths import ENTERPRISE
from fleet.resources import PLAYBOOKS, TEMPLATES


def test_no_script_spells_an_install_path():
    paths = [path for places in ENTERPRISE.values() for path in places]
    paths.append(f"'{PureWindowsPath(ENTERPRISE['windows'].code).name}")
    files = [path for folder in (PLAYBOOKS, TEMPLATES / "mdm") for path in folder.rglob("*") if path.is_file()]
    sources = {file.name: file.read_text(encoding="utf-8") for file in files if file.suffix != ".pyc"}
    assert {"runtime.sh", "credential.ps1"} <= sources.keys()
    assert [(name, path) for name, text in sources.items() for path in paths if path in text] == []


@pytest.mark.parametrize(
    ("system", "root", "folder"), [("Linux", "", "/linux"), ("Darwin", "", "/macos"), ("Darwin", "/a b", "/a b/linux")]
)
def test_the_shell_picks_its_systems_folder(system, root, folder):
    script = f'uname() {{ echo {system}; }}; . "$0"; fleet_code_folder "$1" /linux /macos'
    assert (
        subprocess.check_output(["sh", "-c", script, PLAYBOOKS / "files/runtime.sh", root], text=True) == folder + "\n"
    )
