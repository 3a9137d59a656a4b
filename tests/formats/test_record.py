import json
import subprocess
import sys
from base64 import b64decode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import VerifyKey

from fleet.errors import FleetError
from fleet.formats.codec import from_document
from fleet.formats.draft import Draft
from fleet.formats.identity import load_signer, machine_id, new_epoch, new_signing_key, public_key_of
from fleet.formats.record import project_of, seal, signature_holds, unseal
from fleet.trail.audit.number_set import NumberSet

KEY = new_signing_key()
SIGNER = load_signer(KEY, new_epoch())
ENVELOPE = {"record_id": "a" * 32, "seq": 1, "time_ms": 5, "host": "h", "user": "u", "release": "r", "scope": "user"}


def test_the_id_is_the_hash_of_the_public_key():
    assert SIGNER.machine == machine_id(public_key_of(KEY)) != load_signer(new_signing_key(), "e").machine
    assert KEY not in repr(SIGNER)


def test_the_signed_bytes_are_as_documented():
    record = unseal(seal(SIGNER, Draft(event="stop", text="修\n"), **ENVELOPE))
    body = (
        f'{{"_id":"{"a" * 32}","epoch":"{SIGNER.epoch}","event":"stop","host":"h","machine":"{SIGNER.machine}",'
        '"release":"r","scope":"user","seq":1,"text":"修\\n","time":5,"user":"u","v":1}'
    )
    message = f"cursor-fleet record\n{body}".encode()
    assert VerifyKey(b64decode(SIGNER.public_key)).verify(message, b64decode(record["sig"])) == message


def test_any_change_to_any_field_breaks_the_signature():
    record = unseal(seal(SIGNER, Draft(event="e", workspace="/w/api", rules=["a"], exit_code=1), **ENVELOPE))
    assert signature_holds("record", record, SIGNER.public_key)
    changes = [{**record, name: other} for name in record for other in ("x", None, 1.0, True, b"x", float("nan"))]
    removals = [{key: value for key, value in record.items() if key != name} for name in record]
    for changed in (*changes, *removals, {**record, "extra": "x"}):
        assert not signature_holds("record", changed, SIGNER.public_key)


@given(st.text(st.characters()), st.text(st.characters(min_codepoint=0xD7F0, max_codepoint=0xE010, categories=["Cs"])))
def test_any_text_seals_into_a_record_that_verifies(text, user):
    record = unseal(seal(SIGNER, Draft(event="e", text=text), **{**ENVELOPE, "user": user}))
    assert signature_holds("record", record, SIGNER.public_key)


def test_a_draft_cannot_set_the_envelope():
    draft = from_document({"event": "e", "user": "root", "machine": "m", "sig": "s", "at": 0}, Draft)
    record = unseal(seal(SIGNER, draft, **ENVELOPE))
    assert (record["user"], record["machine"], "at" in record) == ("u", SIGNER.machine, False)
    assert signature_holds("record", record, SIGNER.public_key)


def test_a_newer_format_is_refused():
    with pytest.raises(FleetError, match="newer fleet"):
        unseal(json.dumps({"v": 2}).encode())


@pytest.mark.parametrize(("workspace", "project"), [("/home/a/api/", "api"), ("C:\\Users\\a\\api", "api"), ("/", "/")])
def test_project(workspace, project):
    assert project_of(workspace) == project


def test_sealing_needs_no_driver():
    code = "import sys, fleet.formats.record, fleet.formats.uri; print({'pymongo', 'bson'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 5))), st.integers(0, 50), st.integers(0, 50))
def test_numbers_behave_as_a_set(runs, first, last):
    numbers, model = NumberSet(), set()
    for start, more in runs:
        numbers.add(start, start + more)
        model.update(range(start, start + more + 1))
    assert {number for number in range(50) if number in numbers} == model
    assert len(numbers.runs()) == sum(number - 1 not in model for number in model)
    absent = [number for low, high in numbers.gaps(first, last) for number in range(low, high + 1)]
    assert absent == sorted(set(range(first, last + 1)) - model)
