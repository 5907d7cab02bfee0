"""Lets only the user's own browser ask `nodeagent ui`, which holds the user's access to the cluster."""

import hmac
import secrets

from flask import Response, request
from werkzeug.exceptions import Forbidden

from nodeagent.server.access.host_check import is_loopback_host

_PAGE = "/ui/"


class Guard:
    def __init__(self, port: int) -> None:
        self._secret = secrets.token_urlsafe(32)
        # A browser shares a host's cookies between its ports, and two of us may run at once.
        self._cookie = f"nodeagent_ui_{port}"
        self.link = f"http://127.0.0.1:{port}{_PAGE}?secret={self._secret}"

    def __call__(self) -> Response | None:
        """Returns None if the request may go on, or else a redirect. Raises Forbidden."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not is_loopback_host(host):
            raise Forbidden("this server answers only at localhost or a loopback address")
        if origin not in (None, f"http://{host}"):
            raise Forbidden("another site may not ask this server")
        is_page = request.path in ("/", "/ui", _PAGE)
        # A link in a chat may lead to the page, but no other site may make us ask the cluster.
        if not is_page and request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            raise Forbidden("another site may not ask this server")
        if is_page and self._is_secret(request.args.get("secret")):
            response = _to_the_page()
            # With Strict, a link that is clicked in a chat would arrive without it.
            response.set_cookie(
                self._cookie, self._secret, path=_PAGE.rstrip("/"), httponly=True, samesite="Lax"
            )
            return response
        if request.path == "/":
            return _to_the_page()
        if not self._is_secret(request.cookies.get(self._cookie)):
            raise Forbidden(
                "open the link that `nodeagent ui` printed when it started, and then this address again"
            )
        return _to_the_page() if is_page and request.query_string else None

    def _is_secret(self, text: str | None) -> bool:
        return hmac.compare_digest((text or "").encode(), self._secret.encode())


def _to_the_page() -> Response:
    return Response(status=303, headers={"Location": _PAGE, "Cache-Control": "no-store"})
