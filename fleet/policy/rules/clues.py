"""Finds the words in a command that is too large to analyse, which tell whether a rule could match it."""

from fleet.policy.rules.regexes import found_in

# With these, a command can spell words that its text does not have.
_SPELLING_SIGNS = "$`{%*?[+"
_SPELLING_WORDS = (" base64 ", " xxd ", " rev ", " printf ", " pwsh", " powershell ", " echo  e ", " echo  ne ")
_ASCII_TO_WORDS = "".join(character.lower() if character.isalnum() else " " for character in map(chr, range(128)))
_TO_WORDS = _ASCII_TO_WORDS.encode() + bytes(range(128, 256))
_QUOTES = b"'\"^\0"


def clues_in(command: str, clues: list[str]) -> set[str]:
    """Those of `clues` that the command has, however it quotes them, or could produce."""
    if any(sign in command for sign in _SPELLING_SIGNS):
        return set(clues)
    data = (command if command.isascii() else command.lower()).encode(errors="replace")
    readings = [data.translate(_TO_WORDS, _QUOTES)]
    # A backslash is a separator in a Windows path, and an escape in bash.
    if b"\\" in data:
        if any(escape in data for escape in (b"\\x", b"\\0", b"\\1")):
            return set(clues)
        readings.append(data.replace(b"\\\r\n", b"").replace(b"\\\n", b"").translate(_TO_WORDS, _QUOTES + b"\\"))
    # With only letters, digits and spaces left, each clue is its own regex.
    patterns = [clue.encode(errors="replace").translate(_TO_WORDS).decode() for clue in (*clues, *_SPELLING_WORDS)]
    found = found_in(b" ".join((b"", *readings, b"")), patterns)
    return set(clues) if max(found, default=0) >= len(clues) else {clues[index] for index in found}
