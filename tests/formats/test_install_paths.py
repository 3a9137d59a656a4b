"""The install paths are stated once."""

from fleet.formats.install_paths import ENTERPRISE, USER_FOLDER
from fleet.resources import PACKAGE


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
