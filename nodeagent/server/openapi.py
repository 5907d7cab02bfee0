"""The OpenAPI document, made from the operations and their marshmallow schemas."""

import re
from collections.abc import Iterable
from typing import Any

from nodeagent import __version__
from nodeagent.server.access.gate import OPEN_PATHS
from nodeagent.server.operation import JSON, Operation

_TEXT = {"text/plain": {"schema": {"type": "string"}}}
_SECURITY_SCHEMES = {"token": {"type": "http", "scheme": "bearer"}, "certificate": {"type": "mutualTLS"}}
_REFUSALS = {
    401: "The agent checks callers, and the credentials are missing, wrong or can't be checked",
    403: "The caller's role doesn't cover this route, or the Host header is refused",
    429: "Too many unknown credentials are waiting to be checked",
}
_FULL_QUEUE = 429, "Too many reports and StatsRequests are waiting for their turn"


def describe_api(operations: Iterable[Operation]) -> dict[str, Any]:
    # Imported here because few agents are ever asked for this document.
    from apispec import APISpec
    from apispec.ext.marshmallow import MarshmallowPlugin

    spec = APISpec("nodeagent", __version__, "3.1.0", plugins=[MarshmallowPlugin()])
    for name, scheme in _SECURITY_SCHEMES.items():
        spec.components.security_scheme(name, scheme)
    for operation in operations:
        spec.path(
            operation.path,
            operations={method.lower(): _describe(operation, method) for method in operation.methods},
        )
    return spec.to_dict()


def _describe(operation: Operation, method: str) -> dict[str, Any]:
    parameters: list[dict[str, Any]] = [
        {"in": "path", "name": name, "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    if operation.query:
        parameters.append({"in": "query", "schema": operation.query})
    content = {operation.content_type.partition(";")[0]: {"schema": _reply_schema(operation)}}
    is_open = operation.path in OPEN_PATHS
    errors = dict(operation.errors)
    for status, cause in [*({} if is_open else _REFUSALS).items(), *([_FULL_QUEUE] * operation.is_slow)]:
        errors[status] = f"{errors[status]}. {cause}" if status in errors else cause
    responses = {"200": {"description": operation.summary, "content": content}} | {
        str(status): {"description": cause, "content": _TEXT} for status, cause in sorted(errors.items())
    }
    if operation.unfinished:
        responses["202"] = {"description": operation.unfinished, "content": content}
    described: dict[str, Any] = {
        "summary": operation.summary,
        "parameters": parameters,
        "responses": responses,
    }
    if not is_open:
        # The empty requirement stands for --auth none.
        described["security"] = [*({name: []} for name in _SECURITY_SCHEMES), {}]
    if operation.body and method == "POST":
        described["requestBody"] = {"content": {JSON: {"schema": operation.body}}}
    return described


def _reply_schema(operation: Operation) -> Any:
    if operation.reply is None:
        return {"type": "object" if operation.content_type == JSON else "string"}
    if operation.reply_is_map:  # apispec looks for no schema here, so another operation must give it
        name = operation.reply.__name__.removesuffix("Schema")
        return {"type": "object", "additionalProperties": {"$ref": f"#/components/schemas/{name}"}}
    return operation.reply
