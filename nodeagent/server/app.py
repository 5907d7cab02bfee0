"""The Flask app factory."""

from collections.abc import Callable, Iterable
from wsgiref.types import WSGIApplication, WSGIEnvironment

from flask import Flask, Response
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from nodeagent.server.operation import TEXT, Route
from nodeagent.server.shortcut import NO_SNIFFING, ScrapeView, Shortcut
from nodeagent.stats.sampler import NoSampleError

MAX_BODY_BYTES = 64 * 1024
_SLOW_PATHS = "nodeagent.slow_paths"


def create_app(routes: Iterable[Route]) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False
    app.extensions[_SLOW_PATHS] = slow_paths = set()
    scrape_views = {}
    for operation, view in routes:
        if operation.is_slow:
            slow_paths.add(operation.path)
        if isinstance(view, ScrapeView):
            scrape_views[operation.path] = view
        app.add_url_rule(
            operation.rule,
            operation.path,
            view,
            methods=operation.methods,
            provide_automatic_options=False,
            strict_slashes=False,
        )
    app.register_error_handler(HTTPException, error_reply)
    app.register_error_handler(NoSampleError, lambda error: error_reply(ServiceUnavailable(str(error))))
    app.after_request(_forbid_sniffing)
    app.wsgi_app = Shortcut(app.wsgi_app, scrape_views)  # type: ignore[method-assign]
    return app


def shortcut_of(app: WSGIApplication) -> Shortcut:
    """Returns the app's shortcut, or else one that no request takes."""
    found = getattr(app, "wsgi_app", None)
    return found if isinstance(found, Shortcut) else Shortcut(app, {})


def slow_request_test(app: WSGIApplication) -> Callable[[WSGIEnvironment], bool]:
    """Returns a function that tells whether `app` would give a request to a slow route."""
    if not isinstance(app, Flask):
        return lambda environ: False
    urls, slow_paths = app.url_map.bind("localhost"), app.extensions.get(_SLOW_PATHS, ())
    shortcut = shortcut_of(app)

    def is_slow(environ: WSGIEnvironment) -> bool:
        if shortcut.view_for(environ):
            return False
        try:
            return urls.match(environ["PATH_INFO"], environ["REQUEST_METHOD"])[0] in slow_paths
        except HTTPException:
            return False

    return is_slow


def error_reply(error: HTTPException) -> Response:
    """Returns the error as one line of text."""
    description = (
        f"the body is larger than {MAX_BODY_BYTES} bytes" if error.code == 413 else error.description
    )
    headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    line = f"{error.name}: {description}\n".encode()
    return _forbid_sniffing(Response(line, error.code, headers, content_type=TEXT))


def _forbid_sniffing(response: Response) -> Response:
    # Errors repeat what the caller sent, and bodies hold text from pods; a browser must not run either.
    response.headers.set(*NO_SNIFFING)
    return response
