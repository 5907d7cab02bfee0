"""Costs as JSON: the report that `/api/v1/cost` serves, and kostanza's CostData."""

from collections.abc import Iterator

import msgspec
from marshmallow import fields, validate

from nodeagent.features.cost.breakdown import Breakdown
from nodeagent.features.cost.claims import ClaimSpan
from nodeagent.features.cost.items import CostData
from nodeagent.features.cost.report import CostReport, CostRow, Coverage, Gap, PagedReport, Unanswered
from nodeagent.formats.wire import Time, WireSchema


def _about(description: str) -> dict[str, str]:
    return {"description": description}


class CostBreakdownSchema(WireSchema):
    model = Breakdown

    cpu_microcents = fields.Integer(required=True)
    memory_microcents = fields.Integer(required=True)
    gpu_microcents = fields.Integer(required=True)
    requested_core_hours = fields.Float()
    used_core_hours = fields.Float()
    charged_core_hours = fields.Float(metadata=_about("What the strategy charges for."))
    requested_gib_hours = fields.Float()
    used_gib_hours = fields.Float()
    charged_gib_hours = fields.Float()
    charged_gpu_hours = fields.Float()


class CostClaimSchema(WireSchema):
    model = ClaimSpan

    volume = fields.String(required=True, metadata=_about("The PersistentVolume's name."))
    claim = fields.String(required=True, metadata=_about("NAMESPACE/NAME."))
    storage_class = fields.String(required=True)
    size_bytes = fields.Integer(required=True)
    start_s = Time(precise=True, data_key="start", required=True)
    end_s = Time(precise=True, data_key="end", required=True)
    keys = fields.List(fields.String(), required=True, metadata=_about("Of the row that pays for it."))
    microcents_per_month = fields.Integer(metadata=_about("Absent if its class has no price."))
    microcents = fields.Integer(dump_only=True)


class CostRowSchema(WireSchema):
    model = CostRow

    name = fields.String(required=True)
    microcents = fields.Integer(required=True, metadata=_about("Millionths of a cent."))
    dollars = fields.Float(dump_only=True)
    monthly_dollars = fields.Float(required=True, metadata=_about("The billed time's rate, over 730 hours."))
    waste_microcents = fields.Integer(metadata=_about("Requested and not used; the usage strategy only."))
    waste_dollars = fields.Float(dump_only=True)
    keys = fields.List(fields.String(), metadata=_about("Its value for each key, if `by` has several."))
    breakdown = fields.Nested(CostBreakdownSchema, metadata=_about("Absent if some of the cost has none."))
    storage_microcents = fields.Integer(metadata=_about("Of claims. It is no part of `microcents`."))
    storage_gib_hours = fields.Float()


class CostGapSchema(WireSchema):
    model = Gap

    start_s = Time(precise=True, data_key="start", required=True)
    end_s = Time(precise=True, data_key="end", required=True)


class CostCoverageSchema(WireSchema):
    model = Coverage

    node = fields.String(required=True)
    ledger_id = fields.String(metadata=_about("Absent while the agent has had nothing to bill."))
    start_s = Time(precise=True, data_key="start")
    end_s = Time(precise=True, data_key="end")
    billed_s = fields.Float(data_key="billedSeconds", required=True)
    gap_s = fields.Float(data_key="gapSeconds", required=True, metadata=_about("Time that was not billed."))
    gaps = fields.List(fields.Nested(CostGapSchema), metadata=_about("The latest 100."))
    problems = fields.List(fields.String())


class UnansweredAgentSchema(WireSchema):
    model = Unanswered

    agent = fields.String(required=True)
    error = fields.String(required=True)


class CostReportSchema(WireSchema):
    model = CostReport

    strategy = fields.String(required=True)
    by = fields.String(required=True)
    estimated = fields.Boolean(required=True, metadata=_about("Some of it was priced at default rates."))
    total = fields.Nested(CostRowSchema, required=True)
    rows = fields.List(fields.Nested(CostRowSchema), required=True)
    nodes = fields.List(fields.Nested(CostCoverageSchema), required=True, validate=validate.Length(min=1))
    unanswered = fields.List(
        fields.Nested(UnansweredAgentSchema), metadata=_about("Filled by `cost report`.")
    )
    from_s = Time(data_key="from")
    to_s = Time(data_key="to")
    keys = fields.List(fields.String(), metadata=_about("The parts of `by`, if it has several."))
    claims = fields.List(
        fields.Nested(CostClaimSchema),
        metadata=_about("To add up nodes, count each moment of a volume once."),
    )
    format_1_until_s = Time(data_key="format1Until")
    unlabelled_microcents = fields.Integer(
        metadata=_about("Left out by the selector, because the pods' labels are unknown.")
    )
    notes = fields.List(fields.String(), metadata=_about("Filled by `cost report --prometheus`."))


class CostDataSchema(WireSchema):
    kind = fields.String(data_key="Kind")
    strategy = fields.String(data_key="Strategy")
    microcents = fields.Integer(data_key="Value")
    dimensions = fields.Dict(attribute="dimensions_by_name", data_key="Dimensions")
    end_s = Time(precise=True, data_key="EndTime")


class CostMessageSchema(CostDataSchema):
    start_s = Time(precise=True, data_key="StartTime")
    node = fields.String(data_key="Node")


_MESSAGE = CostMessageSchema()
_REPORT = CostReportSchema()
_ROW = CostRowSchema()


def encode_report(report: PagedReport) -> Iterator[bytes]:
    """Yields the report's JSON, a page of rows at a time."""
    # No string can hold this key, since the quotes in a string are escaped.
    before, rows_key, after = _REPORT.to_json(report.outline).partition(b'"rows":[')
    yield before + rows_key
    separator, dump = b"", _ROW.planned_dump
    for page in report.pages:
        yield separator + msgspec.json.encode(list(map(dump, page)))[1:-1]
        separator = b","
    yield after


def encode_message(data: CostData, message_id: str) -> bytes:
    return msgspec.json.encode(_MESSAGE.planned_dump(data) | {"ID": message_id})
