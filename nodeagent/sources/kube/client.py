"""JSON calls to the API server.

Objects stay as their JSON, because users' JSONPath runs on them and must find fields newer than any model.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import httpx2
import msgspec
from lightkube.core.exceptions import ConfigError

from nodeagent import __version__
from nodeagent.errors import NodeAgentError, describe
from nodeagent.model.cluster import Manifest

DEFAULT_TIMEOUT_S = 10.0
MAX_EVENT_BYTES = 16 << 20  # etcd stores no object over 1.5 MiB by default
_HEADERS = {"User-Agent": f"nodeagent/{__version__}", "Accept": "application/json"}

T = TypeVar("T")


class KubeError(NodeAgentError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if the server gave no answer


class SilentWatchError(KubeError):
    """A watch began, and then nothing came."""


class _Status(msgspec.Struct):
    message: str = ""
    code: int | None = None


class KubeClient:
    """Thread-safe. Every failure is a KubeError."""

    def __init__(self, http: Callable[[], httpx2.Client], namespace: str = "default") -> None:
        """`http` is asked before each request, so that it can renew its credentials."""
        self._http = http
        self.namespace = namespace

    @property
    def server(self) -> str:
        return str(self._http().base_url.copy_with(userinfo=b""))

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        body: Manifest | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> dict[str, Any]:
        with self._answer(method, path, params=params, json=body, timeout=timeout_s) as reply:
            return msgspec.json.decode(reply.read(), type=dict[str, Any])

    def get_as(self, model: type[T], path: str, params: Mapping[str, str]) -> T:
        """The answer, checked against a msgspec type."""
        with self._answer("GET", path, params=params, timeout=DEFAULT_TIMEOUT_S) as reply:
            return msgspec.json.decode(reply.read(), type=model)

    def watch(
        self,
        path: str,
        params: Mapping[str, str],
        silence_s: float,
        on_open: Callable[[], None] = lambda: None,
    ) -> Iterator[dict[str, Any]]:
        """Events until the server ends the watch. `silence_s` without a byte is a SilentWatchError."""
        timeout = httpx2.Timeout(DEFAULT_TIMEOUT_S, read=silence_s)
        with self._answer("GET", path, params={**params, "watch": "true"}, timeout=timeout) as reply:
            on_open()
            try:
                for line in _lines(reply.iter_bytes()):
                    event = msgspec.json.decode(line, type=dict[str, Any])
                    if event.get("type") == "ERROR":
                        status = msgspec.convert(event.get("object"), _Status)
                        raise KubeError(f"the API server ended the watch: {status.message}", status.code)
                    yield event
            except httpx2.ReadTimeout:
                raise SilentWatchError(f"the watch was silent for {silence_s:g} s") from None

    @contextmanager
    def _answer(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        with as_kube_error():
            http = self._http()
            request = http.build_request(method, path, headers=_HEADERS, **options)
            try:
                reply = http.send(request, stream=True)
            except (json.JSONDecodeError, KeyError, TypeError):  # from lightkube, reading a plugin's output
                raise KubeError("the kubeconfig's exec plugin printed no token") from None
            with closing(reply):
                _raise_for_status(reply)
                yield reply


@contextmanager
def as_kube_error() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise KubeError(f"the API server's answer can't be read: {describe(error)}") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, ConfigError, OSError) as error:
        raise KubeError(f"no usable answer from the API server: {describe(error)}") from error


def _lines(chunks: Iterable[bytes]) -> Iterator[bytearray]:
    """Split as bytes: text lines would also break at U+0085, which an annotation may hold."""
    partial = bytearray()
    for chunk in chunks:
        partial += chunk
        if b"\n" in chunk:
            *lines, partial = partial.split(b"\n")
            yield from filter(bytearray.strip, lines)
        if len(partial) > MAX_EVENT_BYTES:
            raise KubeError(f"the API server's answer can't be read: an event over {MAX_EVENT_BYTES} bytes")
    if partial.strip():
        yield partial


def _raise_for_status(reply: httpx2.Response) -> None:
    if reply.is_success:
        return
    try:
        message = msgspec.json.decode(reply.read(), type=_Status).message
    except (msgspec.DecodeError, UnicodeDecodeError):
        message = ""
    message = " ".join(message.split()) or reply.reason_phrase
    raise KubeError(f"the API server answered {reply.status_code}: {message}", reply.status_code)
