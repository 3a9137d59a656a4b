"""Restoring a payload that Windows PowerShell 5.1 has garbled.

It reads Cursor's UTF-8 payload in the ANSI code page before it hands it to us, so text in other scripts arrives
garbled. Under the double-byte pages a character can also swallow the backslash or quote after it, and break the JSON.
"""

import codecs
import glob
import os
import re
import sys

SINGLE_BYTE = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874")
DOUBLE_BYTE = ("gbk", "cp932", "cp949", "cp950")
TEMP_FILES = ("cursor-hook-payload-*.json", os.path.join("cursor-hooks-*", "payload.json"))
NEWEST_TEMP_FILES = 32

_SAMPLE_CHARACTERS = 4000
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+(?:[@-~?][^\x00-\x7f]*)*")
_WIDE = re.compile("[\u0800-\ufffc\U00010000-\U0010ffff]")
# What Windows and .NET put where two bytes make no character.
_LOSS_MARKS = str.maketrans("\ufffd\u30fb", "??")


def _as_windows_does(error: UnicodeError) -> tuple[str | bytes, int]:
    """Where Windows' code pages differ from Python's codecs.

    A single byte that a page lacks passes as it is, and an invalid pair is dropped whole. Page 936 has a euro sign,
    and the private-use characters of GB18030.
    """
    if isinstance(error, UnicodeEncodeError):
        # All of the run at once: the codec would search for its end again after each character.
        return b"".join(_bytes_of(char, error.encoding) for char in error.object[error.start : error.end]), error.end
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    if error.encoding == "charmap":
        return chr(pair[0]), error.start + 1
    if pair[0] == 0x80:
        return "\u20ac", error.start + 1
    private = pair.decode("gb18030", "ignore") if error.encoding == "gbk" else ""
    return "?" if private.isascii() else private, error.start + len(pair)


def _bytes_of(character: str, encoding: str) -> bytes:
    if encoding == "gbk" and len(pair := character.encode("gb18030", "replace")) == 2:
        return b"\x80" if character == "\u20ac" else pair
    return character.encode("latin-1") if "\x80" <= character < "\xa0" else b"\xff"


codecs.register_error("fleet-ansi", _as_windows_does)


def recover(stdin: bytes, temp_folder: str) -> bytes:
    """The clean payload from Cursor's temp file, where exactly one file would have arrived as `stdin`."""
    received = _comparable(stdin.decode(errors="replace"))
    matches = {content for content in _temp_payloads(temp_folder, len(stdin)) if _arrives_as(content, received)}
    return matches.pop() if len(matches) == 1 else stdin


def ungarble(text: str) -> str | None:
    """`text` read back through the code page that garbled it, or None where it does not look garbled."""
    first = _NON_ASCII_RUN.search(text)
    start = first.start() if first else 0
    runs = _NON_ASCII_RUN.findall(text, start, start + 25 * _SAMPLE_CHARACTERS)
    sample = " ".join(runs)[:_SAMPLE_CHARACTERS]
    score, page = max(((_likelihood(sample, page), page) for page in SINGLE_BYTE + DOUBLE_BYTE), key=lambda s: s[0])
    return _read_back(text, page) if score > 0 else None


def _read_back(text: str, page: str) -> str:
    return text.replace("\ufffd", "?").encode(page, "fleet-ansi").decode(errors="replace")


def _likelihood(sample: str, page: str) -> int:
    """A score for whether this code page garbled the sample. Above 0, it probably did.

    Encoded in that page, garbled text is valid UTF-8 but for the bytes that were lost. Clean text almost never is.
    """
    restored = _read_back(sample, page)
    lost = restored.count("\ufffd")
    wide = len(_WIDE.findall(restored))
    if page in SINGLE_BYTE and not lost and not restored.isascii():
        # One Cyrillic or Greek pair can be UTF-8 by chance, and so can any short word under a double-byte page.
        restored_characters = len(restored) - len(restored.encode("ascii", "ignore"))
        return len(sample) + 1 if page == "cp1252" or wide or restored_characters > 1 else 0
    may_have_lost = sample.count("\ufffd") + sample.count("?") + sample.count("\u30fb")
    return wide - lost // 2 if lost <= 3 * may_have_lost and wide >= lost else 0


def _temp_payloads(folder: str, received_size: int) -> list[bytes]:
    candidates = []
    for pattern in TEMP_FILES:
        for path in glob.iglob(os.path.join(glob.escape(folder), pattern)):
            try:
                status = os.stat(path)
            except OSError:  # Cursor removes them as its hooks end.
                continue
            if received_size // 4 <= status.st_size <= 2 * received_size:
                candidates.append((status.st_mtime, path))
    contents = []
    for _, path in sorted(candidates, reverse=True)[:NEWEST_TEMP_FILES]:
        try:
            with open(path, "rb") as file:
                contents.append(file.read())
        except OSError:
            continue
    return contents


def _arrives_as(content: bytes, received: str) -> bool:
    this_machines = ("mbcs",) if sys.platform == "win32" else ()
    readings = [(page, "replace") for page in ("utf-8", *this_machines, *DOUBLE_BYTE)]
    readings += [(page, "fleet-ansi") for page in SINGLE_BYTE + DOUBLE_BYTE]
    return any(_comparable(content.decode(page, errors)) == received for page, errors in readings)


def _comparable(text: str) -> str:
    return text.lstrip("\ufeff").rstrip("\r\n").translate(_LOSS_MARKS)
