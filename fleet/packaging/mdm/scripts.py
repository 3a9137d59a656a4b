"""Fills in the scripts under templates/mdm. They share their unpacking code with the playbooks."""

import re
import shlex
from pathlib import PureWindowsPath

import jinja2

from fleet import __version__
from fleet.formats.install_paths import ENTERPRISE, OsName
from fleet.machine.installer.package import HAND_OVER_FILES
from fleet.resources import PLAYBOOKS, TEMPLATES


def render(name: str, os: OsName, **values: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "mdm"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    module = (PLAYBOOKS / "module_utils" / "Ansible.ModuleUtils.CursorFleet.psm1").read_text(encoding="utf-8")
    text = environment.get_template(name).render(
        version=__version__,
        enterprise=ENTERPRISE,
        windows_code=PureWindowsPath(ENTERPRISE["windows"].code),
        hand_over_file=HAND_OVER_FILES[os],
        shared_sh=(PLAYBOOKS / "files" / "runtime.sh").read_text(encoding="utf-8"),
        shared_powershell=re.sub(r"\nExport-ModuleMember .*\n", "", module),
        **values,
    )
    # Windows PowerShell reads a script without a BOM in the ANSI code page.
    return text.encode("ascii" if os == "windows" else "utf-8")


def credential_script(os: OsName, secrets: list[str]) -> bytes:
    """What the MDM runs before the package, and again to replace the credential."""
    if os == "windows":
        # Every byte is escaped, so that none ends the string or spells a word that gets the script logged.
        return render("credential.ps1", os, secrets="%" + "\n".join(secrets).encode().hex("%"))
    return render("credential.sh", os, secrets=shlex.join(secrets))
