"""Escaping the characters that a terminal would act on, so that exported text stays text."""

import re

# JSON escapes the first 32 control characters only. A terminal also acts on these, or reorders text by them.
_UNSAFE = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_UNSAFE_IN_JSON = re.compile(f"[{_UNSAFE}]")
# Each of those holds one of these bytes in UTF-8, and looking for the bytes is far quicker than the pattern.
_UNSAFE_LEAD_BYTES = (b"\x7f", b"\xc2", b"\xd8", b"\xe2")
_UNSAFE_IN_TEXT = re.compile(f"[\x00-\x08\x0b-\x1f{_UNSAFE}]")


def escape_json(text: bytes) -> bytes:
    """The same JSON values, spelled with no unsafe character."""
    if not any(byte in text for byte in _UNSAFE_LEAD_BYTES):
        return text
    return _UNSAFE_IN_JSON.sub(_escaped, text.decode()).encode()


def escape_text(text: str) -> str:
    """Tabs and line feeds stay as they are."""
    return _UNSAFE_IN_TEXT.sub(_escaped, text)


def _escaped(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"
