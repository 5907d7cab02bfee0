"""How the views reach a running agent."""

import functools
import os
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import click

from nodeagent.config.access import is_clear_text_off_loopback
from nodeagent.errors import InputError, NodeAgentError, describe
from nodeagent.server.client_side import bearer_headers, client_context
from nodeagent.server.pem import load_pair

if TYPE_CHECKING:
    from marshmallow import Schema

DEFAULT_ADDRESS = "127.0.0.1:10355"
DEFAULT_SOCKET = "/run/nodeagent/agent.sock"  # where the DaemonSet and the systemd unit put it
_UNIX = "unix://"
_TIMEOUT_S = 30
_HINTS = {
    401: "give --token-file, or --cert and --key",
    403: "bind the ClusterRole nodeagent-reader to that user",
}


class AgentUnreachableError(NodeAgentError):
    """Nothing answered at the agent's address."""


class Credentials(NamedTuple):
    token_file: Path | None = None
    tls: ssl.SSLContext | None = None


class RemoteAgent:
    def __init__(self, url: str, credentials: Credentials | None = None, *, is_default: bool = False) -> None:
        if not url.startswith(_UNIX) and "@" in url:  # errors repeat the URL
            raise InputError("--agent: the URL holds a user or a password; give --token-file instead")
        self._credentials = credentials = credentials or Credentials()
        self.is_default = is_default  # the user named no agent
        try:
            needs_tls = credentials.token_file and is_clear_text_off_loopback(f"http://{url}")
            scheme = "https" if credentials.tls or needs_tls else "http"
            self.url = (url if "://" in url else f"{scheme}://{url}").rstrip("/")
            self._socket = self.url.removeprefix(_UNIX) if self.url.startswith(_UNIX) else None
            parts = urlsplit(self.url)
            if not self._socket and (not parts.hostname or parts.port == 0):
                raise ValueError(f"expected a URL such as https://{DEFAULT_ADDRESS}")
            if credentials.token_file and not self._socket and is_clear_text_off_loopback(self.url):
                raise InputError(f"--agent: {self.url} would get the token in clear text; use https://")
        except ValueError as error:
            raise InputError(f"--agent: {url}: {describe(error)}") from None

    def get_report(self, name: str, schema: "Schema", params: Mapping[str, str] | None = None) -> Any:
        """What `schema` loads from /api/v1/NAME."""
        from marshmallow import ValidationError

        try:
            return schema.load(self.get_json(f"/api/v1/{name}", params))
        except ValidationError:
            raise NodeAgentError(f"{self.url} gave no {name} report that this version can read") from None

    def get_json(self, path: str, params: Mapping[str, str] | None = None) -> Any:
        reply = self._get(path, params)
        if not reply.is_success:
            hint = f"; {_HINTS[reply.status_code]}" if reply.status_code in _HINTS else ""
            raise NodeAgentError(f"{self.url} answered {reply.status_code}: {reply.text.strip()[:200]}{hint}")
        try:
            return reply.json()
        except ValueError:
            raise NodeAgentError(f"{self.url} is not a nodeagent: its answer is not JSON") from None

    def _get(self, path: str, params: Mapping[str, str] | None) -> Any:
        import httpx2

        token_file, tls = self._credentials
        headers = bearer_headers(token_file)
        transport = httpx2.HTTPTransport(verify=tls or True, uds=self._socket)
        url = ("http://localhost" if self._socket else self.url) + path
        try:
            with httpx2.Client(transport=transport, timeout=_TIMEOUT_S, trust_env=False) as client:
                return client.get(url, params=params, headers=headers)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError) as error:
            raise InputError(f"--agent: {self.url}: {describe(error)}") from None
        except httpx2.HTTPError as error:
            raise self._failure(error) from None

    def _failure(self, error: BaseException) -> NodeAgentError:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return NodeAgentError(
                f"{self.url}: its certificate is not trusted ({cause.verify_message}); "
                "give --ca, or --insecure-skip-tls-verify"
            )
        if cause:
            return NodeAgentError(f"{self.url}: TLS failed: {describe(cause)}")
        return AgentUnreachableError(f"no agent answers at {self.url}: {describe(error)}")


def _default_agent(credentials: Credentials) -> RemoteAgent:
    """The local socket needs no credentials, so it serves unless some were given or it is not ours."""
    socket = os.environ.get("NODEAGENT_LOCAL_SOCKET") or DEFAULT_SOCKET
    is_usable = not any(credentials) and os.access(socket, os.W_OK)
    return RemoteAgent(_UNIX + socket if is_usable else DEFAULT_ADDRESS, credentials, is_default=True)


def _tls_context(
    ca: Path | None, cert: Path | None, key: Path | None, insecure: bool
) -> ssl.SSLContext | None:
    if key and not cert:
        raise InputError("--key: give --cert too")
    if ca and insecure:
        raise InputError("--ca: give either it or --insecure-skip-tls-verify")
    if not (ca or cert or insecure):
        return None
    context = client_context(ca, verify=not insecure)
    if cert:
        load_pair(context, cert, key or cert)
    return context


def _file_option(name: str, help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(name, metavar="FILE", type=Path, help=help)


def with_agents(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --agent, which may be repeated, with the flags for credentials. It passes `agents`."""

    @click.option(
        "--agent",
        "urls",
        metavar="URL",
        multiple=True,
        help=f"[default: {_UNIX}{DEFAULT_SOCKET} if it is there, else {DEFAULT_ADDRESS}]",
    )
    @_file_option("--token-file", "Send the first bearer token in this file.")
    @_file_option("--ca", "Trust this CA, or this self-signed certificate.")
    @_file_option("--cert", "Present this client certificate.")
    @_file_option("--key", "The key of --cert, unless that file holds it.")
    @click.option("--insecure-skip-tls-verify", "insecure", is_flag=True, help="Trust any certificate.")
    @functools.wraps(command)
    def run(urls: tuple[str, ...], token_file: Path | None, **arguments: Any) -> Any:
        tls = _tls_context(*(arguments.pop(name) for name in ("ca", "cert", "key", "insecure")))
        credentials = Credentials(token_file, tls)
        agents = [RemoteAgent(url, credentials) for url in urls] or [_default_agent(credentials)]
        return command(agents=agents, **arguments)

    return run


def with_agent(command: Callable[..., Any]) -> Callable[..., Any]:
    """As `with_agents`, for a view of one node: it passes `agent`."""

    @with_agents
    @functools.wraps(command)
    def run(agents: list[RemoteAgent], **arguments: Any) -> Any:
        if len(agents) > 1:
            raise InputError("--agent: this view shows one node; give one URL")
        return command(agent=agents[0], **arguments)

    return run
