"""The server of `nodeagent ui`: the pages on loopback, for a fleet or a copied recording."""

import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from nodeagent.agent.features import DESCRIPTIONS
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.history.reader import open_recording
from nodeagent.features.web import pages
from nodeagent.features.web.guard import Guard
from nodeagent.features.web.in_process import InProcess
from nodeagent.features.web.nodes import Nodes
from nodeagent.features.web.pages import Site
from nodeagent.features.web.period import EndOfCopy
from nodeagent.features.web.routes import DATA, PAGE, STATIC
from nodeagent.server.app import create_app
from nodeagent.server.operation import Route


class _QuietHandler(WSGIRequestHandler):
    timeout = 30  # for a client that stalls

    def log(self, type: str, message: str, *args: Any) -> None:
        """Logs nothing, because the first request's line holds the secret."""


def open_copy(state_dir: Path) -> tuple[Site, Nodes]:
    """Returns a copied recording as a node that answers the routes which need no agent."""
    recording = open_recording(state_dir)
    if (last_s := recording.last_s()) is None:
        raise InputError(f"--state-dir: the recording in {state_dir} has no samples")
    routes = [route for each in DESCRIPTIONS if each.replay for route in each.load(each.replay)(recording)]
    return Site("copy", recording.node, last_s), Nodes(InProcess(create_app(routes), recording.node))


def create_ui(site: Site, nodes: Nodes, guard: Callable[[], Any]) -> Flask:
    def now_s() -> float:
        return EndOfCopy(site.last_s) if site.last_s else time.time()

    app = create_app(
        [
            Route(PAGE, lambda: pages.page(site)),
            Route(STATIC, pages.static_file),
            Route(DATA, lambda name: pages.data(nodes, now_s(), name)),
        ]
    )
    app.before_request(guard)
    return app


def listen(port: int, site: Site, nodes: Nodes) -> tuple[BaseWSGIServer, str]:
    """Returns a server that is not serving yet, and the link that admits a browser to it."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise NodeAgentError(f"--port: can't use {port}: {cause}; --port 0 takes a free one") from None
    with listener:  # the server has its own descriptor
        port = listener.getsockname()[1]
        guard = Guard(port)
        app = create_ui(site, nodes, guard)
        server = make_server(
            "127.0.0.1", port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
    return server, guard.link
