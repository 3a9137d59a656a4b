"""Backslash escapes, as `$'...'`, `printf` and most languages' strings have them."""

import re

from fleet.policy.paths import UNKNOWN
from fleet.policy.shell.state import DOWNLOAD

_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|0?[0-7]{1,3}|[\\'\"nrt])")
# A NUL separates names as a newline does. Our own markers cannot be typed.
_REPLACED = {"n": "\n", "r": "\r", "t": "\t", "\0": "\n", DOWNLOAD: "\ufffd", UNKNOWN: "\ufffd"}


def unescape(text: str) -> str:
    return _ESCAPE.sub(_character, text) if "\\" in text else text


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1 and not code.isdigit():
        return _REPLACED.get(code, code)
    character = chr(min(int(code, 8) if code[0].isdigit() else int(code[1:], 16), 0x10FFFF))
    return character if character.isalpha() else _REPLACED.get(character, character)


def without_markers(text: str) -> str:
    return text.replace(DOWNLOAD, "\ufffd").replace(UNKNOWN, "\ufffd").replace("\0", "")
