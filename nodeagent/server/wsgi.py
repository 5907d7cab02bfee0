"""Calls a WSGI application with a parsed request, and gathers its whole reply."""

import io
import sys
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

import h11
from werkzeug.exceptions import BadRequest


class Reply(NamedTuple):
    status: str  # such as "200 OK"
    headers: list[tuple[str, str]]
    body: bytes


def make_environ(request: h11.Request, scheme: str) -> WSGIEnvironment:
    """With an empty body, until `set_body`. Raises BadRequest."""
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


def call(app: WSGIApplication, environ: WSGIEnvironment) -> Reply:
    started: list[Any] = []

    def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
        started[:] = status, headers

    chunks = app(environ, start_response)
    try:
        body = b"".join(chunks)  # one chunk, the usual case, is not copied
    finally:
        if hasattr(chunks, "close"):
            chunks.close()
    return Reply(started[0], started[1], body)
