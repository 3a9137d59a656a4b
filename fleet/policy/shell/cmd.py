"""Following a line of cmd.exe. It has no nesting to speak of, so it needs no grammar."""

import re

from fleet.policy.paths import UNKNOWN
from fleet.policy.shell.state import ShellState, check_depth, narrowed

# What only cmd.exe would make sense of at the start of a command.
IDIOM = re.compile(
    r'(?i)(?:\A|&)\s*+(?:@?(?:if (?:not )?(?:exist|defined|errorlevel) |for (?:/[dfrl] |%)|set "?\w+=|call |cd /d )'
    r"|@\w+ |\w*\^\w|(?:rd|rmdir|del)/)"
)

_TOKEN = re.compile(r'(&&?|\|\|?|\n|[()])|\d?>&\d|(\d?>>?|<)|((?>(?:"[^"\n]*+"?|\^.|[^\s&|<>()"^]++)+))', re.DOTALL)
_QUOTING = re.compile(r'"([^"]*+)"?|\^\r?\n|\^(.)', re.DOTALL)
_COMMENT = re.compile(r"(?im)(?:^|(?<=&))[ \t@]*+(?:rem\b|::)[^\n]*+")
_CONDITION_WORDS = {"exist": 2, "defined": 2, "errorlevel": 2}
_COMPARISONS = ("==", "equ", "neq", "lss", "leq", "gtr", "geq")


def follow(state: ShellState, text: str, stdin: str) -> str:
    text = _COMMENT.sub("", text)
    words: list[str] = []
    printed, redirect, start = "", "", 0
    for token in _TOKEN.finditer(text + "\n"):
        state.budget.words.spend()
        separator, word = token[1], token[3]
        if word is not None:
            word = _QUOTING.sub(r"\1\2", word)
            if redirect:
                operand = state.expand_percent(word)
                state.access("read" if redirect == "<" else "write", operand, text[start : token.end()][:1000].strip())
            else:
                words.append(word)
        elif separator and not (separator in "()" and _takes_parentheses(words)):
            printed = _command(state, words, stdin, text[start : token.start()][:1000].strip())
            words, start, stdin = [], token.end(), printed if separator == "|" else ""
        redirect = token[2] or ""
    return printed


def _takes_parentheses(words: list[str]) -> bool:
    return bool(words) and words[0].lstrip("@").lower() in ("echo", "for")


def _command(state: ShellState, words: list[str], stdin: str, source: str) -> str:
    state.budget.commands.spend(bool(words))
    for depth in range(len(words)):
        check_depth(depth)
        name, lowered = words[0].lstrip("@").lower(), [word.lower() for word in words]
        if name == "if":
            words = words[_condition_length(lowered) :]
        elif name in ("call", "else", ""):
            words = words[1:]
        elif name == "for" and "in" in lowered and "do" in lowered:
            return _for(state, words, lowered, source)
        else:
            return _simple(state, [words[0].lstrip("@"), *words[1:]], stdin, source)
        if not words:
            break
    return ""


def _condition_length(lowered: list[str]) -> int:
    start = 1 + sum(word in ("not", "/i") for word in lowered[1:3])
    first, second = [*lowered[start : start + 2], "", ""][:2]
    return start + _CONDITION_WORDS.get(first, 3 if second in _COMPARISONS else 1)


def _for(state: ShellState, words: list[str], lowered: list[str], source: str) -> str:
    in_at, do_at = lowered.index("in"), lowered.index("do")
    variable = re.compile(r"%%?(?:~[a-z]*)?" + re.escape(words[in_at - 1][-1:]))
    state.depth = check_depth(state.depth + 1)
    for item in words[in_at + 1 : do_at]:
        value = UNKNOWN if "/f" in lowered[:in_at] else narrowed(item) if "if" in lowered else item
        state.budget.characters.spend(len(value) * sum(map(len, words)))
        _command(state, [value.join(variable.split(word)) for word in words[do_at + 1 :]], "", source)
    state.depth -= 1
    return UNKNOWN


def _simple(state: ShellState, words: list[str], stdin: str, source: str) -> str:
    if glued := re.fullmatch(r"(?i)(rd|rmdir|del|erase|cd)([/\\].*|\.\.)", words[0]):
        words = [glued[1], glued[2], *words[1:]]
    argv = [state.expand_percent(word) for word in words]
    if words[0].lower() == "set":
        name, _, value = " ".join(argv[1:]).partition("=")
        state.variables[name.upper()] = [value]
        return ""
    # A variable may hold a whole command.
    return state.run([*argv[0].split(), *argv[1:]] if "%" in words[0] and "/" not in argv[0] else argv, stdin, source)
