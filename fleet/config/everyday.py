"""Everyday actions, which only a rule that is too broad blocks.

Nothing here is what an organization commonly forbids on purpose: no commit, push, install, download, deletion, cloud
tool or MCP call, and no folder or file that a project would protect.
"""

from collections.abc import Iterator

from fleet.agents.adapter import Example
from fleet.formats.install_paths import OsName

_COMMANDS = (
    "ls",
    "pwd",
    "cd widgets",
    "echo done",
    "cat README.md",
    "mkdir widgets",
    "git status",
    "git diff --stat",
    "git log --oneline -5",
    "git show HEAD",
    "git branch --list",
    "git add widgets/button.py",
    "rg TODO widgets/button.py",
    "npm test",
    "npm run lint",
    "npm run format",
    "node --version",
    "python -m pytest -q",
    "go test ./...",
    "cargo check",
    "dotnet test",
    "mvn test",
)
_POSIX_COMMANDS = (
    "ls -la",
    "cd widgets && ls",
    "grep -n 'def main' widgets/button.py",
    "head -n 20 README.md | wc -l",
    "tail -n 20 widgets/output.txt",
    "sed -n 1,40p widgets/button.py",
    "which python3",
    "make test 2>&1",
)
_WINDOWS_COMMANDS = (
    "dir",
    "Get-ChildItem",
    "Get-Location",
    "Set-Location widgets; Get-ChildItem -Name",
    "Get-Content .\\README.md | Select-Object -First 20",
    'Select-String -Pattern "TODO" -Path widgets\\button.py',
    "Test-Path widgets",
)
_SOURCES = ("button.py", "button.ts", "button.js", "button.go", "Button.java", "Button.cs", "notes.md")
_PROMPTS = (
    "Fix the failing test",
    "What does this function do?",
    "Add a button to the settings page, and update the README.",
    "Rename `getTotal()` to get_total in widgets/button.py, line 42",
    "Why do I get this?\nTypeError: 'NoneType' object is not iterable",
    "Erkläre mir bitte diese Änderung",
    "この関数を説明してください",
    "yes",
    "continue",
)
# A regex's field -> an action that is everyday only for a regex on that field. Blocking every fetch or MCP call by
# its tool is a common policy, but a pattern that matches these is not about any one site or server.
BY_REGEX_FIELD = {
    "url": ("fetching Python's manual", Example(tool="WebFetch", input={"url": "https://docs.python.org/3/library/"})),
    "mcp_server_name": ("a call to an MCP server of any name", Example(server="quick-brown-fox", tool="jump")),
}


def everyday_actions(os: OsName, workspace: str) -> Iterator[tuple[str, Example]]:
    """Each action in words, and as an example."""
    for command in (*_COMMANDS, *(_WINDOWS_COMMANDS if os == "windows" else _POSIX_COMMANDS)):
        yield f"the command `{command}`", Example(command=command)
    for name in ("README.md", *(f"widgets/{source}" for source in _SOURCES)):
        path = f"{workspace}/{name}".replace("/", "\\" if os == "windows" else "/")
        yield f"reading {name}", Example(read=path)
        if name != "README.md":
            yield f"editing {name}", Example(write=path, input={"content": "total = 1\n"})
    yield "a search with Grep", Example(tool="Grep", input={"pattern": "TODO", "path": f"{workspace}/README.md"})
    for prompt in _PROMPTS:
        yield f"the prompt {prompt!r}", Example(prompt=prompt)
