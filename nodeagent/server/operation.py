"""Describes a route once, for Flask, the landing page and the OpenAPI document."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from flask import Response, request
from marshmallow import Schema, ValidationError
from werkzeug.exceptions import BadRequest

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"


class Permission(Enum):
    """What `--auth kubernetes` asks of a route's caller: access to this subresource of the Node."""

    STATS = "stats"
    METRICS = "metrics"
    PODS = "pods"  # nodes/proxy also gives it, as on the kubelet
    NONE = ""  # for the kubelet's probes, which have no credentials


@dataclass(frozen=True)
class Operation:
    path: str  # in OpenAPI's form: /stats/{pod}/{container}
    summary: str
    content_type: str = JSON
    reply: type[Schema] | None = None
    reply_is_map: bool = False  # an object with a `reply` under each key
    query: type[Schema] | None = None
    body: type[Schema] | None = None
    methods: tuple[str, ...] = ("GET",)
    errors: Mapping[int, str] = field(default_factory=dict)  # each is answered with one line of text
    # A slow route waits its turn for the one thread of the slow lane, where no scrape waits for it. Streamed
    # bodies share that thread, so one must not hold a lock that another needs while it yields.
    is_slow: bool = False
    permission: Permission | None = None  # `nodeagent serve` refuses to start without it
    unfinished: str | None = None  # when it answers 202, with a body like that of a 200

    @property
    def rule(self) -> str:
        """Returns the path in Flask's form, such as /stats/<pod>/<container>."""
        return self.path.replace("{", "<").replace("}", ">")


class Route(NamedTuple):
    """An operation and its view, which gets the path's variables by name and raises werkzeug's errors."""

    operation: Operation
    view: Callable[..., Response]


def load_request(schema: Schema, data: Any = None) -> Any:
    """Loads `data`, or else the query string. A mistake is a 400 that names the key."""
    try:
        return schema.load(request.args.to_dict() if data is None else data)
    except ValidationError as error:
        problems = error.messages_dict.items()
        raise BadRequest(
            "; ".join(f"{key}: {' '.join(map(str, causes))}" for key, causes in problems)
        ) from None
