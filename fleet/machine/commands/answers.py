"""Printing what the installer on this machine answered."""

from fleet.errors import FleetError
from fleet.formats.messages import Answer
from fleet.terminal.output import print_json, say
from fleet.wording import plain


def print_answer(answer: Answer, *, as_json: bool = False, check: bool = False, err: bool = False) -> None:
    """Raises its failure, if it has one."""
    if as_json:
        print_json({key: value for key, value in answer.items() if key != "installed_release"})
    else:
        for change in answer["changes"]:
            say(f"{'would change' if check else 'changed'}: {plain(change)}", err=err)
        for notice in answer["notices"]:
            say(f"Note: {plain(notice)}", "yellow", err=err)
    if failure := answer.get("failure"):
        raise FleetError(failure["cause"], failure["fix"])
