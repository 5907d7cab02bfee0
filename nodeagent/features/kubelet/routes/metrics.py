"""/metrics/resource and /metrics/cadvisor."""

from functools import partial

from nodeagent.features.kubelet.cadvisor import cadvisor_pieces
from nodeagent.features.kubelet.resource import render_resource
from nodeagent.formats.prometheus import CONTENT_TYPE
from nodeagent.server.operation import Operation, Permission, Route
from nodeagent.server.replies import LatestSnapshot, SnapshotBody
from nodeagent.server.shortcut import ScrapeView

RESOURCE = Operation(
    "/metrics/resource",
    "CPU and memory, as metrics-server reads them",
    CONTENT_TYPE,
    permission=Permission.METRICS,
)
CADVISOR = Operation(
    "/metrics/cadvisor",
    "The series that dashboards take from cAdvisor",
    CONTENT_TYPE,
    permission=Permission.METRICS,
)
OPERATIONS = (RESOURCE, CADVISOR)


def routes(latest: LatestSnapshot, *, all_cadvisor: bool = False) -> list[Route]:
    """Returns both routes. With `all_cadvisor`, /metrics/cadvisor has every family of the kubelet's."""
    render = partial(cadvisor_pieces, in_full=all_cadvisor)
    return [
        Route(RESOURCE, ScrapeView(SnapshotBody(latest, render_resource, CONTENT_TYPE))),
        Route(CADVISOR, ScrapeView(SnapshotBody(latest, render, CONTENT_TYPE))),
    ]
