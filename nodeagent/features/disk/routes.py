"""Serves /api/v1/disk and /api/v1/disk/paths."""

import time
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from flask import Response
from marshmallow import EXCLUDE, Schema, fields
from werkzeug.exceptions import BadRequest, NotFound, ServiceUnavailable, TooManyRequests

from nodeagent.features.disk.paths_report import UnknownPodError, report_paths
from nodeagent.features.disk.report import report_disks
from nodeagent.features.disk.schema import DiskReportSchema, PathsReportSchema
from nodeagent.features.disk.searches import WAITED_FOR_S, Searches, SearchStalledError, TooManySearchesError
from nodeagent.features.history.reader import Recording, answering, recording_of
from nodeagent.formats.moments import AtQuerySchema
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import Body, LatestSnapshot, SnapshotBody
from nodeagent.server.shortcut import ScrapeView

if TYPE_CHECKING:
    from nodeagent.agent.frame import Frame

_ASK_AGAIN_AFTER_S = 2


class PathsQuerySchema(Schema):
    class Meta:
        unknown = EXCLUDE

    pod = fields.String(metadata={"description": "NAMESPACE/NAME, or a name with `namespace`."})
    namespace = fields.String()
    unexplained = fields.Boolean(metadata={"description": "Searches what no pod or image owns, instead."})


DISK = Operation(
    "/api/v1/disk",
    "Each filesystem, and who takes its space",
    reply=DiskReportSchema,
    query=AtQuerySchema,
    errors={400: "`at` is no time", 404: "Nothing was recorded then", 503: "The recording can't be read"},
    is_slow=True,  # only with a query
    permission=Permission.STATS,
)
PATHS = Operation(
    "/api/v1/disk/paths",
    "The largest and the fastest-growing directories and files of a pod, or of what no pod owns",
    reply=PathsReportSchema,
    query=PathsQuerySchema,
    errors={
        400: "A parameter is wrong",
        404: "The node has no such pod",
        429: "Too many searches are under way",
        503: "The disk process doesn't answer",
    },
    is_slow=True,
    permission=Permission.STATS,
    unfinished="The search goes on, and these are its results so far",
)
OPERATIONS = (DISK, PATHS)


def routes(latest: LatestSnapshot, frame: "Frame | None" = None) -> list[Route]:
    """Returns /api/v1/disk. Without a `frame` it has no recording, and ignores `at`."""
    schema, query = DiskReportSchema(), AtQuerySchema()
    body = SnapshotBody(latest, lambda snapshot: schema.to_json(report_disks(snapshot)), JSON)

    def with_query() -> Response:
        if frame is None or not (at := load_request(query).get("at")):
            return body.reply()
        return _recorded(recording_of(frame), at.at(frame.clock.wall_s()), schema)

    return [Route(DISK, ScrapeView(body, other_requests=with_query))]


def replay(recording: Recording) -> list[Route]:
    def disk() -> Response:
        at = load_request(AtQuerySchema()).get("at")
        return _recorded(recording, at and at.at(time.time()), DiskReportSchema())

    return [Route(DISK, disk)]


def _recorded(recording: Recording, at_s: float | None, schema: DiskReportSchema) -> Response:
    with answering():
        snapshot = recording.moment_at(at_s).snapshot
    return Body(schema.to_json(report_disks(snapshot))).reply(JSON)


def paths_route(latest: LatestSnapshot, searches: Searches) -> Route:
    query, schema = PathsQuerySchema(), PathsReportSchema()

    def paths() -> Response:
        try:
            report = report_paths(searches, latest(), _asked_pod(load_request(query)))
        except UnknownPodError as error:
            raise NotFound(str(error)) from None
        except TooManySearchesError as error:
            raise TooManyRequests(str(error), retry_after=WAITED_FOR_S) from None
        except SearchStalledError as error:
            raise ServiceUnavailable(str(error)) from None
        response = Body(schema.to_json(report)).reply(JSON)
        if not report.complete:
            response.status_code = HTTPStatus.ACCEPTED
            response.headers["Retry-After"] = str(_ASK_AGAIN_AFTER_S)
        return response

    return Route(PATHS, paths)


def _asked_pod(query: dict[str, Any]) -> tuple[str, str] | None:
    """Returns the pod's namespace and name, or None for the unexplained. A caller can name no path."""
    if query.get("unexplained", False) == ("pod" in query):
        raise BadRequest("give either pod=NAMESPACE/NAME or unexplained=true")
    if "pod" not in query:
        return None
    namespace, _, name = query["pod"].rpartition("/")
    namespace = namespace or query.get("namespace", "")
    if not (namespace and name) or query.get("namespace", namespace) != namespace:
        raise BadRequest("pod: write NAMESPACE/NAME, or a name with namespace=NAMESPACE")
    return namespace, name
