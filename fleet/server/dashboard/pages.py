"""One function for each page. Each asks the same library that the commands do, and none writes."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from fleet.agents.registry import ADAPTERS
from fleet.errors import UsageError
from fleet.server.dashboard.charts import column_chart
from fleet.server.dashboard.parameters import filter_of, paged
from fleet.server.dashboard.rendering import page
from fleet.server.dashboard.source import Source
from fleet.store.records.counts import Activity
from fleet.trail.filters import DECISIONS
from fleet.trail.search import find_events
from fleet.trail.sessions import ACTIVE_WINDOW, active_sessions, list_sessions, read_timeline
from fleet.trail.stats import Period, gather_stats

MACHINES_ON_A_PAGE = 50
AGENTS_ON_THE_BOARD = 48
EVENTS_ON_A_PAGE = 50
SESSIONS_ON_A_PAGE = 30
STEPS_ON_A_PAGE = 200
RANKED = 8
EVENT_NAMES = list(dict.fromkeys(event for adapter in ADAPTERS.values() for event in adapter.events))


class Window(NamedTuple):
    title: str
    length: timedelta
    period: Period
    # How the axis shows the start of a period.
    time_format: str


WINDOWS = {
    "24h": Window("24 hours", timedelta(hours=23), "hour", "%H:%M"),
    "7d": Window("7 days", timedelta(days=6), "day", "%a %d"),
    "30d": Window("30 days", timedelta(days=29), "day", "%b %d"),
}


def health(request: Request) -> Response:
    report, progress = _source(request).health.get()
    state, name = request.query_params.get("state"), request.query_params.get("name", "").strip().casefold()
    machines = [
        machine
        for machine in report.machines
        if (not state or machine.state == state)
        and (name in machine.name.casefold() or machine.machine.startswith(name))
    ]
    deploys: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for host in progress:
        deploys[host.profile, host.release][host.state] += 1
    return page(
        request, "health.html", report=report, deploys=deploys, machines=paged(request, machines, MACHINES_ON_A_PAGE)
    )


def live(request: Request) -> Response:
    agents = active_sessions(_source(request).db, AGENTS_ON_THE_BOARD)
    return page(request, "live.html", agents=agents, full=len(agents) == AGENTS_ON_THE_BOARD, window=ACTIVE_WINDOW)


def events(request: Request) -> Response:
    wanted = filter_of(request)
    found = find_events(_source(request).db, wanted, EVENTS_ON_A_PAGE, request.query_params.get("before", ""))
    return page(request, "events.html", wanted=wanted, found=found, event_names=EVENT_NAMES, decisions=DECISIONS)


def sessions(request: Request) -> Response:
    wanted = filter_of(request)
    found = list_sessions(_source(request).db, wanted, SESSIONS_ON_A_PAGE)
    return page(request, "sessions.html", wanted=wanted, sessions=found, full=len(found) == SESSIONS_ON_A_PAGE)


def session(request: Request) -> Response:
    if not (conversation := request.query_params.get("id")):
        raise UsageError("The link names no session.", "Choose one under Sessions.")
    timeline = read_timeline(_source(request).db, conversation)
    return page(
        request, "session.html", session=timeline.session, steps=paged(request, timeline.steps, STEPS_ON_A_PAGE)
    )


def activity(request: Request) -> Response:
    window = WINDOWS.get(request.query_params.get("window", "24h"))
    if window is None:
        raise UsageError("That is not a window of time.", f"Use one of {', '.join(WINDOWS)}.")
    # From the start of a period, so that the first column is a whole one.
    since = (datetime.now(UTC) - window.length).astimezone().replace(minute=0, second=0, microsecond=0)
    if window.period == "day":
        since = since.replace(hour=0, tzinfo=None).astimezone()
    stats = gather_stats(
        _source(request).db, filter_of(request)._replace(since=since, until=None), window.period, RANKED
    )
    periods = [(datetime.fromisoformat(each.name).strftime(window.time_format), each) for each in stats.by_time]
    return page(
        request,
        "activity.html",
        stats=stats,
        window=window,
        windows=WINDOWS,
        hits_of=_hits_of,
        records=column_chart([(label, {"records": each.records}) for label, each in periods]),
        hits=column_chart([(label, _hits_of(each)) for label, each in periods]),
    )


def _hits_of(counts: Activity) -> dict[str, int]:
    return {"deny": counts.denied, "ask": counts.asked, "monitor": counts.monitored}


def _source(request: Request) -> Source:
    source: Source = request.app.state.source
    return source
