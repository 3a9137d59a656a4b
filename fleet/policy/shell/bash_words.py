"""Reading one word of bash: its quotes, expansions and braces."""

import re

from fleet.policy.shell.escapes import unescape
from fleet.policy.shell.lexer import Lexer, Part, Word
from fleet.policy.shell.state import Budget

_BARE = re.compile(r"""(?>(?:[^ \t\r\n;&|()<>'"\\$`]++|(?<=[?*+@!])\([^\s()$`'"]*+\))+)""")
_WORD_STOPS = " \t\r\n;&|()<>'\"\\$`}"
_BARE_IN_BRACES = re.compile(r"""[^}'"\\$`]++""")
_IN_QUOTES = re.compile(r'(?>(?:[^"\\$`]++|\\.|\$(?![\w{(@*#?$!-]))+)', re.DOTALL)
_IN_DOCUMENT = re.compile(r"(?>(?:[^\\$`]++|\\.|\$(?![\w{(@*#?$!-]))+)", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:\r?\n|(.)|\Z)", re.DOTALL)
_ANSI_C = re.compile(r"\$'((?>(?:[^'\\]++|\\.)*))'?", re.DOTALL)
_BACKTICKS = re.compile(r"`((?>(?:[^`\\]++|\\.)*))(`?)", re.DOTALL)
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*+|[\d@*#?$!-])", re.ASCII)
_PARAMETER = re.compile(r"\$\{([!#]?)(\w++|[@*#?$!-]|)(?:\[([\w@*]*+)\])?(:?[-=+?]|##?|%%?|//?|\^\^|,,|:|)")
_PARENTHESIS = re.compile(r"[()]")
_BRACE_MARK = re.compile(r"([{,}])")
_RANGE = re.compile(r"(-?\d+|[A-Za-z])\.\.(-?\d+|[A-Za-z])(?:\.\.-?\d+)?")


class WordLexer(Lexer):
    def script(self, closer: str = "") -> str:
        """Read commands up to `closer`, and return their outline."""
        raise NotImplementedError

    def parts(self, bare: re.Pattern[str] = _BARE) -> list[Part]:
        parts: list[Part] = []
        while True:
            self.budget.words.spend(bool(parts))
            if text := self.take_run(bare, _WORD_STOPS):
                parts.append(Part("bare", text))
            elif (character := self.peek()) == "'":
                self.position += 1
                parts.append(Part("text", self.take_until("'")))
            elif character == '"' or self.text.startswith('$"', self.position):
                self.position += 1 if character == '"' else 2
                parts += self._quoted(_IN_QUOTES, '"') or [Part("text")]
            elif match := self.take(_ESCAPE):
                parts += self._escaped(match)
            elif match := self.take(_ANSI_C):
                self.note()
                parts.append(Part("text", unescape(match[1])))
            elif character in ("$", "`"):
                parts.append(self._expansion(quoted=False))
            elif self.text.startswith(("<(", ">("), self.position):
                self.position += 2
                self.note()
                parts.append(Part("process", character, self.script(")")))
            else:
                return parts

    def _escaped(self, escape: re.Match[str]) -> list[Part]:
        before = self.text[escape.start() - 1 : escape.start()]
        # `C:\ ` and `..\;` are the ends of Windows paths.
        if escape[0][1:] and escape[0][1] in " \n\r'\"($&;`" and before not in ".:":
            self.note()
        return [Part("text", escape[1])] if escape[1] else []

    def _quoted(self, literal: re.Pattern[str], closer: str) -> list[Part]:
        parts: list[Part] = []
        while (character := self.peek()) and character != closer:
            self.budget.words.spend(bool(parts))
            if text := self.take_run(literal, '"\\$`'):
                if closer and "\\" in text and any(escape in text for escape in ('\\"', "\\`", "\\$(")):
                    self.note()
                parts.append(Part("text", _without_escapes(text)))
            else:
                parts.append(self._expansion(quoted=True))
        self.is_valid &= character == closer
        self.position += 1
        return parts

    def expandable(self, text: str) -> Word:
        """The body of a here-document, or arithmetic: only `$` and backticks mean anything."""
        if "$" not in text and "`" not in text:
            return text
        outer = self._switch_to(text)
        parts = self._quoted(_IN_DOCUMENT, "")
        self._switch_back(outer)
        return parts

    def _switch_to(self, text: str) -> tuple[str, int, bool]:
        """bash reads such inner text only when it gets there, so an error in it leaves the rest valid."""
        self.budget.characters.spend(len(text))
        self.descend()
        outer = self.text, self.position, self.is_valid
        self.text, self.position = text, 0
        return outer

    def _switch_back(self, outer: tuple[str, int, bool]) -> None:
        self.text, self.position, self.is_valid = outer
        self.depth -= 1

    def arithmetic(self, start: int) -> Word | None:
        """The inside of `((...))` at `start`, or None where that is a group in a group."""
        depth = 2
        for mark in _PARENTHESIS.finditer(self.text, start + 2):
            self.budget.words.spend()
            depth += 1 if mark[0] == "(" else -1
            if depth == 1:
                if not self.text.startswith("))", mark.start()):
                    return None
                self.position = mark.start() + 2
                return self.expandable(self.text[start + 2 : mark.start()])
        return None

    def _expansion(self, *, quoted: bool) -> Part:
        if match := self.take(_VARIABLE):
            return Part("variable", match[1], None, quoted)
        if self.text.startswith("$((", self.position) and (inside := self.arithmetic(self.position + 1)) is not None:
            return Part("arithmetic", "", inside, quoted)
        if self.text.startswith("$(", self.position):
            self.position += 2
            return Part("substitution", "", self.script(")"), quoted)
        if match := self.take(_PARAMETER):
            self.descend()
            operand = self.parts(_BARE_IN_BRACES)
            self.depth -= 1
            self.take_until("}")
            return Part("parameter", match[2], (match[1], match[3], match[4], operand), quoted)
        if match := self.take(_BACKTICKS):
            return self._backticks(match, quoted)
        self.position += 1
        return Part("text", self.text[self.position - 1])

    def _backticks(self, match: re.Match[str], quoted: bool) -> Part:
        if not match[2]:
            self.is_valid = False
            return Part("text", match[0])
        outer = self._switch_to(re.sub(r"\\([$`\\])", r"\1", match[1]))
        outline = self.script()
        self._switch_back(outer)
        return Part("substitution", "`", outline, quoted)


def _without_escapes(text: str) -> str:
    if "\\" not in text:
        return text
    # No NUL reaches the lexer, so one can keep the place of an escaped backslash.
    text = text.replace("\\\\", "\0").replace("\\\r\n", "").replace("\\\n", "")
    return text.replace('\\"', '"').replace("\\$", "$").replace("\\`", "`").replace("\0", "\\")


def expand_braces(parts: list[Part], budget: Budget) -> list[list[Part]]:
    budget.steps.spend(sum(part.text.count("{") + part.text.count(",") for part in parts if part.kind == "bare"))
    pieces = [
        piece
        for part in parts
        for piece in (
            [Part("bare", text) for text in _BRACE_MARK.split(part.text) if text] if part.kind == "bare" else [part]
        )
    ]
    words, pending = [], [pieces]
    while pending:
        word = pending.pop()
        budget.steps.spend(len(word))
        if group := _first_group(word):
            start, end, choices = group
            budget.words.spend(len(choices))
            budget.steps.spend(len(choices) * len(word) // 10)
            pending += (word[:start] + choice + word[end + 1 :] for choice in reversed(choices))
        else:
            words.append(word)
    return words


def _first_group(word: list[Part]) -> tuple[int, int, list[list[Part]]] | None:
    """The first pair of braces to close that has choices in it."""
    opened: list[list[int]] = []
    for index, part in enumerate(word):
        mark = part.text if part.kind == "bare" else ""
        if mark == "{":
            opened.append([index])
        elif mark == "," and opened:
            opened[-1].append(index)
        elif mark == "}" and opened:
            cuts = opened.pop()
            if len(cuts) > 1:
                return (
                    cuts[0],
                    index,
                    [word[start + 1 : end] for start, end in zip(cuts, [*cuts[1:], index], strict=True)],
                )
            if index == cuts[0] + 2 and (ends := _RANGE.fullmatch(word[index - 1].text)):
                # No rule tells one number from another, so the two ends stand for the range.
                return cuts[0], index, [[Part("bare", end)] for end in dict.fromkeys(ends.groups())]
    return None
