"""Asks the routes of this same process, as one would ask an agent."""

from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Self
from urllib.parse import urlencode
from wsgiref.types import WSGIApplication

import h11
from flask import current_app, request
from werkzeug.exceptions import HTTPException

from nodeagent.client.fan_out import missing_thing
from nodeagent.client.fleet import Fleet, NoReportError, Target
from nodeagent.server.app import error_reply
from nodeagent.server.http import wsgi

_TIMEOUT_S = 300


class InProcess(Fleet):
    """A fleet of one node, whose app is called on the asking thread."""

    def __init__(self, app: WSGIApplication, node: str, give_way: Callable[[], None] = lambda: None) -> None:
        super().__init__(_TIMEOUT_S)
        self.is_one_node = True
        self._app, self._node, self._give_way = app, node, give_way

    @classmethod
    def of_request(cls, node: str) -> Self:
        """Returns the app that is answering the current request. It pauses for scrapes as that does."""
        return cls(current_app.wsgi_app, node, request.environ.get(wsgi.GIVE_WAY, lambda: None))

    async def targets(self) -> Sequence[Target]:
        return [Target(self._node, "this process")]

    async def fetch(self, target: Target, path: str, params: Mapping[str, str]) -> bytes:
        return self.get(path, params)

    def get(self, path: str, params: Mapping[str, str]) -> bytes:
        """Returns the body of a GET. Raises NoReportError."""
        target = f"{path}?{urlencode(params)}"
        environ = wsgi.make_environ(h11.Request(method="GET", target=target, headers=[("Host", "x")]), "http")
        try:
            reply = wsgi.call(self._app, environ, self._give_way)
        except HTTPException as error:  # a streamed body fails only after its view has returned
            reply = wsgi.call(error_reply(error), environ)
        status = int(reply.status.partition(" ")[0])
        if status < HTTPStatus.MULTIPLE_CHOICES:
            return reply.body
        answer = reply.body.decode(errors="replace").strip()
        if status != HTTPStatus.NOT_FOUND:
            raise NoReportError("error", answer.partition(": ")[2])
        if missing := missing_thing(answer):
            raise NoReportError("no_data", missing)
        raise NoReportError("no_agent", f"only a running agent can give {path}")
