"""Serves /api/v1/history, and the list of the recorded pods."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from flask import Response
from werkzeug.exceptions import BadRequest

from nodeagent.clock import Clock, SystemClock
from nodeagent.errors import InputError
from nodeagent.features.history.blocks import Named
from nodeagent.features.history.model import RecordedPods
from nodeagent.features.history.query import HistoryQuery, read_history
from nodeagent.features.history.reader import Recording, answering
from nodeagent.features.history.schema import (
    HistoryQuerySchema,
    HistorySchema,
    PointSchema,
    RecordedPodSchema,
    RecordedPodsQuerySchema,
    RecordedPodsSchema,
)
from nodeagent.formats.wire import WireSchema
from nodeagent.server.json_lists import with_items
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import streamed

_DEFAULT_RANGE_S = 3600
_ERRORS = {
    400: "A parameter is wrong, or past a limit",
    404: "Nothing was recorded of that pod or that time, or recording is off",
    503: "The recording can't be read",
}

HISTORY = Operation(
    "/api/v1/history",
    "A pod's or the node's use over time, from the recording",
    reply=HistorySchema,
    query=HistoryQuerySchema,
    errors=_ERRORS,
    is_slow=True,
    permission=Permission.STATS,
)
PODS = Operation(
    "/api/v1/history/pods",
    "The pods in the recording, with those that have gone",
    reply=RecordedPodsSchema,
    query=RecordedPodsQuerySchema,
    errors=_ERRORS | {404: "Recording is off"},
    is_slow=True,
    permission=Permission.STATS,
)
OPERATIONS = (HISTORY, PODS)


def replay(recording: Recording) -> list[Route]:
    return routes(lambda: recording, SystemClock())


def routes(current_recording: Callable[[], Recording], clock: Clock) -> list[Route]:
    def history() -> Response:
        asked, now_s = load_request(HistoryQuerySchema()), clock.wall_s()
        until_s = asked["until"].at(now_s) if "until" in asked else now_s
        since_s = asked["since"].at(now_s) if "since" in asked else max(0, until_s - _DEFAULT_RANGE_S)
        query = HistoryQuery(since_s, until_s, *map(asked.get, ("step", "namespace", "pod", "container")))
        try:
            with answering():
                head, points = read_history(current_recording(), query)
        except InputError as error:
            raise BadRequest(str(error)) from None
        return streamed(_with_items(HistorySchema().to_json(head), PointSchema(), points), JSON)

    def pods() -> Response:
        asked, now_s, recording = load_request(RecordedPodsQuerySchema()), clock.wall_s(), current_recording()
        since_s = asked["since"].at(now_s) if "since" in asked else 0
        until_s = asked["until"].at(now_s) if "until" in asked else float("inf")
        if since_s > until_s:
            raise BadRequest("since: it is after the end")

        def accept(pod: Named) -> bool:
            return asked.get("namespace") in (None, pod.namespace) and asked.get("pod") in (None, pod.name)

        head = RecordedPodsSchema().to_json(RecordedPods(recording.node, ()))
        return streamed(
            _with_items(head, RecordedPodSchema(), recording.pods(since_s, until_s, accept)), JSON
        )

    return [Route(HISTORY, history), Route(PODS, pods)]


def _with_items(head: bytes, schema: WireSchema, items: Iterable[Any]) -> Iterator[bytes]:
    with answering():
        yield from with_items(head, (item and schema.to_json(item) for item in items))
