import shlex
import sys

import pytest

from fleet.packaging.levels.files import PROJECT_LAUNCHER

HOSTILE = {
    "fleet.yaml": "not: [valid",
    "fleet/__init__.py": "",
    "fleet/__main__.py": "open('imported', 'w')",
    "src/a": "",
}


@pytest.mark.parametrize(
    ("files", "installs"),
    [
        (HOSTILE, True),
        ({".cursor/rules/a.mdc": ""}, True),
        ({".cursor/hooks.json": '{"version": 1, "hooks": {}}'}, False),
        ({".gitignore": "!.cursor/hooks.json"}, False),
    ],
)
def test_an_automatic_install_leaves_git_status_clean(equipped, files, installs):
    root = equipped.repository(**files)
    equipped.git(root, "config", "core.fsmonitor", "touch monitored; false")
    exclude = (root / ".git/info/exclude").read_text()
    equipped.fleet(root, "install", "--scope", "project", "--auto")
    assert (root / PROJECT_LAUNCHER).exists() == installs
    assert equipped.git(root, "-c", "core.fsmonitor=false", "status", "--porcelain") == ""
    equipped.fleet(root, "uninstall", "--local", "--scope", "project")
    assert equipped.git(root, "-c", "core.fsmonitor=false", "status", "--porcelain", "--ignored") == ""
    assert (root / ".git/info/exclude").read_text() == exclude


@pytest.mark.parametrize(
    "shell", ["bash", "powershell", *(pytest.param(name, marks=pytest.mark.programs(name)) for name in ("zsh", "fish"))]
)
def test_a_shell_installs_on_entering_and_then_starts_no_process(equipped, shell, pwsh):
    fresh = equipped.repository(**HOSTILE)
    tracked = equipped.repository("tracked", **{".cursor/hooks.json": "{}"})
    equipped.git(tracked, "worktree", "add", "-q", "../linked")
    # The real interpreter, behind a script that counts its starts.
    starts, python = equipped.home / "starts", equipped.home / "python"
    python.write_text(f'#!/bin/sh\necho >> {shlex.quote(str(starts))}\nexec {shlex.quote(sys.executable)} "$@"')
    python.chmod(0o755)
    hook = equipped.fleet(equipped.home, "shell-init", shell)
    hook = hook.replace(shlex.quote(sys.executable) if shell != "powershell" else sys.executable, "@PYTHON@")
    hook = hook.replace("@PYTHON@", str(python) if shell == "powershell" else shlex.quote(str(python)))
    prompt = {"bash": '; eval "$PROMPT_COMMAND"', "powershell": "; prompt"}.get(shell, "")
    folders = [fresh / "src", fresh, "/", tracked, equipped.home / "linked", equipped.home, fresh]
    script = hook + "".join(f"\ncd '{folder}'{prompt}" for folder in folders)
    for _ in range(2):
        equipped.run(equipped.home, *([pwsh, "-NoProfile"] if shell == "powershell" else [shell]), "-c", script)
        assert starts.read_text() == "\n" * 3
    assert (fresh / PROJECT_LAUNCHER).exists()
    assert equipped.git(fresh, "status", "--porcelain") == ""


@pytest.mark.parametrize("has_template", [False, True])
def test_a_git_template_covers_new_clones_and_keeps_an_existing_one(equipped, has_template):
    home, origin = equipped.home, equipped.repository(**HOSTILE)
    theirs = home / "template/hooks/post-checkout"
    script = "#!/usr/bin/env bash\nset -e\ntouch .git/theirs-ran\n"
    if has_template:
        theirs.parent.mkdir(parents=True)
        theirs.write_text(script)
        equipped.git(home, "config", "--global", "init.templateDir", "~/template")
    settings = (home / ".gitconfig").read_text()
    for _ in range(2):
        equipped.fleet(home, "install", "--git-template")
    equipped.git(home, "clone", "-q", str(origin), "first")
    assert (home / "first" / PROJECT_LAUNCHER).exists()
    assert (home / "first/.git" / ("theirs-ran" if has_template else "description")).exists()
    assert (home / "first/.git/hooks/post-checkout").read_text().count("--auto") == 1
    assert equipped.git(home / "first", "status", "--porcelain") == ""

    equipped.fleet(home, "uninstall", "--local", "--git-template")
    equipped.git(home, "clone", "-q", str(origin), "second")
    assert not (home / "second/.cursor").exists()
    assert (home / ".gitconfig").read_text() == settings
    assert not has_template or theirs.read_text() == script
