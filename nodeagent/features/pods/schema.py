"""The JSON shape of /api/v1/pods."""

from marshmallow import fields

from nodeagent.features.pods.model import NamedUse, PodReport, PodUse, Use
from nodeagent.formats.wire import Time, WireSchema


class UseSchema(WireSchema):
    model = Use
    cpu_cores = fields.Float()
    cpu_request_cores = fields.Float()
    cpu_limit_cores = fields.Float()
    cpu_history_cores = fields.List(fields.Float())
    throttled_ratio = fields.Float()
    working_set_bytes = fields.Integer()
    memory_peak_bytes = fields.Integer()
    memory_request_bytes = fields.Integer()
    memory_limit_bytes = fields.Integer()
    anon_bytes = fields.Integer()
    cache_bytes = fields.Integer()
    tmpfs_bytes = fields.Integer()
    kernel_bytes = fields.Integer()
    oom_kills = fields.Integer()
    ephemeral_bytes = fields.Integer()
    ephemeral_limit_bytes = fields.Integer()
    disk_bytes = fields.Integer()
    receive_bytes_per_s = fields.Float(data_key="receiveBytesPerSecond")
    transmit_bytes_per_s = fields.Float(data_key="transmitBytesPerSecond")
    read_bytes_per_s = fields.Float(data_key="readBytesPerSecond")
    write_bytes_per_s = fields.Float(data_key="writeBytesPerSecond")
    cpu_pressure_ratio = fields.Float()
    memory_pressure_ratio = fields.Float()
    io_pressure_ratio = fields.Float()


class NamedUseSchema(WireSchema):
    model = NamedUse
    name = fields.String(required=True)
    use = fields.Nested(UseSchema, required=True)


class PodUseSchema(WireSchema):
    model = PodUse
    namespace = fields.String(required=True)
    name = fields.String(required=True)
    uid = fields.String(required=True)
    qos_class = fields.String()
    workload_kind = fields.String()
    workload_name = fields.String()
    finished = fields.Boolean()
    use = fields.Nested(UseSchema, required=True)
    containers = fields.List(fields.Nested(NamedUseSchema), required=True)


class PodReportSchema(WireSchema):
    model = PodReport
    node = fields.String(required=True)
    time_s = Time(required=True, data_key="time")
    use = fields.Nested(UseSchema, required=True)
    pods = fields.List(fields.Nested(PodUseSchema), required=True)
    cgroups = fields.List(fields.Nested(NamedUseSchema), required=True)
