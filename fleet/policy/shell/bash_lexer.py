"""Reading bash into simple commands and an outline of what stands between them."""

import re

from fleet.policy.shell.bash_words import WordLexer, expand_braces
from fleet.policy.shell.lexer import Evidence, Part, Redirect, Word
from fleet.policy.shell.state import MAX_WORDS, Budget

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(?:\[[^\]]*+\])?(\+?)=", re.ASCII)

_GAP = re.compile(r"[ \t\r]*+(?:#[^\n]*+)?")
_CONTINUATION = re.compile(r"(?>(?:\\\r?\n[ \t]*+)+)")
_BLANK_LINES = re.compile(r"(?>(?:\s++|#[^\n]*+)*)")
_STRUCTURE = re.compile(
    r"&&|\|[|&]?|;;?&?|&(?!>)|[\n()]|(?:if|then|elif|else|fi|while|until|do|done|for|select|case|esac|function"
    r"|time(?: +-p)?(?= +[^-\s])|coproc|\[\[|[{}!])(?=[\s;&|()<>]|\Z)"
)
_PLAIN_WORDS = re.compile(rf"""(?>(?:[^\s;&|()<>'"\\$`{{~\#]{{1,999}}+(?:[ \t]++|(?=[\n;&|)]|\Z))){{1,{MAX_WORDS}}})""")
_REDIRECT = re.compile(r"\d{0,3}(<<<|<<-?|<>|<&|<(?!\())|&>>?|\d{0,3}(?:>>|>&|>\||>(?!\())")
_FUNCTION_MARK = re.compile(r"\([ \t]*\)")
_FUNCTION_NAME = re.compile(r"[ \t]+([^\s(){}]+)[ \t]*(?:\([ \t]*\))?")
_IN = re.compile(r"\s*in\b")
_NAME_BEFORE_DO = re.compile(r"(\w++)[ \t]++(?=do\b)")
_ESAC = re.compile(r"esac\b")
_TEST_END = re.compile(r"\]\](?=[\s;&|)]|\Z)")
_IDIOMS = ("export", "source", "local", "declare", "unset", "eval", "trap", "read", "xargs", "[")
_DROPPED = ("!", "coproc", "time")


