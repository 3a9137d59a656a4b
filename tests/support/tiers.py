"""Tiers: the tests that are slow or need more than a developer has. Every other test is in the default set."""

import os
import shutil
from pathlib import Path

import pytest

TIERS = {
    "slow": "installs, rollouts, builds and clusters that take long, and need nothing else",
    "root": "acts as other users or mounts a disk",
    "programs": "runs the Debian programs that the mark names",
    "browser": "drives Chromium",
    "lab": "deploys over SSH to systemd hosts in namespaces, as root",
    "wine": "runs the Windows runtime under Wine",
    "macos": "installs on a stand-in Mac, as root",
}
# These folders are tiers as a whole.
FOLDERS = {Path(__file__).parents[1] / tier: tier for tier in ("lab", "wine", "macos")}


def pytest_configure(config):
    for name, meaning in {**TIERS, "default": "given to every test that is in no tier"}.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if not config.option.markexpr and config.args_source != pytest.Config.ArgsSource.ARGS:
        config.option.markexpr = "default"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for folder in FOLDERS.keys() & item.path.parents:
            item.add_marker(FOLDERS[folder])
        if not any(mark.name in TIERS for mark in item.iter_markers()):
            item.add_marker("default")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("It needs root.")
    if missing := [name for mark in item.iter_markers("programs") for name in mark.args if not shutil.which(name)]:
        pytest.skip(f"It needs {', '.join(missing)}.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The default set runs anywhere, and CI installs all that the tiers need, so a skip in either hides a fault."""
    report = yield
    if report.skipped and (item.get_closest_marker("default") or os.environ.get("CI") == "true"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in the default set and under CI=true: {report.longrepr}"
    return report
