import pytest

from fleet.errors import FleetError
from fleet.machine.platforms.secrets import files as secret_files


def test_only_a_refusal_to_decrypt_counts_as_a_lost_secret(tmp_path, monkeypatch):
    stand_in, store = tmp_path / ".systemd-creds", secret_files.SecretFiles(tmp_path, encrypted=True)
    monkeypatch.setattr(secret_files, "SYSTEMD_CREDS", str(stand_in))
    (tmp_path / "signing-key").write_text("encrypted")
    stand_in.touch(0o700)
    stand_in.write_text("#!/bin/sh\nexit 1\n")
    assert store.names() == set()
    stand_in.write_text("#!/bin/sh\nkill -9 $$\n")
    with pytest.raises(FleetError, match="killed"):
        store.names()
