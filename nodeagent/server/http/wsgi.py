"""Calls a WSGI application with a parsed request, and gathers its reply whole or in parts."""

import contextvars
import io
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

import h11
from werkzeug.exceptions import BadRequest

from nodeagent.server.pieces import Piece

PART_BYTES = 64 * 1024
# Under this key of the environment, a view that calls other routes finds its call's `give_way`.
GIVE_WAY = "nodeagent.give_way"


class Reply(NamedTuple):
    status: str  # such as "200 OK"
    headers: list[tuple[str, str]]
    body: bytes
    rest: Sequence[Piece] = ()  # further pieces of the body, which are sent without being joined


def make_environ(request: h11.Request, scheme: str) -> WSGIEnvironment:
    """Returns the request's WSGI environment, whose body is empty until `set_body`. Raises BadRequest."""
    # Flask would take `head` for HEAD and give no body, while h11 would not, and would wait for one.
    if request.method != request.method.upper():
        raise BadRequest("the method must be in capitals")
    path, _, query = request.target.partition(b"?")
    if path.startswith((b"http://", b"https://")):  # the form meant for proxies, which servers must accept
        path = b"/" + b"".join(path.split(b"/", 3)[3:])
    environ: WSGIEnvironment = {
        "REQUEST_METHOD": request.method.decode(),
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
        "QUERY_STRING": query.decode("latin-1"),
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "0",
        "SERVER_PROTOCOL": f"HTTP/{request.http_version.decode()}",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scheme,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in request.headers:
        # An underscore would pass for a dash, and the body is handed over whole.
        if b"_" in name or name in (b"content-length", b"transfer-encoding"):
            continue
        key = name.decode().upper().replace("-", "_")
        key = key if key == "CONTENT_TYPE" else f"HTTP_{key}"
        text = value.decode("latin-1")
        environ[key] = f"{environ[key]}, {text}" if key in environ else text
    set_body(environ, b"")
    return environ


def set_body(environ: WSGIEnvironment, body: bytes) -> None:
    environ["wsgi.input"] = io.BytesIO(body)
    environ["CONTENT_LENGTH"] = str(len(body))


def call(
    app: WSGIApplication, environ: WSGIEnvironment, give_way: Callable[[], None] = lambda: None
) -> Reply:
    """Returns the application's whole reply."""
    running = Call(app, environ, give_way)
    reply = running.start()
    parts = [reply.body, *map(bytes, reply.rest)]
    while not running.is_finished:
        parts.append(running.read())
    return reply._replace(body=b"".join(parts), rest=())


class Call:
    """One call of an application, made in steps so that no thread has to wait for the client between them.

    A step raises whatever the body's iterator raises.
    """

    def __init__(
        self, app: WSGIApplication, environ: WSGIEnvironment, give_way: Callable[[], None] = lambda: None
    ) -> None:
        """Prepares the call.

        `give_way` is called before the view and after each piece of the body, and may block.
        """
        self._app = app
        self._environ = environ
        environ[GIVE_WAY] = give_way
        self._give_way = give_way
        self._context = contextvars.Context()  # Flask's globals follow the call, whichever thread runs it
        self._lock = threading.Lock()  # `close` may come while a step runs
        self._body: Iterable[bytes] = ()
        self._pieces: Iterator[bytes] = iter(())
        self.is_finished = False

    def start(self) -> Reply:
        """Runs the view. The reply has the whole body if `is_finished`, and otherwise its first part."""
        with self._lock:
            return self._context.run(self._start)

    def read(self) -> bytes:
        """Returns the body's next part, which has at least PART_BYTES unless it is the last."""
        with self._lock:
            return b"".join(self._context.run(self._gather, PART_BYTES))

    def close(self) -> None:
        """Lets an unfinished body release what it holds."""
        with self._lock:
            self._context.run(self._close)

    def _start(self) -> Reply:
        started: list[Any] = []

        def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
            started[:] = status, headers

        self._give_way()
        self._body = self._app(self._environ, start_response)
        self._pieces = iter(self._body)
        has_length = bool(started) and any(name.lower() == "content-length" for name, _ in started[1])
        pieces = self._gather(sys.maxsize if has_length else PART_BYTES)
        status, headers = started
        if has_length:
            return Reply(status, headers, b"", pieces)
        body = b"".join(pieces)
        if self.is_finished and body:
            headers = [*headers, ("Content-Length", str(len(body)))]
        return Reply(status, headers, body)

    def _gather(self, enough_bytes: int) -> list[bytes]:
        pieces, size_bytes = [], 0
        for piece in self._pieces:
            self._give_way()
            if piece:
                pieces.append(piece)
                size_bytes += len(piece)
            if size_bytes >= enough_bytes:
                break
        else:
            self._close()
            self.is_finished = True
        return pieces

    def _close(self) -> None:
        body, self._body, self._pieces = self._body, (), iter(())
        if hasattr(body, "close"):
            body.close()
