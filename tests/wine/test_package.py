"""The scripts of the Intune package, in real PowerShell for Windows."""

import hashlib
import zipfile

from fleet.store.client.collections import EVENTS
from tests.support.programs import run_fleet
from tests.support.sandbox import eventually
from tests.wine.machine import FORCE_PUSH, fill_wine_gaps


def add_wine_gaps(package):
    """To the archive, whose hash the script must then expect."""
    archive, script, extra = package / "runtime.zip", package / "install.ps1", package.with_name("extra")
    (extra / "Lib/site-packages").mkdir(parents=True)
    before = hashlib.sha256(archive.read_bytes()).hexdigest()
    with zipfile.ZipFile(archive, "a") as packed:
        for path in fill_wine_gaps(extra).rglob("*.*"):
            packed.write(path, path.relative_to(extra))
    script.write_text(script.read_text().replace(before, hashlib.sha256(archive.read_bytes()).hexdigest()))


def test_credential_install_detection_and_uninstall(windows, logger_project, logger_db):
    package = windows.drive / "Intune cache/windows"
    assert run_fleet("package", "--os", "windows", "--out", package.parent, **logger_project).returncode == 0
    add_wine_gaps(package)
    (package / "credential.ps1").write_text(
        run_fleet("logger", "enrol", "--script", "windows", **logger_project).stdout
    )
    profile = windows.drive / "windows/system32/config/systemprofile"
    profile.mkdir(parents=True, exist_ok=True)
    windows.set_rights(profile, "O:SYD:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)")

    def run(script, status=0):
        done = windows.powershell("-NoProfile", "-ExecutionPolicy", "Bypass", "-File", package / script)
        assert done.returncode == status, done

    run("intune-detection.ps1", status=1)
    run("credential.ps1")
    run("install.ps1")
    run("intune-detection.ps1")

    assert windows.shell(FORCE_PUSH)["permission"] == "deny"
    eventually(lambda: logger_db[EVENTS].find_one({"command": FORCE_PUSH}))
    assert list(profile.glob(".cursor-fleet*")) == []

    run("uninstall.ps1")
    assert not windows.layout.code.exists()
