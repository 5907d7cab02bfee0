"""Serves /api/v1/events."""

from collections.abc import Callable, Iterator

from flask import Response
from msgspec.structs import replace
from werkzeug.exceptions import BadRequest

from nodeagent.clock import Clock, SystemClock
from nodeagent.features.events.model import DEFAULT_SINCE, EventReport
from nodeagent.features.events.query import EventQuery, EventSearch
from nodeagent.features.events.schema import EventQuerySchema, EventReportSchema, EventSchema
from nodeagent.features.history.reader import Recording, answering
from nodeagent.model.times import parse_duration_s
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import streamed
from nodeagent.telemetry.health import HealthBoard

EVENTS = Operation(
    "/api/v1/events",
    "OOM kills, evictions, restarts, storage that is nearly full, and gaps, from the recording",
    reply=EventReportSchema,
    query=EventQuerySchema,
    errors={
        400: "A parameter is wrong, or past a limit",
        404: "Nothing was recorded of that pod or that time, or recording is off",
        503: "The recording can't be read",
    },
    is_slow=True,
    permission=Permission.STATS,
)
OPERATIONS = (EVENTS,)

_NO_EVENTS = b'"events":[]'
_EVENTS_IN_A_PIECE = 100
_WITHOUT_API = "without the API server, evictions, exit codes and pods' storage limits are unknown"


def replay(recording: Recording) -> list[Route]:
    return routes(lambda: recording, SystemClock(), None)


def routes(recording: Callable[[], Recording], clock: Clock, health: HealthBoard | None) -> list[Route]:
    report_schema, event_schema = EventReportSchema(), EventSchema()

    def encoded(report: EventReport) -> Iterator[bytes]:
        head, _, tail = report_schema.to_json(replace(report, events=())).partition(_NO_EVENTS)
        yield head + _NO_EVENTS[:-1]
        for start in range(0, len(report.events), _EVENTS_IN_A_PIECE):
            piece = map(event_schema.to_json, report.events[start : start + _EVENTS_IN_A_PIECE])
            yield b"," * (start > 0) + b",".join(piece)
        yield b"]" + tail

    def pieces(search: EventSearch) -> Iterator[bytes]:
        with answering():
            yield from (b"" for _ in search.steps())
        yield from encoded(search.report(_warnings(health) if health else ()))

    def events() -> Response:
        query = _query(clock.wall_s())
        return streamed(pieces(EventSearch(recording(), query)), JSON)

    return [Route(EVENTS, events)]


def _query(now_s: float) -> EventQuery:
    asked = load_request(EventQuerySchema())
    since, until = asked.pop("since", None), asked.pop("until", None)
    until_s = until.at(now_s) if until else now_s
    since_s = since.at(now_s) if since else max(0, until_s - parse_duration_s(DEFAULT_SINCE))
    if since_s > until_s:
        raise BadRequest("since: it is after the end")
    if "pod" in asked and "namespace" not in asked:
        raise BadRequest("pod: give its namespace too")
    return EventQuery(since_s, until_s, **asked)


def _warnings(health: HealthBoard) -> list[str]:
    """Says what keeps this agent from noticing or storing events now."""
    warnings = []
    for source in health.reports():
        if source.name == "api" and source.state in ("absent", "failing"):
            warnings.append(_WITHOUT_API)
        elif source.name in ("events", "recording", "disk") and source.state == "failing":
            warnings.append(f"{source.name}: {source.detail}")
    return warnings
