"""Answers the usual scrape, a GET with no query, without Flask, which costs as much as a small body."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response

from nodeagent.server.pieces import TAKES_DEFERRED
from nodeagent.server.replies import Answer, SnapshotBody, accepts_gzip
from nodeagent.stats.sampler import NoSampleError

NO_SNIFFING = ("X-Content-Type-Options", "nosniff")


@dataclass(frozen=True)
class ScrapeView:
    """A view whose reply to a GET with no query is `body`, followed by what `suffix` returns."""

    body: SnapshotBody
    suffix: Callable[[], bytes] | None = None
    other_requests: Callable[[], Response] | None = None  # the view for them, if their reply can differ

    def __call__(self) -> Response:
        if self.other_requests:
            return self.other_requests()
        return self.body.current().reply(self.body.content_type, self.suffix() if self.suffix else b"")


class Shortcut:
    """WSGI middleware that gives a scrape the same reply as `app` would."""

    def __init__(self, app: WSGIApplication, views: Mapping[str, ScrapeView]) -> None:
        self._app = app
        self._views = views  # by path

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if (view := self.view_for(environ)) is None:
            return self._app(environ, start_response)
        try:
            body, suffix = view.body.current(), view.suffix() if view.suffix else b""
        except Exception:  # noqa: BLE001 - Flask meets it again, and reports it as on any route
            return self._app(environ, start_response)
        headers, pieces = body.answer(
            view.body.content_type, accepts_gzip(environ), suffix, may_defer=TAKES_DEFERRED in environ
        )
        start_response("200 OK", [*headers, NO_SNIFFING])
        return cast(list[bytes], pieces)  # WSGI allows only bytes, and any other server gets only those

    def view_for(self, environ: WSGIEnvironment) -> ScrapeView | None:
        """Returns the view of a request that takes the shortcut."""
        is_plain = environ["REQUEST_METHOD"] == "GET" and not environ.get("QUERY_STRING")
        return self._views.get(environ["PATH_INFO"]) if is_plain else None

    def ready_answer(self, environ: WSGIEnvironment) -> Answer | None:
        """Returns the answer if nothing has to be rendered or compressed for it. It never waits."""
        if (view := self.view_for(environ)) is None or view.suffix:
            return None
        try:
            body, with_gzip = view.body.ready(), accepts_gzip(environ)
        except NoSampleError:
            return None
        if body is None or (not body.is_compressed if with_gzip else body.has_deferred):
            return None
        headers, pieces = body.answer(view.body.content_type, with_gzip)
        return Answer([*headers, NO_SNIFFING], pieces)
