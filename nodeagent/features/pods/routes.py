"""Serves /api/v1/pods."""

import time
from typing import TYPE_CHECKING

from flask import Response

from nodeagent.features.history.reader import Recording, answering, recording_of
from nodeagent.features.pods.replay import report_at
from nodeagent.features.pods.report import PodReporter
from nodeagent.features.pods.schema import PodReportSchema
from nodeagent.formats.moments import AtQuerySchema
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import Body, LatestSnapshot, SnapshotBody
from nodeagent.server.shortcut import ScrapeView

if TYPE_CHECKING:
    from nodeagent.agent.frame import Frame

PODS = Operation(
    "/api/v1/pods",
    "Each pod's use against its requests and limits",
    reply=PodReportSchema,
    query=AtQuerySchema,
    errors={400: "`at` is no time", 404: "Nothing was recorded then", 503: "The recording can't be read"},
    is_slow=True,  # only with a query
    permission=Permission.STATS,
)
OPERATIONS = (PODS,)


def routes(latest: LatestSnapshot, reporter: PodReporter, frame: "Frame | None" = None) -> list[Route]:
    """Returns the route. Without a `frame` it has no recording, and ignores `at`."""
    schema, query = PodReportSchema(), AtQuerySchema()
    body = SnapshotBody(latest, lambda snapshot: schema.to_json(reporter.report(served=snapshot)), JSON)

    def with_query() -> Response:
        if frame is None or not (at := load_request(query).get("at")):
            return body.reply()
        return _recorded(recording_of(frame), at.at(frame.clock.wall_s()), schema)

    return [Route(PODS, ScrapeView(body, other_requests=with_query))]


def replay(recording: Recording) -> list[Route]:
    def pods() -> Response:
        at = load_request(AtQuerySchema()).get("at")
        return _recorded(recording, at and at.at(time.time()), PodReportSchema())

    return [Route(PODS, pods)]


def _recorded(recording: Recording, at_s: float | None, schema: PodReportSchema) -> Response:
    with answering():
        report = report_at(recording, at_s)
    return Body(schema.to_json(report)).reply(JSON)
