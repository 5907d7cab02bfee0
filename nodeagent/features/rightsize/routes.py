"""Serves /api/v1/usage."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from flask import Response
from werkzeug.exceptions import BadRequest

from nodeagent.clock import Clock, SystemClock
from nodeagent.features.cost.reader import NodePrices
from nodeagent.features.history.reader import Recording, answering, recording_of
from nodeagent.features.rightsize.model import DEFAULT_SINCE, Prices, UsageReport
from nodeagent.features.rightsize.schema import ContainerUsageSchema, UsageQuerySchema, UsageReportSchema
from nodeagent.features.rightsize.usage import NodeUsage
from nodeagent.model.times import parse_duration_s
from nodeagent.server.json_lists import with_items
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import streamed

if TYPE_CHECKING:
    from nodeagent.agent.frame import Frame

MOST_CONTAINERS = 10_000

USAGE = Operation(
    "/api/v1/usage",
    "Each workload's use on this node, as histograms that can be merged",
    reply=UsageReportSchema,
    query=UsageQuerySchema,
    errors={
        400: "A parameter is wrong, or too many workloads match",
        404: "Nothing was recorded in that range, or recording is off",
        503: "The recording can't be read",
    },
    is_slow=True,
    permission=Permission.STATS,
)
OPERATIONS = (USAGE,)


def attach(frame: "Frame") -> None:
    frame.routes.append(_route(lambda: recording_of(frame), frame.clock, lambda: _prices(frame)))


def replay(recording: Recording) -> list[Route]:
    return [_route(lambda: recording, SystemClock(), lambda: None)]


def _route(recording: Callable[[], Recording], clock: Clock, prices: Callable[[], Prices | None]) -> Route:
    def usage() -> Response:
        asked, now_s = load_request(UsageQuerySchema()), clock.wall_s()
        until_s = asked["until"].at(now_s) if "until" in asked else now_s
        since_s = (
            asked["since"].at(now_s)
            if "since" in asked
            else max(0, until_s - parse_duration_s(DEFAULT_SINCE))
        )
        if since_s > until_s:
            raise BadRequest("since: it is after the end")
        return streamed(usage_body(recording(), since_s, until_s, asked, prices()), JSON)

    return Route(USAGE, usage)


def _prices(frame: "Frame") -> Prices | None:
    offered, node = frame.offered(NodePrices), frame.sampler.latest_or_empty().cluster.node or {}
    prices = offered and offered.for_labels((node.get("metadata") or {}).get("labels") or {})
    return Prices(*prices) if prices else None


def usage_body(
    recording: Recording, since_s: float, until_s: float, asked: dict[str, Any], prices: Prices | None
) -> Iterator[bytes]:
    """Yields nothing but pauses until all is added up, so that a failure still gets its status."""
    node, kind, times_s = NodeUsage(), asked.get("kind", "").lower(), []
    with answering():
        for hour in recording.hourly_use(
            since_s, until_s, lambda pod: asked.get("namespace") in (None, pod.namespace)
        ):
            times_s += [min(use.first_s for use in hour), max(use.last_s for use in hour)] if hour else []
            for use in hour:
                own_kind, own_name = (
                    use.facts.workload_kind or "Pod",
                    use.facts.workload_name or use.facts.pod,
                )
                if kind in ("", own_kind.lower()) and asked.get("name") in (None, own_name):
                    node.add(use)
            if len(node.by_key) > MOST_CONTAINERS:
                raise BadRequest(
                    f"more than {MOST_CONTAINERS} containers of different workloads match; "
                    "name a namespace or a workload, or give a shorter range"
                )
            yield b""
        # A node whose pods don't match has still been looked at.
        times_s = times_s or [
            time_s for span in recording.timeline.spans(since_s, until_s) for time_s in span[:2]
        ]
        if not times_s:
            raise recording.no_data(since_s, until_s)
    head = UsageReportSchema().to_json(UsageReport(recording.node, min(times_s), max(times_s), prices))
    yield from with_items(head, map(ContainerUsageSchema().to_json, node.by_key.values()))
