import ast

import pytest

from fleet.formats.install_paths import USER_FOLDER
from fleet.machine.wire import SOCKET_NAME, VERSION
from fleet.packaging.runtime.inline import inline_constants
from fleet.packaging.runtime.sources import machine_sources


def test_only_a_marked_import_becomes_its_values():
    source = b"from os import sep\nif 1:\n    from fleet.machine.wire import SOCKET_NAME, VERSION  # build: inline\n"
    expected = f"from os import sep\nif 1:\n    SOCKET_NAME = {SOCKET_NAME!r}; VERSION = {VERSION!r}\n"
    assert inline_constants(source).decode() == expected


@pytest.mark.parametrize(
    "source",
    [b"from os import getcwd  # build: inline\n", b"from os import (  # build: inline\n    sep,\n)\n"],
    ids=["no literal", "wrapped"],
)
def test_what_cannot_be_written_in_stops_the_build(source):
    with pytest.raises((ValueError, SyntaxError)):
        inline_constants(source)


@pytest.mark.parametrize(
    ("name", "imports"), [("script", set()), ("hook_call", {"typing", "fleet.machine.pipe_client"})]
)
def test_the_hook_of_a_runtime_imports_none_of_its_constants(name, imports):
    tree = ast.parse(machine_sources()[f"machine/hook/{name}.py"])
    assert {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)} == imports


def test_the_hook_of_a_runtime_has_the_install_paths():
    built = {}
    exec(machine_sources()["machine/hook/hook_call.py"], built)
    assert built["USER_FOLDER"] == USER_FOLDER
    assert built["ENTERPRISE_HOOKS_FILES"] == {
        "linux": "/etc/cursor/hooks.json",
        "darwin": "/Library/Application Support/Cursor/hooks.json",
        "win32": r"C:\ProgramData\Cursor\hooks.json",
    }
