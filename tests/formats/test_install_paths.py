"""The install paths are stated once. Scripts that run before any Python is there must agree with them."""

from fleet.formats.install_paths import ENTERPRISE, USER_FOLDER
from fleet.resources import PACKAGE, PLAYBOOKS, TEMPLATES


def test_no_other_module_spells_an_install_path():
    paths = {path for places in ENTERPRISE.values() for path in places}
    spellings = {*paths, *(path.replace("\\", "/") for path in paths), f'{USER_FOLDER}"', f"{USER_FOLDER}/"}
    found = {
        module.name
        for module in PACKAGE.rglob("*.py")
        for line in module.read_text("utf-8").replace("com.cursor-fleet", "").splitlines()
        if any(spelling in line.partition("# ")[0] for spelling in spellings)
    }
    assert found == {"install_paths.py"}


def test_the_scripts_that_place_a_runtime_use_the_code_folder():
    unix = (PLAYBOOKS / "files/runtime.sh").read_text("utf-8")
    assert ENTERPRISE["linux"].code in unix and ENTERPRISE["macos"].code in unix
    parts = ", ".join(f"'{part}'" for part in ENTERPRISE["windows"].code.split("\\")[1:])
    for script in (PLAYBOOKS / "module_utils/Ansible.ModuleUtils.CursorFleet.psm1", TEMPLATES / "mdm/credential.ps1"):
        assert parts in script.read_text("utf-8")
