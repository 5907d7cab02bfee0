"""Builds the endpoints from the settings: each socket, with its gate and its TLS."""

import ipaddress
import logging
import ssl
from collections.abc import Callable
from pathlib import Path

from nodeagent.agent.catalog import CORE_OPERATIONS, OPERATIONS
from nodeagent.agent.frame import Frame
from nodeagent.config.access import is_clear_text_off_loopback
from nodeagent.errors import InputError
from nodeagent.server.access.gate import Gate, LocalGate, OpenGate, digest
from nodeagent.server.access.host_check import HostCheck
from nodeagent.server.access.kubernetes_gate import KubernetesGate
from nodeagent.server.access.permissions import Permissions
from nodeagent.server.access.tls import self_signed_pem, server_context
from nodeagent.server.access.token_file import read_tokens
from nodeagent.server.http.connection import Endpoint
from nodeagent.server.http.sockets import bind, bind_local
from nodeagent.server.operation import Operation
from nodeagent.sources.kube.reviews import Reviews
from nodeagent.sources.reloading import Reloading
from nodeagent.stats.node import node_name

log = logging.getLogger(__name__)

_SHORTEST_SAFE_TOKEN = 16


def open_endpoints(frame: Frame) -> list[Endpoint]:
    """Returns the TCP endpoint, then any Unix socket."""
    settings = frame.settings.access
    gate, tls = _gate(frame), _tls(frame) if settings.uses_tls else None
    is_open_to_browsers = settings.listen.is_loopback and not settings.checks_callers
    check_host = HostCheck(OPERATIONS) if is_open_to_browsers else None
    endpoints = [Endpoint(bind(settings.listen), gate, tls, check_host)]
    if settings.local_socket:
        endpoints.append(Endpoint(bind_local(settings.local_socket), OpenGate()))
    return endpoints


def served_operations(frame: Frame) -> list[Operation]:
    """Returns the operations of the core and of the routes that features have added."""
    return [*CORE_OPERATIONS, *(route.operation for route in frame.routes)]


def _gate(frame: Frame) -> Gate:
    settings = frame.settings.access
    if not settings.checks_callers:
        return OpenGate()
    source = frame.health.source("auth")
    source.ok(settings.auth)
    if settings.auth == "kubernetes":
        if frame.kube is None:
            raise InputError("auth: kubernetes needs an API server; give --kubeconfig, or use --auth token")
        if is_clear_text_off_loopback(frame.kube.server):
            raise InputError(f"auth: kubernetes would send tokens to {frame.kube.server} in clear text")
        reviews = Reviews(frame.kube, node_name(frame.settings.node))
        permissions = Permissions(served_operations(frame))
        return KubernetesGate(reviews, settings.auth_grace_s, source, frame.clock, permissions)
    if path := settings.token_file:
        # Emptying or deleting the file revokes its tokens, so the last good version must not stand.
        nobody = frozenset[bytes]()
        return LocalGate(Reloading([path], lambda: _token_digests(path), source, frame.clock, nobody).current)
    return LocalGate()


def _token_digests(path: Path) -> frozenset[bytes]:
    tokens = read_tokens(path)
    if min(map(len, tokens)) < _SHORTEST_SAFE_TOKEN:
        log.warning("auth: %s holds a token short enough to guess; use `openssl rand -hex 32`", path)
    return frozenset(map(digest, tokens))


def _tls(frame: Frame) -> Callable[[], ssl.SSLContext]:
    settings, pem = frame.settings.access, ""
    if not settings.tls_cert:
        names = [node_name(frame.settings.node)]
        if not ipaddress.ip_address(settings.listen.host).is_unspecified:
            names.append(settings.listen.host)
        pem = self_signed_pem(frame.settings.state_directory() / "tls", names)
    source = frame.health.source("tls")
    source.ok(str(settings.tls_cert or "self-signed"))
    paths = [path for path in (settings.tls_cert, settings.tls_key, settings.client_ca) if path]
    return Reloading(paths, lambda: server_context(settings, pem), source, frame.clock).current
