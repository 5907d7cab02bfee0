"""The JSON of /api/v1/history and /api/v1/history/pods, and their queries."""

from typing import Any

from marshmallow import ValidationError, fields, validate, validates_schema

from nodeagent.config.declare import duration_s
from nodeagent.features.events.schema import EventSchema
from nodeagent.features.history.model import Gap, History, Point, RecordedPod, RecordedPods
from nodeagent.formats.moments import Moment
from nodeagent.formats.pod_query import PodQuerySchema
from nodeagent.formats.wire import Time, WireSchema

parse_step_s = duration_s("100ms", "400d")
_NAME = validate.Length(1, 253)


class PointSchema(WireSchema):
    model = Point
    time_s = Time(required=True, data_key="time")
    cpu_cores = fields.Float()
    cpu_peak_cores = fields.Float()
    cpu_request_cores = fields.Float()
    cpu_limit_cores = fields.Float()
    throttled_ratio = fields.Float()
    working_set_bytes = fields.Integer()
    working_set_peak_bytes = fields.Integer()
    anon_bytes = fields.Integer()
    cache_bytes = fields.Integer()
    memory_request_bytes = fields.Integer()
    memory_limit_bytes = fields.Integer()
    disk_bytes = fields.Integer()
    ephemeral_bytes = fields.Integer()
    ephemeral_limit_bytes = fields.Integer()
    disk_capacity_bytes = fields.Integer()
    read_bytes_per_s = fields.Float(data_key="readBytesPerSecond")
    write_bytes_per_s = fields.Float(data_key="writeBytesPerSecond")
    receive_bytes_per_s = fields.Float(data_key="receiveBytesPerSecond")
    transmit_bytes_per_s = fields.Float(data_key="transmitBytesPerSecond")
    cpu_pressure_ratio = fields.Float()
    memory_pressure_ratio = fields.Float()
    io_pressure_ratio = fields.Float()
    restarts = fields.Integer()
    oom_kills = fields.Integer()
    cpu_total_s = fields.Float(data_key="cpuTotalSeconds")
    memory_peak_bytes = fields.Integer()


class GapSchema(WireSchema):
    model = Gap
    start_s = Time(required=True, data_key="start")
    end_s = Time(required=True, data_key="end")


class HistorySchema(WireSchema):
    model = History
    node = fields.String(required=True)
    namespace = fields.String()
    pod = fields.String()
    container = fields.String()
    since_s = Time(required=True, data_key="since")
    until_s = Time(required=True, data_key="until")
    step_s = fields.Float(required=True, data_key="stepSeconds")
    gaps = fields.List(fields.Nested(GapSchema), required=True)
    events = fields.List(fields.Nested(EventSchema), required=True)
    omitted_events = fields.Integer(metadata={"description": "Older events, beyond the newest 200."})
    points = fields.List(fields.Nested(PointSchema), required=True)  # last, because it is streamed


class RecordedPodSchema(WireSchema):
    model = RecordedPod
    namespace = fields.String(required=True)
    name = fields.String(required=True)
    uid = fields.String(required=True)
    first_seen_s = Time(required=True, data_key="firstSeen")


class RecordedPodsSchema(WireSchema):
    model = RecordedPods
    node = fields.String(required=True)
    pods = fields.List(fields.Nested(RecordedPodSchema), required=True)  # last, because it is streamed


class _Step(fields.Field[float]):
    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> float:
        try:
            return parse_step_s(str(value))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class RecordedPodsQuerySchema(PodQuerySchema):
    namespace = fields.String(validate=_NAME)
    pod = fields.String(
        validate=_NAME, metadata={"description": "NAMESPACE/NAME, or a name with `namespace`."}
    )
    since = Moment("The start. Default: that of the recording.")
    until = Moment("The end. Default: now.")

    @validates_schema
    def _check_names(self, data: dict[str, Any], **options: Any) -> None:
        for key, needed in (("pod", "namespace"), ("container", "pod")):
            if key in data and needed not in data:
                raise ValidationError(f"give {needed} too", key)


class HistoryQuerySchema(RecordedPodsQuerySchema):
    container = fields.String(validate=_NAME, metadata={"description": "One of the pod's containers."})
    since = Moment("The start. Default: an hour before the end.")
    step = _Step(
        metadata={"type": "string", "description": "Such as 5s. Default: what gives at most 1,500 points."}
    )

    @validates_schema
    def _check_pod(self, data: dict[str, Any], **options: Any) -> None:
        if "namespace" in data and "pod" not in data:
            raise ValidationError("give pod too, or neither for the node", "namespace")
