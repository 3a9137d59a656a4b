"""Printing what the installer on this machine answered."""

from msgspec.structs import replace

from fleet.errors import FleetError
from fleet.formats.codec import to_document
from fleet.formats.messages import Answer
from fleet.terminal.output import print_json, say
from fleet.wording import plain


def print_answer(answer: Answer, *, as_json: bool = False, check: bool = False, err: bool = False) -> None:
    """Prints the changes and notices, then raises the answer's failure if it has one."""
    if as_json:
        print_json(to_document(replace(answer, installed_release=None, previous_release=None)))
    else:
        for change in answer.changes:
            say(f"{'would change' if check else 'changed'}: {plain(change)}", err=err)
        for notice in answer.notices:
            say(f"Note: {plain(notice)}", "yellow", err=err)
    if failure := answer.failure:
        raise FleetError(failure.cause, failure.fix)
