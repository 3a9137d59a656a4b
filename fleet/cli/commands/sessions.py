"""`fleet sessions`: conversations, and the timeline of one."""

from typing import Annotated

import typer

from fleet.cli import trail_options as option
from fleet.cli.connect import logger_of
from fleet.cli.options import ConfigOption
from fleet.cli.trail_output import COLORS, local_time, marked, shortened
from fleet.config.load import load_settings
from fleet.terminal.output import JsonOption, print_json, print_table, say
from fleet.trail.filters import Filter
from fleet.trail.sessions import MAX_RECORDS, Session, Timeline, list_sessions, read_timeline
from fleet.trail.timeline import Step
from fleet.wording import counted, plain, span

_COUNTS = ("prompts", "commands", "edits", "tools", "subagents", "blocks")
_STEP_FIELDS = ("tool", "exit_code", "status", "duration_ms", "error", "output", "edits")


def run(
    conversation: Annotated[str, typer.Argument(metavar="[ID]", help="A conversation's id, or its start.")] = "",
    since: option.Since = "",
    until: option.Until = "",
    machine: option.Machine = "",
    user: option.User = "",
    workspace: option.Workspace = "",
    decision: option.Decision = "",
    rule: option.Rule = "",
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="The newest so many; 0 for all.")] = 20,
    as_json: JsonOption = False,
    config_path: ConfigOption = None,
) -> None:
    """List the conversations that have a matching record. With an id, show that one's timeline."""
    window = option.parse_moment(since), option.parse_moment(until, end_of_day=True)
    wanted = Filter(*window, machine, user, workspace, decision=decision, rule=rule)
    with logger_of(load_settings(config_path)) as db:
        if conversation:
            _show_timeline(read_timeline(db, conversation), as_json)
        else:
            _show_list(list_sessions(db, wanted, limit), as_json)


def _show_list(sessions: list[Session], as_json: bool) -> None:
    if as_json:
        print_json([_session_json(session) for session in sessions])
    elif not sessions:
        say("No conversation matches.", err=True)
    else:
        headers = ("STARTED", "ID", "USER", "MACHINE", "PROJECT", "LENGTH", *map(str.upper, _COUNTS), "ENDED")
        print_table(headers, map(_session_row, sessions), {"running": "green", "error": "red"})
        _warn_of_failing(sum(session.failing for session in sessions))


def _session_row(session: Session) -> list[object]:
    labels = (shortened(label, 64) for label in (session.id, session.user, session.machine, session.project))
    counts = (getattr(session, name) for name in _COUNTS)
    started = marked(session.trust, local_time(session.started))
    return [started, *labels, _length(session), *counts, shortened(session.ended, 40)]


def _show_timeline(timeline: Timeline, as_json: bool) -> None:
    session = timeline.session
    if as_json:
        print_json({**_session_json(session), "steps": [_step_json(step) for step in timeline.steps]})
        return
    who = f"{session.user} ({session.email})" if session.email else session.user
    say(plain(marked(session.trust, f"{session.id}: {who} on {session.machine}")), bold=True)
    facts = (session.workspace, session.model, session.parent and f"subagent of {session.parent}")
    say(plain(", ".join(filter(None, (*facts, _length(session), session.ended)))))
    if session.cut:
        say(f"Only its newest {MAX_RECORDS:,} records are shown. `fleet events --session` has them all.", "yellow")
    say()
    print_table(("TIME", "STEP", "DECISION", "RULE", "RESULT", "DETAIL"), map(_step_row, timeline.steps), COLORS)
    _warn_of_failing(session.failing)


def _step_row(step: Step) -> list[str]:
    exit_code = step.field("exit_code")
    result = step.text("status") if exit_code is None else f"exit {exit_code}"
    labels = (step.kind, "" if step.decision == "allow" else step.decision, step.rule, result)
    when = marked(step.trust, local_time(step.time))
    return [when, *(shortened(label, 64) for label in labels), shortened(step.subject, 1000)]


def _session_json(session: Session) -> dict[str, object]:
    return {**session._asdict(), "started": session.started.isoformat(), "last": session.last.isoformat()}


def _step_json(step: Step) -> dict[str, object]:
    own = {name: getattr(step, name) for name in ("kind", "trust", "decision", "rule", "subject")}
    given = {name: value for name in _STEP_FIELDS if (value := step.field(name)) is not None}
    return {"time": step.time.isoformat(), **own, **given, "records": [entry.record.id for entry in step.entries]}


def _length(session: Session) -> str:
    return span((session.last - session.started).total_seconds())


def _warn_of_failing(count: int) -> None:
    if count:
        say(f"{counted(count, 'record')} failed a check and went uncounted. Run `fleet audit`.", "red", err=True)
