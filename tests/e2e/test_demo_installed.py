"""The demo as a new user gets it: installed outside the checkout."""

import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from importlib.metadata import Distribution
from pathlib import Path

import pexpect
import pytest
from uv import find_uv_bin

from fleet.machine.layout import layout_for
from fleet.packaging.runtime.build import build_runtime
from fleet.packaging.runtime.place import place_runtime
from fleet.packaging.runtime.targets import this_target
from fleet.resources import PACKAGE
from tests.support.demo import SHOWN, Demo

pytestmark = pytest.mark.slow


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True, cwd="/")


def install(python, source, venv):
    """As pipx does: its programs, Ansible's among them, are not on PATH."""
    uv("venv", "--python", python, venv)
    uv("pip", "install", "--python", venv / "bin/python", "--link-mode=copy", "--compile-bytecode", source)
    return [str(venv / "bin/fleet")]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in ("fleet", "playbooks", "templates"):
        shutil.copytree(PACKAGE.parent / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(PACKAGE.parent / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run([*git, *arguments], check=True)
    return folder


@pytest.fixture
def open_demo():
    """In a folder that a plain user can reach, as pytest's own is not."""
    with tempfile.TemporaryDirectory(prefix="fleet test é ") as folder:
        os.chmod(folder, 0o755)
        made = Demo(Path(folder))
        yield made
        made.kill_all()


def test_from_a_wheel_as_a_plain_user_with_an_empty_cache(repository, open_demo):
    """On the newest Python, and so at Ansible's upper bounds. Our own runtime is one that any user can run."""
    demo, scratch = open_demo, open_demo.scratch
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", scratch, repository)
    runtime = build_runtime(this_target())
    python = place_runtime(runtime, layout_for("sandbox", root=str(scratch / "python"))) / "bin/python3"
    demo.command = install(python, next(scratch.glob("*.whl")), scratch / "venv")
    for package in ("ansible-core", "ansible-runner"):
        (installed,) = Distribution.discover(name=package, path=[*map(str, scratch.glob("venv/lib/*/site-packages"))])
        major, minor = map(int, installed.version.split(".")[:2])
        assert re.search(rf'"{package}>=[\d.]+,<{major}\.{minor + 1};', (repository / "pyproject.toml").read_text())
    del demo.env["FLEET_CACHE"]
    demo.env["PATH"] = os.defpath
    user = {}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for folder in (demo.home, demo.temp):
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)

    printed = demo.run("demo", umask=0o002, **user)

    assert all(text in printed for text in SHOWN), printed
    assert demo.leftovers() == [demo.home / ".cache"]


def test_from_a_git_url_at_a_terminal_with_the_dashboard(repository, demo, tmp_path):
    (program,) = install(sys.executable, f"git+{repository.as_uri()}", tmp_path / "venv")
    environment = {**demo.env, "PATH": os.defpath, "BROWSER": "true"}
    terminal = pexpect.spawn(program, ["demo"], cwd=tmp_path, env=environment, encoding="utf-8", timeout=600)

    terminal.expect("Open the dashboard")
    assert all(text in re.sub(r"\x1b\[[\d;]*m", "", terminal.before) for text in SHOWN), terminal.before
    terminal.sendline("")
    terminal.expect(r"(http://127\.0\.0\.1:\d+)/\?(token=[\w-]+)[^\w-]")
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor, urllib.request.ProxyHandler({}))
    site, token = terminal.match.groups()
    for page, text in {"": "backend-laptop", "live": "storefront", "activity": "git-force-push"}.items():
        assert text in browser.open(f"{site}/{page}?{token}").read().decode()
    terminal.sendintr()
    terminal.expect("cleaned up")
    terminal.expect(pexpect.EOF)

    assert terminal.wait() == 0
    assert demo.leftovers() == []
