"""Serves /api/v1/cost."""

from collections.abc import Callable
from typing import Any

from flask import Response
from marshmallow import EXCLUDE, Schema, ValidationError, fields
from werkzeug.exceptions import BadRequest, ServiceUnavailable

from nodeagent.client.pod_choice import object_name
from nodeagent.errors import InputError
from nodeagent.features.cost.days import Days
from nodeagent.features.cost.grouping import Choice
from nodeagent.features.cost.labels import parse_selector
from nodeagent.features.cost.ledger.books import ReportError
from nodeagent.features.cost.pricing.strategies import strategy_name
from nodeagent.features.cost.report import Reporter
from nodeagent.features.cost.schema import CostReportSchema, encode_report
from nodeagent.features.cost.settings import parse_span_s
from nodeagent.formats.moments import Moment
from nodeagent.server.operation import JSON, Operation, Permission, Route, load_request
from nodeagent.server.replies import streamed


class _Parsed(fields.Field[Any]):
    def __init__(self, key: str, parse: Callable[[str], Any], description: str, default: str = "") -> None:
        metadata = {"type": "string", "description": description} | ({"default": default} if default else {})
        options: dict[str, Any] = {"load_default": lambda: parse(default)} if default else {}
        super().__init__(data_key=key, metadata=metadata, **options)
        self._parse = parse

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            raise ValidationError(str(error)) from None


class CostQuerySchema(Schema):
    class Meta:
        unknown = EXCLUDE

    since_s = _Parsed("since", parse_span_s, "How long before `to` it begins, if there is no `from`.", "24h")
    from_s = Moment("The start, which is moved back to a whole hour.", data_key="from")
    to_s = Moment("The end, which is moved on to a whole hour. The default is now.", data_key="to")
    by = _Parsed(
        "by",
        str,
        "One or more of namespace, workload, pod, node, day, label:KEY, namespace-label:KEY and the "
        "pricing file's dimensions, with commas between them.",
        "namespace",
    )
    strategy = _Parsed("strategy", strategy_name, "usage, cpu, memory, gpu, weighted or node.", "usage")
    namespace = _Parsed("namespace", object_name, "Only this namespace's pods.")
    selector = _Parsed("selector", parse_selector, "Only the pods that had these labels, as in kubectl.")
    days = _Parsed(
        "utcOffsets",
        Days.parse,
        "The zone of `day`: minutes east of UTC, and then each change, as in 60,2026-03-29T01:00:00Z,120.",
        "0",
    )


COST = Operation(
    "/api/v1/cost",
    "What this node's pods have cost, from the ledger",
    reply=CostReportSchema,
    query=CostQuerySchema,
    is_slow=True,
    errors={400: "A parameter is wrong", 503: "The ledger can't be read"},
    permission=Permission.STATS,
)
OPERATIONS = (COST,)


def routes(reporter: Reporter) -> list[Route]:
    query = CostQuerySchema()

    def cost() -> Response:
        asked, now_s = load_request(query), reporter.now_s()
        since_s, by, strategy = (asked.pop(name) for name in ("since_s", "by", "strategy"))
        asked |= {name: asked[name].at(now_s) for name in ("from_s", "to_s") if name in asked}
        try:
            report = reporter.paged_report(since_s, by, strategy, Choice(**asked))
        except InputError as error:
            raise BadRequest(str(error)) from None
        except ReportError as error:
            raise ServiceUnavailable(str(error)) from None
        response = streamed(encode_report(report), JSON)
        response.call_on_close(report.close)
        return response

    return [Route(COST, cost)]
