"""The JSON of /api/v1/usage, and of `nodeagent rightsize`."""

from marshmallow import EXCLUDE, Schema, fields, validate

from nodeagent.features.history.model import Declared
from nodeagent.features.rightsize.model import DEFAULT_SINCE, Histogram, Prices, Usage, UsageReport
from nodeagent.formats.moments import Moment
from nodeagent.formats.wire import Time, WireSchema

_NAME = validate.Length(1, 253)


class CpuHistogramSchema(WireSchema):
    model = Histogram
    idle_s = fields.Float(data_key="idleSeconds", required=True)
    first_bucket = fields.Integer(required=True, validate=validate.Range(0, 1000))
    seconds = fields.List(
        fields.Float(),
        required=True,
        metadata={
            "description": "For each bucket from the first. Bucket n begins at 1e-5 * 1.03^(n-1) cores."
        },
    )


class DeclaredSchema(WireSchema):
    model = Declared
    cpu_request_millicores = fields.Integer()
    cpu_limit_millicores = fields.Integer()
    memory_request_bytes = fields.Integer()
    memory_limit_bytes = fields.Integer()


class ContainerUsageSchema(WireSchema):
    model = Usage
    namespace = fields.String(required=True)
    kind = fields.String(required=True)
    name = fields.String(required=True)
    container = fields.String(required=True)
    first_s = Time(data_key="firstSample", required=True)
    last_s = Time(data_key="lastSample", required=True)
    cpu = fields.Nested(CpuHistogramSchema, required=True)
    start_cpu = fields.Nested(CpuHistogramSchema, required=True)
    newest_pod_s = Time(data_key="newestPodStart", required=True)
    is_sidecar = fields.Boolean(data_key="sidecar")
    declared = fields.Nested(DeclaredSchema)
    pod_level = fields.Nested(DeclaredSchema)
    working_set_peak_bytes = fields.Integer()
    periods = fields.Integer()
    throttled_periods = fields.Integer()
    oom_kills = fields.Integer()
    oom_limit_bytes = fields.Integer()


class HourlyPricesSchema(WireSchema):
    model = Prices
    core_hour_dollars = fields.Float(required=True)
    gib_hour_dollars = fields.Float(required=True)
    estimated = fields.Boolean(required=True)


class UsageReportSchema(WireSchema):
    model = UsageReport
    node = fields.String(required=True)
    first_s = Time(data_key="firstSample", required=True)
    last_s = Time(data_key="lastSample", required=True)
    prices = fields.Nested(HourlyPricesSchema)
    containers = fields.List(
        fields.Nested(ContainerUsageSchema), required=True
    )  # last, because it is streamed


class UsageQuerySchema(Schema):
    class Meta:
        unknown = EXCLUDE

    since = Moment(f"The start, which is widened to its hour. Default: {DEFAULT_SINCE} before the end.")
    until = Moment("The end, likewise. Default: now.")
    namespace = fields.String(validate=_NAME)
    kind = fields.String(validate=_NAME, metadata={"description": "A workload's, in any letter case."})
    name = fields.String(validate=_NAME, metadata={"description": "A workload's."})


class CpuAdviceSchema(WireSchema):
    request_cores = fields.Float()
    limit_cores = fields.Float()
    percentile_cores = fields.Float()
    peak_cores = fields.Float()
    start_peak_cores = fields.Float()
    throttled_ratio = fields.Float()
    recommended_cores = fields.Float()
    recommended_limit_cores = fields.Float()


class MemoryAdviceSchema(WireSchema):
    request_bytes = fields.Integer()
    limit_bytes = fields.Integer()
    peak_bytes = fields.Integer()
    oom_kills = fields.Integer()
    recommended_bytes = fields.Integer()
    recommended_limit_bytes = fields.Integer()


class TooShortSchema(WireSchema):
    namespace = fields.String()
    kind = fields.String()
    name = fields.String()
    container = fields.String()
    covered_s = fields.Float(data_key="coveredSeconds")


class RecommendationSchema(TooShortSchema):
    is_sidecar = fields.Boolean(data_key="sidecar")
    replicas = fields.Float()
    cpu = fields.Nested(CpuAdviceSchema)
    memory = fields.Nested(MemoryAdviceSchema)
    monthly_saving_dollars = fields.Float()
    notes = fields.List(fields.String())
