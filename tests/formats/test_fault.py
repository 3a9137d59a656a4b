"""The catalog of faults, against the manual and against what version 0.1.0 sends."""

import re

import pytest

from fleet.formats.checkin import Problem
from fleet.formats.codec import to_json
from fleet.formats.fault import MACHINE_CODES, FaultCode, reported_fault
from tests.reference import DOCS

# Version 0.1.0 showed cursor-rejects as degraded, and as drifted with --live. Now both say drifted.
RELEASED = {"drift": "drifted", "cursor-rejects": "drifted"} | dict.fromkeys(
    ("unknown-shape", "spool", "policy", "keyring", "webhook"), "degraded"
)


def documented():
    """The rows of the manual's table: code, state, and what finds it."""
    section = (DOCS / "verify.md").read_text(encoding="utf-8").partition("## Fault codes")[2].partition("\n## ")[0]
    return re.findall(r"^\| `(.+?)` \| `(.+?)` \|.+\| (.+) \|$", section, re.MULTILINE)


def test_the_manual_lists_every_code_once_with_its_state():
    # __members__ also has an entry that repeats another's code, which iterating the enum would hide.
    catalog = [(code.value, code.state) for code in FaultCode.__members__.values()]
    assert sorted((code, state) for code, state, _ in documented()) == sorted(catalog)


def test_exactly_the_faults_that_doctor_finds_have_a_fix_at_the_machine():
    assert {code for code, _, found_by in documented() if "doctor" in found_by} == MACHINE_CODES.keys()


@pytest.mark.parametrize(("code", "state"), RELEASED.items())
def test_a_released_code_keeps_its_spelling_and_its_state(code, state):
    assert to_json(Problem(MACHINE_CODES[code], "Why.")) == b'{"code": "%s", "cause": "Why."}' % code.encode()
    assert reported_fault(code, "Why.")[:3] == (code, state, "Why.")


@pytest.mark.parametrize(
    "code", ["from-a-newer-fleet", "retired", "halted", "", "x" * 10_000], ids=lambda code: code[:20]
)
def test_a_code_that_is_unknown_or_not_a_machines_to_report_shows_as_degraded(code):
    assert reported_fault(code, "Why.") == (code[:40], "degraded", "Why.", "Run `fleet doctor` on the machine.")


def test_a_bad_entry_in_hooks_json_has_one_state_whoever_finds_it():
    assert FaultCode.CURSOR_REJECTS.state == FaultCode.HOOKS_FILE_INVALID.state
