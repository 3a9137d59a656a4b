"""Windows PowerShell 5.1 cannot run here, so PowerShell 7's parser looks for all that came after it."""

import subprocess
from pathlib import Path

from fleet.agents.cursor.commands import powershell_wrapper
from fleet.config.compile import compile_release
from fleet.config.load import default_config
from fleet.machine.entries import hook_entries
from fleet.packaging.levels.automatic import shell_hook
from fleet.packaging.levels.files import team_entries
from fleet.packaging.mdm.package import build_package
from fleet.packaging.mdm.scripts import credential_script
from fleet.resources import PLAYBOOKS
from tests.support.sandbox import release_of

NEWER = [
    "$a = $b ? 1 : 2",
    "a && b",
    "$a ?? 1",
    "$a ??= 1",
    "${a}?.b",
    "a &",
    "function f { clean { } }",
    '"`u{41}"',
    "0b11",
    "Join-Path a b c",
    "ConvertFrom-Json -AsHashtable",
    "ConvertFrom-Json -Depth 9",
    "Set-Content a -Encoding utf8NoBOM",
    "$start.ArgumentList.Add(1)",
    "'é'",
    "if (",
]


def findings(pwsh, folder, scripts):
    for name, text in scripts.items():
        (folder / name).write_text(text, encoding="utf-8")
    command = [pwsh, "-NoProfile", "-File", Path(__file__).with_name("newer_syntax.ps1"), folder]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert done.stderr == ""
    return done.stdout.splitlines()


def test_the_check_finds_what_5_1_lacks(pwsh, tmp_path):
    scripts = {f"{number}.ps1": text for number, text in enumerate(NEWER)}
    assert {line.partition(":")[0] for line in findings(pwsh, tmp_path, scripts)} == scripts.keys()


def test_all_our_powershell_is_valid_in_5_1(pwsh, tmp_path):
    files = [path for folder in (PLAYBOOKS, PLAYBOOKS.with_name(".github")) for path in folder.rglob("*.ps*1")]
    scripts = {path.name: path.read_text(encoding="utf-8") for path in files}
    # Templates are checked as they are filled in.
    scripts["enter.ps1"] = shell_hook("powershell")
    scripts["credential.ps1"] = credential_script("windows", ["mongodb://"]).decode()
    for policy_only in (False, True):
        package = build_package(compile_release(default_config()), ["windows-x86_64"], [], policy_only=policy_only)
        scripts |= {f"{policy_only}-{name}": text.decode() for name, _, text in package.files if name.endswith(".ps1")}
    release = release_of()
    for level, entries in {
        "enterprise": hook_entries("windows", r"C:\Program Files\CursorFleet", release),
        "team": team_entries("windows", release),
    }.items():
        for event, (entry,) in entries.items():
            scripts[f"{level}-{event}.ps1"] = powershell_wrapper(entry["command"], r"C:\Temp\payload.json")

    assert {"fleet_windows.ps1", "enterprise-stop.ps1"} <= scripts.keys()
    assert findings(pwsh, tmp_path, scripts) == []
