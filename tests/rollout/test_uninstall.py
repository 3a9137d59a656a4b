"""What `fleet uninstall` removes when it is not told, and the playbooks' `fleet_force`."""

import json
import runpy
from types import SimpleNamespace

import pytest
from ansible.errors import AnsibleActionFail

from fleet.errors import UsageError
from fleet.local import install
from fleet.resources import PLAYBOOKS
from tests.support.project import Project


def test_with_no_terminal_a_whole_inventory_needs_limit_all(tmp_path):
    done = Project(tmp_path, None, {}, "").fleet("uninstall")
    assert (done.returncode, "--limit all" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("present", "is_admin", "scope"),
    [
        ([], True, "user"),
        (["user"], True, "user"),
        (["enterprise"], True, "enterprise"),
        (["enterprise"], False, "enterprise"),
        (["user", "enterprise"], False, "user"),
        (["user", "enterprise"], True, None),
    ],
)
def test_the_default_scope_is_the_one_installed(tmp_path, monkeypatch, present, is_admin, scope):
    monkeypatch.setattr(install, "files_of", lambda _: SimpleNamespace(may_install=lambda: is_admin))
    layouts = [SimpleNamespace(code=tmp_path / name, hooks_file=tmp_path / "none") for name in ("user", "enterprise")]
    for name in present:
        (tmp_path / name).mkdir()
    if scope:
        assert install.installed_scope(*layouts) == scope
    else:
        with pytest.raises(UsageError, match="--scope"):
            install.installed_scope(*layouts)


def test_the_playbooks_take_every_spelling_of_a_boolean(tmp_path, monkeypatch):
    source = runpy.run_path(str(PLAYBOOKS / "action_plugins/fleet_host.py"))["ExportedArtifacts"]
    monkeypatch.setitem(source.__init__.__globals__, "PLAYBOOKS", tmp_path)
    (tmp_path / "artifacts").mkdir()
    profile = {"groups": [], "release": {"webhooks": []}}
    manifest = {"message_format": 1, "issued": 1, "runtimes": {}, "code_folders": {}, "policy_groups": []}
    (tmp_path / "artifacts/manifest.json").write_text(json.dumps({**manifest, "profiles": [profile]}))

    def is_forced(action, value):
        return source("one", action, False, {"fleet_force": value}.get).job()["request"]["force"]

    for action in ("install", "uninstall"):
        assert all(is_forced(action, value) is True for value in (True, "true", "True", "yes", "on", "1", 1))
        assert all(is_forced(action, value) is False for value in (None, "", False, "false", "no", "0"))
        with pytest.raises(AnsibleActionFail, match="true or false"):
            is_forced(action, "perhaps")
