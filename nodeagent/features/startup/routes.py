"""/api/v1/startup."""

from collections.abc import Callable

from flask import Response

from nodeagent.features.history.reader import Recording
from nodeagent.features.startup.model import SliSummary, StartupReport
from nodeagent.features.startup.schema import StartupReportSchema
from nodeagent.features.startup.stored import StoredStarts
from nodeagent.server.operation import JSON, Operation, Permission, Route
from nodeagent.server.replies import Body, LatestSnapshot, SnapshotBody

STARTUP = Operation(
    "/api/v1/startup",
    "The latest pod starts with their phases, and the pods that are stuck",
    reply=StartupReportSchema,
    permission=Permission.STATS,
)
OPERATIONS = (STARTUP,)


def routes(latest: LatestSnapshot, report: Callable[[], StartupReport]) -> list[Route]:
    schema = StartupReportSchema()
    return [Route(STARTUP, SnapshotBody(latest, lambda snapshot: schema.to_json(report()), JSON).reply)]


def replay(recording: Recording) -> list[Route]:
    def startup() -> Response:
        pods = StoredStarts(recording).load()[::-1]
        report = StartupReport(pods, (), (), SliSummary.of("recorded", pods))
        return Body(StartupReportSchema().to_json(report)).reply(JSON)

    return [Route(STARTUP, startup)]