class BashLexer(WordLexer):
    def __init__(self, text: str, budget: Budget, depth: int = 0) -> None:
        super().__init__(text, budget, depth)
        # Here-documents whose text starts on the next line, with their delimiter and whether it was quoted.
        self._documents: list[tuple[Redirect, str, bool]] = []

    def script(self, closer: str = "") -> str:
        self.descend()
        outline: list[str] = []
        groups = 0
        while self._skip_gap():
            match = self.take(_STRUCTURE)
            if match is None:
                outline.append(self._command(outline[-1] if outline else ""))
                continue
            self.budget.words.spend()
            if match[0] == closer and not groups:
                closer = ""
                break
            piece = self._structure(match)
            change = (piece in ("(", "{")) - (piece in (")", "}") and groups > 0)
            groups += change
            if change > 0:
                self.descend()
            self.depth -= change < 0
            outline.append(piece)
        self.is_valid &= not closer
        self.depth -= 1 + groups
        return " ".join(outline)

    def _skip_gap(self) -> bool:
        if self.text[self.position : self.position + 1] not in " \t\r#\\":
            return True
        self.take(_GAP)
        if self.peek() == "\\" and self.take(_CONTINUATION):
            self.note()
            self.take(_GAP)
        return self.position < len(self.text)

    def _structure(self, match: re.Match[str]) -> str:
        token, start = match[0], match.start()
        if token == "\n":
            self._read_documents()
            self.take(_BLANK_LINES)
        elif self.text.startswith("((", start) and (inside := self.arithmetic(start)) is not None:
            return self.add_command([":", inside], [], start)
        elif token in ("for", "select"):
            return f"for {self._loop_head(start)}"
        elif token == "case":
            self._skip_gap()
            subject = self.add_command([":", self.parts()], [], start)
            self.take(_IN)
            return f"case {subject} in {self._patterns()}"
        elif token.startswith((";;", ";&")):
            return f";; {self._patterns()}"
        elif token == "function" and (name := self.take(_FUNCTION_NAME)):
            return self.add_command([name[1]], [], start) + "()"
        elif token == "[[":
            return self.add_command([":", *self._loose_words(_TEST_END)], [], start)
        return "" if token.startswith(_DROPPED) else token.replace("|&", "|")

    def _loop_head(self, start: int) -> str:
        self._skip_gap()
        if self.text.startswith("((", self.position) and (inside := self.arithmetic(self.position)) is not None:
            self._skip_gap()
            return self.add_command(["_", "in", "0", inside], [], start) + ("" if self.peek() in ";\n" else ";")
        start = self.position
        if name := self.take(_NAME_BEFORE_DO):
            return self.add_command([name[1]], [], start) + ";"
        return self._command("")

    def _patterns(self) -> str:
        """The patterns of the next branch of a `case`, whose `)` closes no group."""
        if self._skip_gap() and self.peek() == "\n":
            self.position += 1
            self._read_documents()
        self.take(_BLANK_LINES)
        if _ESAC.match(self.text, self.position):
            return ""
        start = self.position
        return self.add_command([":", *self._loose_words(re.compile(r"\)"))], [], start) + ")"

    def _loose_words(self, end: re.Pattern[str]) -> list[Word]:
        """Words up to `end`, between which operators mean nothing."""
        words: list[Word] = []
        while self._skip_gap():
            self.budget.words.spend()
            if self.take(end):
                return words
            if parts := self.parts():
                words.append(parts)
            else:
                self.position += 1
        self.is_valid = False
        return words

    def _command(self, previous: str) -> str:
        start = self.position
        words: list[Word] = []
        redirects: list[Redirect] = []
        while self._skip_gap():
            if plain := self.take(_PLAIN_WORDS):
                found = plain[0].split()
                self.budget.words.spend(len(found))
                words += found
            elif redirect := self.take(_REDIRECT):
                redirects.append(self._redirect(redirect[1] or redirect[0]))
            elif parts := self.parts():
                words += self._words_of(parts)
            else:
                break
        self._note_idioms(words, previous)
        name = self.add_command(words, redirects, start)
        if self.peek() == "(":
            if len(words) == 1 and self.take(_FUNCTION_MARK):
                self.note()
                return name + "()"
            self.is_valid = False
        return f"<{name}" if not words and previous in (")", "}", "fi", "done", "esac") else name

    def _note_idioms(self, words: list[Word], previous: str) -> None:
        first = "" if not words else words[0] if isinstance(words[0], str) else words[0][0].text
        # Only here does a `cd` end with its group.
        is_passing_cd = first in ("cd", "pushd") and (previous == "(" or self.depth > 1)
        if is_passing_cd or first in _IDIOMS or ASSIGNMENT.match(first):
            self.note()

    def _words_of(self, parts: list[Part]) -> list[Word]:
        self.budget.words.spend()
        first = parts[0]
        if first.kind == "bare" and (assignment := ASSIGNMENT.match(first.text)):
            if self.peek() == "(" and assignment.end() == len(first.text) and len(parts) == 1:
                self.position += 1
                self.descend()
                items = self._loose_words(re.compile(r"\)"))
                self.depth -= 1
                return [[first, Part("array", "", items)]]
            return [parts]
        if not any(part.kind == "bare" and "{" in part.text for part in parts):
            return [parts]
        words: list[Word] = [word for word in expand_braces(parts, self.budget) if word]
        if len(words) > 1:
            self.note()
        return words

    def _redirect(self, operator: str) -> Redirect:
        self.budget.words.spend()
        self._skip_gap()
        start = self.position
        redirect = Redirect(operator, self.parts())
        self.is_valid &= bool(redirect.target)
        if operator in ("<<", "<<-") and redirect.target:
            written = self.text[start : self.position]
            delimiter = re.sub(r"""['"\\]""", "", written)
            self._documents.append((redirect, delimiter, delimiter != written))
            redirect.target = ""
        return redirect

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for redirect, delimiter, is_quoted in documents:
            self.note(Evidence.BLOCK)
            body = self._document(delimiter, "\t" if redirect.operator == "<<-" else "")
            redirect.target = body if is_quoted else self.expandable(body)

    def _document(self, delimiter: str, indent: str) -> str:
        start = search = self.position
        # Inside `$(...)`, bash lets the closing parenthesis follow the delimiter.
        ends = ("\n", "\r", "", ")") if self.depth > 1 else ("\n", "\r", "")
        wanted = delimiter if indent else "\n" + delimiter
        while (found := self.text.find(wanted, search - 1)) >= 0:
            self.budget.characters.spend(20)
            end = found + len(wanted)
            if self.text[end : end + 1] in ends and (not indent or self._starts_line(found, indent)):
                self.position = end
                return self.text[start : found + (not indent)]
            search = found + 2
        self.position = len(self.text)
        return self.text[start:]

    def _starts_line(self, position: int, indent: str) -> bool:
        while self.text[position - 1] == indent:
            position -= 1
        return self.text[position - 1] == "\n"
