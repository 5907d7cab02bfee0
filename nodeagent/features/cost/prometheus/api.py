"""Range queries to a Prometheus, or to anything with its API."""

from collections.abc import Sequence
from urllib.parse import urlencode, urlsplit

import msgspec

from nodeagent.client.fan_out import Access, Cause, Failure, Request, fetch_all
from nodeagent.config.access import is_clear_text_off_loopback
from nodeagent.errors import InputError, NodeAgentError

_MAX_BODY_BYTES = 256 * 2**20
# Prometheus 2 lists these remarks among its warnings, though the result is whole.
_INFO_PREFIX = "PromQL info:"


class Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, float]]


class _Data(msgspec.Struct):
    result: list[Series]


class _Answer(msgspec.Struct):
    data: _Data
    warnings: list[str] = []


_decode = msgspec.json.Decoder(_Answer, strict=False).decode  # a sample's value is a string


class Prometheus:
    def __init__(self, url: str, access: Access, timeout_s: float) -> None:
        """Raises InputError for a URL that is malformed, or that would expose a secret."""
        if "@" in url:  # errors repeat the URL
            raise InputError("--prometheus: the URL holds a user or a password; give --token-file instead")
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            parts = urlsplit(self.url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or parts.query or parts.fragment:
            raise InputError(f"--prometheus: {url[:200]!r} is not a URL such as http://127.0.0.1:9090")
        if access.token_file and is_clear_text_off_loopback(self.url):
            raise InputError(f"--prometheus: {url} would get the token in clear text; use https://")
        self._access = access
        self._timeout_s = timeout_s

    def query(self, queries: Sequence[tuple[str, int]], after_s: int, until_s: int) -> list[list[Series]]:
        """Evaluates each query at every one of its steps after `after_s`. Raises NodeAgentError."""
        requests = []
        for query, step_s in queries:
            parameters = {"query": query, "start": after_s + step_s, "end": until_s, "step": step_s}
            requests.append(Request(f"{self.url}/api/v1/query_range?{urlencode(parameters)}", self._access))
        replies = fetch_all(requests, self._timeout_s, max_body_bytes=_MAX_BODY_BYTES)
        return [self._series(replies[request]) for request in requests]

    def _series(self, reply: bytes | Failure) -> list[Series]:
        if isinstance(reply, Failure):
            hint = "; give --ca, or --insecure-skip-tls-verify" if reply.cause is Cause.UNTRUSTED else ""
            raise NodeAgentError(f"{self.url}: {reply.problem}{hint}")
        try:
            answer = _decode(reply)
        except (msgspec.DecodeError, RecursionError):
            raise NodeAgentError(f"{self.url} is not a Prometheus: its answer is no query's result") from None
        # That is how Thanos and remote read report a partial answer.
        if warnings := [warning for warning in answer.warnings if not warning.startswith(_INFO_PREFIX)]:
            raise NodeAgentError(f"{self.url} gave only a part of the costs: {warnings[0]}")
        return answer.data.result
