"""The `fleet` command on a Windows workstation."""

import json
import shutil
import subprocess
import urllib.request
from http.cookiejar import CookieJar

import pytest

from fleet.cli.main import COMMANDS
from fleet.packaging.programs import cache_folder
from fleet.packaging.runtime.base import build_base
from fleet.packaging.runtime.build import runtime_id
from tests.support.programs import run_fleet
from tests.support.trail import TrailMachine
from tests.wine.machine import FORCE_PUSH, TARGET


@pytest.fixture
def fleet(windows, tmp_path, mongod):
    """It runs in `tmp_path`, and must exit with `status`."""

    def run(*arguments, status=0, stdin=b"", login=True):
        env = {"FLEET_LOGGER_URI": mongod.admin_uri} if login else {}
        done = windows.fleet(*arguments, cwd=tmp_path, stdin=stdin, env=env)
        assert done.returncode == status and b"Traceback" not in done.stderr, done
        return (done.stderr if status == 2 else done.stdout).decode()

    return run


def test_every_command_imports(windows):
    windows.python(
        f"from fleet.cli.main import build_app; build_app({list(COMMANDS)}); import fleet.cli.commands.rotate"
    )


def test_a_configuration_is_made_checked_and_gives_what_it_gives_on_linux(fleet, tmp_path):
    fleet("init")
    fleet("validate")
    fleet("generate", "--out", "here")
    run_fleet("generate", "--out", "linux", cwd=tmp_path)
    for system in ("linux", "macos", "windows"):
        made = [(tmp_path / out / system / "hooks.json").read_bytes() for out in ("here", "linux")]
        assert made[0] == made[1]
    fleet("validate", r"here\windows\hooks.json")
    assert "修" in fleet("explain", f'git commit -m "修" && {FORCE_PUSH}', status=1)
    assert "function" in fleet("shell-init", "powershell")


def test_the_logger_is_set_up_and_read_with_the_login_in_credential_manager(
    windows, fleet, mongod, logger_project, logger_db
):
    machine = TrailMachine(logger_db)
    machine.log(command='git commit -m "修"', conversation="one")
    machine.check_in()
    (logger_project["cwd"] / "inventory.yml").write_text("all:\n  hosts:\n    laptop-1:\n")

    fleet("logger", "setup", stdin=mongod.admin_uri.encode() + b"\r\n", login=False)

    assert any(mongod.admin_uri in value for value in windows.vault().values())
    for form in ("table", "csv", "jsonl"):
        shown = fleet("events", "--format", form, login=False)
        assert ("修" in shown or "\\u4fee" in shown) and "\r\r" not in shown
    assert "one" in fleet("sessions")
    assert "dev" in fleet("stats")
    fleet("audit")
    assert "laptop-1" in fleet("machines", "list")
    on_linux = run_fleet("verify", "--json", **logger_project)
    verified = json.loads(fleet("verify", "--json", status=on_linux.returncode))
    assert verified["summary"] == json.loads(on_linux.stdout)["summary"]


def test_the_dashboard_serves(windows, mongod, logger_project):
    command = ["wine", windows.path(windows.workstation / "python.exe"), "-u", "-m", "fleet", "dashboard"]
    environment = {**windows.environment, **logger_project["env"]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=logger_project["cwd"], env=environment, **pipes) as server:
        try:
            words = (word for line in server.stdout for word in line.decode().split())
            url = next(word for word in words if word.startswith("http://127.0.0.1"))
            cookies = urllib.request.HTTPCookieProcessor(CookieJar())
            with urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies).open(url, timeout=120) as page:
                assert b"</html>" in page.read()
        finally:
            server.kill()


def test_it_builds_the_runtime_that_linux_builds_and_packages_it(windows, fleet, tmp_path):
    """From a filled cache, as on a workstation with no internet."""
    base = build_base(TARGET)
    shutil.copytree(base, windows.cache / base.relative_to(cache_folder()), ignore=shutil.ignore_patterns("leases"))
    fleet("init")

    manifest = json.loads(fleet("package", "--os", "windows", "--out", "out", "--json"))

    assert manifest["runtimes"] == {TARGET: runtime_id(TARGET)}
    assert (tmp_path / "out/windows/runtime.zip").exists()


@pytest.mark.parametrize(
    "command", ["deploy", "rollback", "uninstall -l all", "verify --live", "logger rotate", "demo"]
)
def test_what_needs_ansible_says_to_use_wsl(fleet, logger_project, command):
    (logger_project["cwd"] / "inventory.yml").write_text("all:\n  hosts:\n    laptop-1:\n")
    assert "WSL" in fleet(*command.split(), status=2)
