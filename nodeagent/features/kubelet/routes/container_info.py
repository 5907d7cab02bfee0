"""The StatsRequest routes, which the kubelet served until 1.20."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from flask import Response, request
from werkzeug.exceptions import BadRequest, NotFound, TooManyRequests

from nodeagent.features.kubelet.container_json import ContainerInfoEncoder
from nodeagent.formats.container_info import ContainerInfoSchema, StatsRequestSchema
from nodeagent.model.container_info import (
    BadCgroupError,
    BusyError,
    StatsProvider,
    StatsRequest,
    StreamingStatsProvider,
    UnknownContainerError,
)
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import streamed

_ERRORS = {
    400: "Bad JSON, a bad value, too long a range, or a path that leaves the cgroup tree",
    404: "No such pod, UID, container or cgroup",
    413: "The body is too large",
    429: "The cgroups could not be read in time",
}


def _operation(path: str, summary: str, *, is_map: bool = False) -> Operation:
    schema = StatsRequestSchema
    return Operation(
        path,
        summary,
        JSON,
        ContainerInfoSchema,
        is_map,
        schema,
        schema,
        ("GET", "POST"),
        _ERRORS,
        is_slow=True,
        permission=Permission.STATS,
    )


ROOT = _operation("/stats/", "The recent samples of the root cgroup")
CGROUP = _operation("/stats/container", "The recent samples of any cgroup, by path", is_map=True)
BY_NAME = _operation("/stats/{pod}/{container}", "The recent samples of a container in the namespace default")
BY_UID = _operation("/stats/{namespace}/{pod}/{uid}/{container}", "The recent samples of a container")
OPERATIONS = (ROOT, CGROUP, BY_NAME, BY_UID)


def routes(provider: StatsProvider) -> list[Route]:
    encoder = ContainerInfoEncoder()

    # None of these is a generator, so that each raises its errors before the reply starts.
    def root(asked: StatsRequest) -> Iterator[bytes]:
        return encoder.encode(provider.get_raw_container_info("/", asked, False)["/"])

    def cgroup(asked: StatsRequest) -> Iterator[bytes]:
        arguments = asked.container_name, asked, asked.subcontainers
        if isinstance(provider, StreamingStatsProvider):
            return encoder.encode_map(provider.iter_raw_container_info(*arguments))
        return encoder.encode_map(provider.get_raw_container_info(*arguments).items())

    def of_pod(
        asked: StatsRequest, pod: str, container: str, namespace: str = "default", uid: str | None = None
    ) -> Iterator[bytes]:
        # First, so that the error names what was asked for even if a part of it has an underscore.
        if "_" in pod + namespace or None in (asked.start_s, asked.end_s):  # else it may be a recorded pod
            provider.get_pod_by_name(namespace, pod)
        return encoder.encode(provider.get_container_info(f"{pod}_{namespace}", uid, container, asked))

    answers: list[tuple[Operation, Callable[..., Iterator[bytes]]]]
    answers = [(ROOT, root), (CGROUP, cgroup), (BY_NAME, of_pod), (BY_UID, of_pod)]
    return [Route(operation, _view(answer)) for operation, answer in answers]


def _view(answer: Callable[..., Iterator[bytes]]) -> Callable[..., Response]:
    schema = StatsRequestSchema()

    def view(**path_variables: str) -> Response:
        asked = load_request(schema, request.args.to_dict() | _json_body())
        try:
            return streamed(answer(asked, **path_variables), JSON)
        except UnknownContainerError as error:
            raise NotFound(str(error)) from None
        except BadCgroupError as error:
            raise BadRequest(str(error)) from None
        except BusyError as error:
            raise TooManyRequests(str(error), retry_after=1) from None

    return view


def _json_body() -> dict[str, Any]:
    """Returns the body's JSON object, whatever its Content-Type, because `curl -d` calls it a form."""
    raw = request.get_data()
    try:
        text = raw.decode(json.detect_encoding(raw)).strip()
        return (msgspec.json.decode(text, type=dict[str, Any] | None) or {}) if text else {}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRequest(f"the body is not a JSON object: {error}") from None
