"""What the lexers of bash and PowerShell share."""

import re
from enum import IntEnum
from typing import Any, NamedTuple

from fleet.policy.shell.state import Budget, check_depth

_LONG = 1000


class Evidence(IntEnum):
    """How clearly a text is written for one shell."""

    NONE = 0
    # An escape, a variable or a command that only this shell has.
    IDIOM = 1
    # A here-document or a block comment: text that the other shell would take for commands.
    BLOCK = 2


class Part(NamedTuple):
    kind: str
    text: str = ""
    inner: Any = None
    quoted: bool = False


# A plain string needs no expansion.
Word = str | list[Part]


class Redirect:
    def __init__(self, operator: str, target: Word) -> None:
        self.operator = operator
        self.target = target


class Command(NamedTuple):
    words: list[Word]
    redirects: list[Redirect]
    source: str


class Lexer:
    """Splits a script into commands. It notes a syntax error, and reads on."""

    def __init__(self, text: str, budget: Budget, depth: int = 0) -> None:
        self.text = text
        self.position = 0
        self.budget = budget
        self.depth = depth
        self.commands: list[Command] = []
        self.is_valid = True
        self.evidence = Evidence.NONE
        self._found: dict[str, tuple[str, int]] = {}

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match

    def take_run(self, pattern: re.Pattern[str], stops: str) -> str:
        """As `take`, for a pattern that repeats and matches any character but `stops`.

        In a long text it jumps to the first stop, which `str.find` gets to a hundred times sooner than a regex.
        """
        start = self.position
        head = len(self.text) - start > _LONG and pattern.match(self.text, start, start + _LONG)
        if head and head.end() == start + _LONG:
            self.position = min(map(self._next, stops))
        self.take(pattern)
        return self.text[start : self.position]

    def _next(self, character: str) -> int:
        text, found = self._found.get(character, ("", 0))
        if text is not self.text or found < self.position:
            found = self.text.find(character, self.position) % (len(self.text) + 1)
            self._found[character] = self.text, found
        return found

    def peek(self) -> str:
        return self.text[self.position : self.position + 1]

    def take_until(self, closer: str) -> str:
        end = self.text.find(closer, self.position)
        self.is_valid &= end >= 0
        end = len(self.text) if end < 0 else end
        taken, self.position = self.text[self.position : end], end + len(closer)
        return taken

    def note(self, evidence: Evidence = Evidence.IDIOM) -> None:
        self.evidence = max(self.evidence, evidence)

    def descend(self) -> None:
        self.depth = check_depth(self.depth + 1)

    def add_command(self, words: list[Word], redirects: list[Redirect], start: int) -> str:
        """Returns the command's name in the outline."""
        self.budget.commands.spend()
        self.commands.append(Command(words, redirects, self.text[start : min(self.position, start + 1000)].strip()))
        return f"c{len(self.commands) - 1}"
