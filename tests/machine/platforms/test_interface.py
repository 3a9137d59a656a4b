import pytest

from fleet.errors import FleetError
from fleet.machine.layout import layout_for
from fleet.machine.platforms.interface import files_of, secret_store_of


@pytest.mark.parametrize(
    ("platform", "scope", "store"),
    [
        ("sandbox", "enterprise", "owner-only files"),
        ("sandbox", "user", "owner-only files"),
        ("linux", "user", "Secret Service"),
        ("macos", "enterprise", "System keychain"),
        ("macos", "user", "login keychain"),
    ],
)
def test_each_kind_of_install_has_its_secret_store(tmp_path, platform, scope, store):
    assert secret_store_of(layout_for(platform, scope, str(tmp_path))).label == store


def test_a_windows_install_is_refused_on_unix(tmp_path):
    with pytest.raises(FleetError, match="windows install cannot be used"):
        files_of(layout_for("windows", root=str(tmp_path)))
