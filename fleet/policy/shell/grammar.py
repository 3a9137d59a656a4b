"""Parsing an outline with tree-sitter.

The grammars misread everyday words (`--force-with-lease=main` and `$env:TEMP\\x` in PowerShell, `cat <<EOF; ls` in
bash) and take quadratic time on some. So each shell's lexer reads the words and puts a name such as `c3` in place of
each simple command. The grammar gets this outline, and gives it its structure: loops, branches, groups, expressions.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_PLAIN_LIST = re.compile(r"[\n ]*+(?>(?:c\d++ *+(?:(?:&&|\|\|?)[\n ]*+(?=c)|[;\n][\n ]*+|\Z))*)")
_STAGE = re.compile(r"(?<![\w|])(\|[\n ]*+)?\bc(\d+)\b")


def is_plain_list(outline: str) -> bool:
    """Whether it has only chains and pipes. Most commands do, and the hook then need not load a grammar."""
    return bool(_PLAIN_LIST.fullmatch(outline))


def stages(outline: str) -> Iterator[tuple[int, bool]]:
    """Each command in order, and whether a pipe feeds it. This also reads an outline that has syntax errors."""
    return ((int(number), bool(pipe)) for pipe, number in _STAGE.findall(outline))


@lru_cache(maxsize=64)
def tree_of(dialect: Literal["bash", "powershell"], outline: str) -> "Node | None":
    """The outline's syntax tree, or None if it has a syntax error."""
    from tree_sitter import Parser

    # A parser cannot be shared between threads.
    root = Parser(_language(dialect)).parse(outline.encode(errors="replace") + b"\n").root_node
    return None if root.has_error else root


@cache
def _language(dialect: str) -> "Language":
    from tree_sitter import Language

    if dialect == "bash":
        import tree_sitter_bash

        return Language(tree_sitter_bash.language())
    import tree_sitter_powershell

    return Language(tree_sitter_powershell.language())


def text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace").strip()


def number_of(node: "Node") -> int | None:
    """The number in a name such as `c3` or `$w3`. None for anything else that the grammar took for one."""
    name = re.fullmatch(r"(?:c|\$w)(\d+)", text_of(node))
    return int(name[1]) if name else None
