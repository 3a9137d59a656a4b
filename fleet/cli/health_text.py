"""A survey for a person: the summary first, problems next, and the rest on request."""

from itertools import groupby

from fleet.health.verdict import STATES, Rollout, Survey, Verdict
from fleet.terminal.output import print_table, say
from fleet.wording import ago, counted, plain

# Of machines with one state and one fix. More would push the summary off the screen.
SHOWN_ALIKE = 20
MAX_NAME_LENGTH = 80
_COLORS = {"healthy": "green", "retired": "white", **dict.fromkeys(("cloned", "revoked", "drifted"), "red")}


def print_survey(survey: Survey, *, failed: bool, everything: bool) -> None:
    counts = ", ".join(f"{count:,} {state}" for state, count in reversed(survey.counts().items()) if count)
    summary = f"{counted(len(survey.machines), 'machine')}: {counts}." if counts else "No machine yet."
    say(summary, "red" if failed else "green", bold=True)
    if survey.failure:
        say(plain(survey.failure), "red")
    for rollout in survey.rollouts:
        _print_rollout(rollout)
    for notice in survey.notices:
        say(plain(notice))
    shown = [verdict for verdict in survey.machines if everything or verdict.is_problem]
    shown.sort(key=lambda verdict: (STATES.index(verdict.state), verdict.fix))
    for (state, fix), group in groupby(shown, key=lambda verdict: (verdict.state, verdict.fix)):
        alike = list(group)
        say()
        rows = [_row(verdict, survey) for verdict in (alike if everything else alike[:SHOWN_ALIKE])]
        headers = ["HOST", "STATE", "LAST SEEN", "CAUSE" if fix else "RELEASE"]
        print_table(headers, rows, {state: _COLORS.get(state, "yellow")})
        if len(alike) > len(rows):
            say(f"... and {len(alike) - len(rows):,} more, which --all lists.")
        if alike[0].is_problem:
            say(f"Fix: {plain(fix)}")


def _print_rollout(rollout: Rollout) -> None:
    origin = (
        f"{'rolled back to' if rollout.rolled_back else 'set'} by {rollout.set_by}"
        if rollout.set_at
        else "fleet.yaml's"
    )
    say(
        plain(
            f"Profile {rollout.profile}: {rollout.current:,} of {rollout.machines:,} run {rollout.release} ({origin})."
        )
    )
    if rollout.halted:
        say(plain(f"Its rollout is halted: {rollout.halted}"), "red")


def _row(verdict: Verdict, survey: Survey) -> list[str]:
    name = verdict.name[:MAX_NAME_LENGTH] + ("" if verdict.in_inventory else " (not in the inventory)")
    seen = ago((survey.now - verdict.seen).total_seconds()) if verdict.seen else "-"
    return [name, verdict.state, seen, verdict.cause or verdict.release]
