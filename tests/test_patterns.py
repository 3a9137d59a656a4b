"""Python before 3.11.5 mismatches a possessive group (CPython gh-106052), and Debian 12 has 3.11.2.

A possessive character or class, such as `[a-z]++`, is safe. For a group, write the atomic `(?>(?:...)+)`.
"""

import re
from pathlib import Path

import fleet

POSSESSIVE_GROUP = re.compile(r"(?<!\\)(?:\\\\)*\)(?:[*+?]|\{[\w,{}]*\})\+")


def test_the_search_tells_a_possessive_group_from_its_safe_forms():
    possessive = ["(?:ab)++", "(a|b)*+", "(ab)?+", "(?:ab){1,9}+", "(?:ab){{1,{IN_AN_F_STRING}}}+", r"(?:a\\)++"]
    assert all(map(POSSESSIVE_GROUP.search, possessive))
    assert not any(map(POSSESSIVE_GROUP.search, ["(?>(?:ab)+)", "[ab]++", r"\)++"]))


def test_no_pattern_has_a_possessive_group():
    sources = sorted(Path(fleet.__file__).parent.rglob("*.py"))
    found = [line for path in sources for line in path.read_text("utf-8").splitlines() if POSSESSIVE_GROUP.search(line)]
    assert sources and not found, __doc__
