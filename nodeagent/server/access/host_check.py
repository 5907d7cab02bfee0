"""Keeps web pages from reading a server on loopback through a name of their own (DNS rebinding)."""

from collections.abc import Iterable
from urllib.parse import parse_qs, urlsplit
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import Forbidden
from werkzeug.routing import Map, Rule

from nodeagent.model.addresses import parse_ip
from nodeagent.server.operation import Operation

# The first release answered these under any name, and its callers must keep working.
_OPEN_TO_ANY_HOST = frozenset(
    {
        *("/", "/healthz", "/readyz", "/openapi.json"),
        *("/metrics", "/metrics/cadvisor", "/metrics/resource"),
        *("/stats/", "/stats/summary", "/stats/container"),
        *("/stats/{pod}/{container}", "/stats/{namespace}/{pod}/{uid}/{container}"),
        *("/api/v1/cost", "/api/v1/disk", "/api/v1/pods", "/api/v1/startup"),
    }
)
_REACH_THE_RECORDING_WITH_AT = ("/api/v1/disk", "/api/v1/pods")


def is_loopback_host(host_header: str) -> bool:
    """Tells whether a Host header names this machine. The port is free, because a tunnel has its own."""
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return "@" not in host_header and (name == "localhost" or parse_ip(name).is_loopback)
    except ValueError:
        return False


class HostCheck:
    def __init__(self, operations: Iterable[Operation]) -> None:
        rules = [
            Rule(each.rule, methods=each.methods, strict_slashes=False)
            for each in operations
            if each.path not in _OPEN_TO_ANY_HOST
        ]
        self._checked = Map(rules, merge_slashes=False).bind("localhost")

    def __call__(self, environ: WSGIEnvironment) -> None:
        """Raises Forbidden if the request names another host, and its route doesn't allow that."""
        path = "/" + environ["PATH_INFO"].lstrip("/")
        if path in _OPEN_TO_ANY_HOST and not environ["QUERY_STRING"]:  # the usual scrape
            return
        if is_loopback_host(environ.get("HTTP_HOST", "localhost")):
            return
        is_replay = path.rstrip("/") in _REACH_THE_RECORDING_WITH_AT and "at" in parse_qs(
            environ["QUERY_STRING"]
        )
        if is_replay or self._checked.test(path, environ["REQUEST_METHOD"]):
            raise Forbidden(
                "without authentication, this route answers only at localhost or a loopback address; "
                "use one of those in the URL, or give the agent --auth"
            )
