"""Writing constants into the hook's source, which has no time to import them."""

import ast
import importlib
import inspect
import re

_MARKED_IMPORT = re.compile(rb"^( *)from ([\w.]+) import ([\w, ]+)  # build: inline$", re.MULTILINE)
_EMBEDDED_IMPORT = re.compile(rb"from ([\w.]+) import \w+  # build: embed$", re.MULTILINE)


def inline_constants(source: bytes) -> bytes:
    """Replace each `from module import A, B  # build: inline` with `A = <value>; B = <value>`.

    An import marked `build: embed` becomes `exec(<the module's source>)`, which Python compiles only if it gets there.
    """
    inlined = _EMBEDDED_IMPORT.sub(_embedded_source, _MARKED_IMPORT.sub(_assignments, source))
    if re.search(rb"  # build: (?:inline|embed)$", inlined, re.MULTILINE):
        raise ValueError("An import that is marked for the build must fit on one line.")
    return inlined


def _embedded_source(marked: re.Match[bytes]) -> bytes:
    source = inspect.getsource(importlib.import_module(marked[1].decode()))
    return f"exec({inline_constants(source.encode()).decode()!a})".encode()


def _assignments(marked: re.Match[bytes]) -> bytes:
    indent, module, names = (part.decode() for part in marked.groups())
    values = {name: ascii(getattr(importlib.import_module(module), name)) for name in names.split(", ")}
    for value in values.values():
        ast.literal_eval(value)  # Raises for a value that source code cannot spell.
    # One line for one, so that a traceback's line numbers still fit the source.
    return (indent + "; ".join(f"{name} = {value}" for name, value in values.items())).encode()
