"""Declares the routes. The code behind them is loaded by the first request, so unused pages cost nothing."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING

from flask import Response

from nodeagent.features.history.reader import Recording
from nodeagent.features.web.schema import MatchesSchema, OverviewSchema, RangeQuerySchema, SearchQuerySchema
from nodeagent.server.operation import Operation, Permission, Route

if TYPE_CHECKING:
    from nodeagent.agent.frame import Frame

_WRONG_PARAMETER = {400: "A parameter is wrong"}

OVERVIEW = Operation(
    "/api/v1/overview",
    "The node in a few figures, with its latest events and the storage that fills",
    reply=OverviewSchema,
    query=RangeQuerySchema,
    errors=_WRONG_PARAMETER,
    is_slow=True,
    permission=Permission.STATS,
)
SEARCH = Operation(
    "/api/v1/search",
    "The pods whose names hold a text, with those that have gone",
    reply=MatchesSchema,
    query=SearchQuerySchema,
    errors=_WRONG_PARAMETER | {503: "Neither the pods nor the recording can be read"},
    is_slow=True,
    permission=Permission.STATS,
)
PAGE = Operation("/ui/", "This node in a browser", "text/html; charset=utf-8", permission=Permission.STATS)
STATIC = Operation(
    "/ui/static/{name}",
    "The pages' scripts and styles",
    "*/*",
    errors={404: "There is no such file"},
    permission=Permission.STATS,
)
DATA = Operation(
    "/ui/data/{name}",
    "The pages' figures, whose shape can change with any release",
    "*/*",
    errors=_WRONG_PARAMETER | {404: "There is no such data", 502: "A report that it needs has failed"},
    is_slow=True,
    permission=Permission.STATS,
)
OPERATIONS = (OVERVIEW, SEARCH, PAGE, STATIC, DATA)


def attach(frame: "Frame") -> None:
    def node() -> str:
        return frame.sampler.latest_or_empty().node.name

    frame.routes.extend(_digest_routes(node, frame.clock.wall_s))
    frame.routes.append(Route(PAGE, _on_demand("pages:own_page", node)))
    frame.routes.append(Route(STATIC, _on_demand("pages:static_file")))
    frame.routes.append(Route(DATA, _on_demand("pages:own_data", node, frame.clock.wall_s)))


def replay(recording: Recording) -> list[Route]:
    return _digest_routes(lambda: recording.node, lambda: recording.last_s() or 0)


def _digest_routes(node: Callable[[], str], now_s: Callable[[], float]) -> list[Route]:
    return [
        Route(OVERVIEW, _on_demand("digests:overview", node, now_s)),
        Route(SEARCH, _on_demand("digests:search", node, now_s)),
    ]


def _on_demand(place: str, *facts: Callable[[], object]) -> Callable[..., Response]:
    """Returns a view that imports "module:name", and calls it with what `facts` give at that moment."""

    def view(**path_variables: str) -> Response:
        function: Callable[..., Response] = pkgutil.resolve_name(f"{__package__}.{place}")
        return function(*(fact() for fact in facts), **path_variables)

    return view
