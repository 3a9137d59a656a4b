"""Whose rights a hook is started with."""

import pytest

from fleet.machine.layout import layout_for
from fleet.machine.platforms.windows import powershell, security


def test_system_is_no_plain_user(monkeypatch):
    monkeypatch.setattr(security, "is_administrator", lambda: True)
    monkeypatch.setattr(security, "this_user", lambda: security.SYSTEM)
    monkeypatch.setattr(powershell, "_run_unprivileged", lambda _: pytest.fail("It started PowerShell."))
    assert not powershell.starts_unprivileged(layout_for("windows"))
