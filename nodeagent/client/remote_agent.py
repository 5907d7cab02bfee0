"""Asks running agents for their reports, and says what to do when one can't be asked."""

import contextlib
import functools
import ipaddress
import json
import ssl
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from nodeagent.client.fan_out import Access, Cause, Failure, Request, fetch_all, fetch_one, missing_thing
from nodeagent.client.fleet import NoReportError
from nodeagent.config.access import is_clear_text_off_loopback
from nodeagent.errors import InputError, NodeAgentError, describe
from nodeagent.sources.tls import new_client_context

if TYPE_CHECKING:
    from marshmallow import Schema

DEFAULT_PORT = 10355
DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"
UNIX_SCHEME = "unix://"
_SILENCE_S = 30
_TIMEOUT_S = 300
_MAX_BODY_BYTES = 512 * 2**20
_HINTS: Mapping[int | None, str] = {
    401: "give --token-file, or --cert and --key",
    403: "bind the ClusterRole nodeagent-reader to that user",
    404: "it may be an older nodeagent, or another program",
}


class AgentUnreachableError(NodeAgentError):
    """Nothing answered at the agent's address."""


class NoAgentError(AgentUnreachableError):
    """Nothing listens at the agent's address."""


class Credentials(NamedTuple):
    token_file: Path | None = None
    tls: ssl.SSLContext | None = None


class RemoteAgent:
    def __init__(self, url: str, credentials: Credentials | None = None, *, is_default: bool = False) -> None:
        """Prepares to ask the agent at `url`.

        That is a URL, `unix://PATH`, `HOST:PORT`, or a host, which gets the agent's default port.
        """
        if not url.startswith(UNIX_SCHEME) and "@" in url:  # errors repeat the URL
            raise InputError("--agent: the URL holds a user or a password; give --token-file instead")
        self._credentials = credentials = credentials or Credentials()
        self.is_default = is_default  # the user named no agent
        self.timeout_s: float = _TIMEOUT_S
        try:
            self.url = (url if "://" in url else _url_of_address(url, credentials)).rstrip("/")
            self._socket = self.url.removeprefix(UNIX_SCHEME) if self.url.startswith(UNIX_SCHEME) else None
            if not self._socket:
                _check_network_url(self.url, credentials)
        except ValueError as error:
            raise InputError(f"--agent: {url}: {describe(error)}") from None

    def get_report(self, name: str, schema: "Schema", params: Mapping[str, str] | None = None) -> Any:
        """Returns what `schema` loads from /api/v1/NAME. Raises NodeAgentError."""
        from marshmallow import ValidationError

        try:
            return schema.load(self.get_json(f"/api/v1/{name}", params))
        except ValidationError:
            raise NodeAgentError(f"{self.url} gave no {name} report that this version can read") from None

    def get_json(self, path: str, params: Mapping[str, str] | None = None) -> Any:
        """Returns the JSON that the agent serves at `path`. Raises NodeAgentError."""
        request = self._request(path, params)
        replies = fetch_all([request], self.timeout_s, silence_s=_SILENCE_S, max_body_bytes=_MAX_BODY_BYTES)
        return self._decode(replies[request])

    async def fetch(self, path: str, params: Mapping[str, str]) -> bytes | Failure:
        """Returns the body at `path`, or why there is none. The caller limits the time that it takes."""
        return await fetch_one(self._request(path, params), _SILENCE_S, _MAX_BODY_BYTES)

    def _request(self, path: str, params: Mapping[str, str] | None) -> Request:
        token_file, tls = self._credentials
        query = f"?{urlencode(params, errors='surrogateescape')}" if params else ""
        url = ("http://localhost" if self._socket else self.url) + path + query
        return Request(url, Access(tls or _default_trust(), token_file, unix_socket=self._socket))

    def _decode(self, reply: bytes | Failure) -> Any:
        if isinstance(reply, Failure):
            raise self.error_for(reply)
        try:
            return json.loads(reply)
        except (ValueError, RecursionError):
            raise NodeAgentError(f"{self.url} is not a nodeagent: its answer is not JSON") from None

    def error_for(self, failure: Failure) -> NodeAgentError:
        problem = f"{self.url}: {failure.problem}"
        match failure.cause:
            case Cause.BAD_URL:
                return InputError(f"--agent: {problem}")
            case Cause.BAD_TOKEN_FILE:
                return InputError(failure.problem)
            case Cause.NOBODY_LISTENS:
                return NoAgentError(f"no agent answers at {problem}")
            case Cause.NO_ANSWER:
                return AgentUnreachableError(f"no agent answers at {problem}")
            case Cause.UNTRUSTED:
                return NodeAgentError(f"{problem}; give --ca, or --insecure-skip-tls-verify")
        if failure.status == HTTPStatus.NOT_FOUND and (missing := missing_thing(failure.problem)):
            return NoReportError("no_data", missing)
        hint = _HINTS.get(failure.status)
        return NodeAgentError(f"{problem}; {hint}" if hint else problem)


def _url_of_address(address: str, credentials: Credentials) -> str:
    """Adds the scheme that the credentials call for, and the default port if the address has none."""
    host, slash, path = address.partition("/")
    with contextlib.suppress(ValueError):
        host = f"[{ipaddress.IPv6Address(host)}]"
    if not host.rpartition("]")[2].partition(":")[2]:
        host = f"{host.removesuffix(':')}:{DEFAULT_PORT}"
    needs_tls = credentials.tls or (credentials.token_file and is_clear_text_off_loopback(f"http://{host}"))
    return f"{'https' if needs_tls else 'http'}://{host}{slash}{path}"


def _check_network_url(url: str, credentials: Credentials) -> None:
    """Raises ValueError for a malformed URL, and InputError for one that would expose the token."""
    parts = urlsplit(url)
    if parts.netloc.count(":") > 1 and "[" not in parts.netloc:
        raise ValueError(f"write an IPv6 address in brackets, such as [::1]:{DEFAULT_PORT}")
    if not parts.hostname or parts.port == 0:
        raise ValueError(f"expected a URL such as https://{DEFAULT_ADDRESS}")
    if credentials.token_file and is_clear_text_off_loopback(url):
        raise InputError(f"--agent: {url} would get the token in clear text; use https://")


@functools.cache
def _default_trust() -> ssl.SSLContext:
    """Returns one context that trusts the public CAs, since loading them for each agent would be slow."""
    return new_client_context()
