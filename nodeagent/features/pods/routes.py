"""Serves /api/v1/pods."""

from flask import Response

from nodeagent.agent.frame import Frame
from nodeagent.features.history.reader import answering, recording_of
from nodeagent.features.pods.replay import report_at
from nodeagent.features.pods.report import PodReporter
from nodeagent.features.pods.schema import PodReportSchema
from nodeagent.formats.moments import AtQuerySchema
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import Body, LatestSnapshot, SnapshotBody
from nodeagent.server.shortcut import ScrapeView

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


def routes(latest: LatestSnapshot, reporter: PodReporter, frame: Frame | None = None) -> list[Route]:
    """Returns the route. Without a `frame` it has no recording, and ignores `at`."""
    schema, query = PodReportSchema(), AtQuerySchema()
    body = SnapshotBody(latest, lambda snapshot: schema.to_json(reporter.report(served=snapshot)), JSON)

    def with_query() -> Response:
        if frame is None or not (at := load_request(query).get("at")):
            return body.reply()
        with answering():
            report = report_at(recording_of(frame), at.at(frame.clock.wall_s()))
        return Body(schema.to_json(report)).reply(JSON)

    return [Route(PODS, ScrapeView(body, other_requests=with_query))]
