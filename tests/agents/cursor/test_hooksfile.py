import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.agents.cursor.hooksfile import MARK, MAX_BYTES, cautions, faults, merge, other_entries, our_entries
from fleet.errors import FleetError

OURS = {"stop": [{"command": "/opt/ours stop", **MARK}], "sessionEnd": [{"command": "/opt/ours end", **MARK}]}
THEIRS = {"version": 1, "vendor": {"é": [1]}, "hooks": {"stop": [{"command": "their-hook", "x": 1}], "preCompact": []}}


def file_with(**entry):
    return json.dumps({"version": 1, "hooks": {"stop": [{"command": "their-hook", **entry}]}}).encode()


def as_cursor_reads(content):
    return json.loads(re.sub(r"/\*[\s\S]*?\*/", "", re.sub(r"//.*", "", content.decode())))


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "command", "timeout": 0.5, "failClosed": True, "loop_limit": None, "unknown": 1},
        {"type": "prompt", "prompt": "Is this safe?"},
        {"loop_limit": 2.0},
        *({"matcher": matcher} for matcher in ["", "*", "^(?!a$)", "(?<name>a)\\k<name>", "a{,", "[^]", "\\p{L}"]),
    ],
)
def test_entries_that_cursor_loads(entry):
    assert faults(file_with(**entry)) == []


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("type", value) for value in ["", None, "shell", []]),
        *(("loop_limit", value) for value in [0, -1, 1.5, True, "5"]),
        *(("timeout", value) for value in [0, "5", True, None]),
        *(("matcher", value) for value in ["(?P<x>a)", "(?i)a", "(", "*.py", "a++", None, 1]),
        ("failClosed", "true"),
        ("prompt", ""),
    ],
)
def test_one_bad_entry_is_named_and_nothing_is_merged(key, value):
    content = file_with(**{key: value})
    [fault] = faults(content)
    assert fault.startswith(f'hooks.stop[0] (their-hook): "{key}"')
    with pytest.raises(FleetError, match=r"hooks\.stop\[0\] \(their-hook\)"):
        merge(content, OURS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"hooks": {}}', '"version"'),
        (b'{"version": true, "hooks": {}}', '"version"'),
        (b'{"version": 1}', '"hooks"'),
        (b"[]", "must be an object"),
        (b'{"version": 1, "hooks": {"Stop": []}}', 'Did you mean "stop"'),
        (b'{"version": 1, "hooks": {"stop": {}}}', "must be a list"),
        (b'{"version": 1,\n"hooks": {},\n}', "a comma before a closing bracket"),
        (b'{"version": NaN, "hooks": {}}', "not a JSON number"),
        (b'\xef\xbb\xbf{"version": 1, "hooks": {}}', "byte order mark"),
        ('{"version": 1, "hooks": {}}'.encode("utf-16"), "UTF-16"),
        (file_with(command="curl https://example.com"), "for a comment"),
        (b"", "Line 1"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (MAX_BYTES + 1), "over 1024 KB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cursor_discards(content, cause):
    assert cause in " ".join(faults(content))


def test_a_glob_that_cursor_silently_shortens_is_a_caution():
    content = file_with(command="lint src/**/*.ts")
    assert faults(content) == []
    assert "for a comment" in cautions(content)[0]
    assert cautions(file_with(command="lint src/*.ts")) == []


def test_merge_keeps_all_that_is_not_ours_and_is_idempotent():
    merged = merge(json.dumps(THEIRS).encode(), OURS)
    assert our_entries(merged) == OURS
    assert merge(merged, OURS) is merged
    assert json.loads(merge(merged, {})) == THEIRS


def test_merge_replaces_our_entries_even_when_a_vendor_dropped_the_mark():
    stale = file_with(
        command="/opt/cursor-fleet/current/bin/python3 -I -S /opt/cursor-fleet/current/hook.py stop", type=""
    )
    assert json.loads(merge(stale, OURS))["hooks"] == OURS


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("// managed by IT\n/* two\nlines */" + text).encode(),
        lambda text: text.replace('"version": 1,', "").encode(),
    ],
)
def test_how_a_file_was_saved_does_not_change_the_merge(saved):
    text = json.dumps(THEIRS, indent=4, ensure_ascii=False)
    assert merge(saved(text), OURS) == merge(text.encode(), OURS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"version": 1, "hooks": {"stop": [{"command": "a"}], "stop": []}}', '"stop" is given twice'),
        ('{"version": 1,\n"hooks": {}, "by": "é"}'.encode("cp1252"), "Line 2 is not UTF-8"),
    ],
)
def test_a_merge_that_would_lose_something_is_refused(content, cause):
    with pytest.raises(FleetError, match=cause):
        merge(content, OURS)


def test_our_entries_come_out_of_a_file_that_a_neighbour_broke():
    broken = json.dumps({"version": 1, "hooks": {"stop": [*OURS["stop"], {"command": "x", "type": ""}]}}).encode()
    assert json.loads(merge(broken, {}))["hooks"] == {"stop": [{"command": "x", "type": ""}]}


@given(st.text(alphabet='/*\\"u02f é\n', max_size=12))
def test_any_command_reaches_cursor_as_it_was_written(command):
    merged = merge(file_with(command=command), OURS)
    assert as_cursor_reads(merged)["hooks"]["stop"][0] == {"command": command}
    assert other_entries(merged) == {"stop": [{"command": command}]}
    assert faults(merged) == cautions(merged) == []
