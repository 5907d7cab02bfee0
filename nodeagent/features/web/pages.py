"""Serves the page, its files and its data, for the agent and for `nodeagent ui` alike."""

import functools
import hashlib
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import PurePath
from typing import Literal, NamedTuple

from flask import Response, render_template_string, request
from werkzeug.exceptions import BadGateway, NotFound

from nodeagent.client.fleet import NoReportError
from nodeagent.errors import NodeAgentError
from nodeagent.features.web.data import cluster, cost, node
from nodeagent.features.web.in_process import InProcess
from nodeagent.features.web.nodes import Nodes
from nodeagent.features.web.routes import PAGE
from nodeagent.server.replies import Body

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# They are not left to `mimetypes`, because on Windows that often calls a script text/plain.
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}
_FILES = resources.files("nodeagent.features.web")
_DATA: Mapping[str, Callable[[Nodes, float], Response]] = {
    "cluster": cluster.cluster,
    "search": cluster.search,
    "history": node.history,
    "events": node.events,
    "pods": functools.partial(node.of_a_moment, "pods"),
    "disk": functools.partial(node.of_a_moment, "disk"),
    "why": functools.partial(node.of_a_moment, "why"),
    "paths": functools.partial(node.of_a_moment, "disk/paths"),
    "start": node.start,
    "cost": cost.report,
    "cost.csv": cost.sheet,
    "advice": cost.advice,
}


class Site(NamedTuple):
    kind: Literal["node", "cluster", "copy"]
    name: str  # of the node, or what the user calls the cluster
    last_s: float | None = None  # a copy's last sample


def page(site: Site) -> Response:
    if not request.path.endswith("/"):  # the page's own links are relative
        return Response(status=308, headers={"Location": "ui/"})
    html = render_template_string((_FILES / "page.html").read_text("utf-8"), site=site)
    return Response(html, headers=HEADERS, content_type=PAGE.content_type)


def static_file(name: str) -> Response:
    files = {
        each.name: each for each in (_FILES / "static").iterdir() if PurePath(each.name).suffix in _TYPES
    }
    if name not in files:
        raise NotFound("there is no such file")
    content = files[name].read_bytes()
    response = Body(content).reply(_TYPES[PurePath(name).suffix])
    response.headers.update(HEADERS | {"Cache-Control": "no-cache"})
    response.set_etag(hashlib.sha256(content).hexdigest()[:16], weak=True)
    response.make_conditional(request)
    return response


def data(nodes: Nodes, now_s: float, name: str) -> Response:
    if name not in _DATA:
        raise NotFound(f"the pages' data are {', '.join(_DATA)}")
    try:
        response = _DATA[name](nodes, now_s)
    except NodeAgentError as error:
        is_missing = isinstance(error, NoReportError) and error.reason == "no_data"
        raise (NotFound if is_missing else BadGateway)(str(error)) from None
    response.headers.update(HEADERS)
    return response


def own_page(node_name: str) -> Response:
    return page(Site("node", node_name))


def own_data(node_name: str, now_s: float, name: str) -> Response:
    return data(Nodes(InProcess.of_request(node_name)), now_s, name)
