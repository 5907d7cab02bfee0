"""The JSON shape of /api/v1/why."""

from marshmallow import fields

from nodeagent.features.why.model import CAUSES, Finding, Process, Unchecked, Verdict
from nodeagent.formats.wire import Time, WireSchema


class FindingSchema(WireSchema):
    model = Finding
    cause = fields.String(required=True, metadata={"description": f"One of {', '.join(CAUSES)}."})
    container = fields.String()
    summary = fields.String(required=True)
    evidence = fields.List(fields.String(), required=True)
    remedy = fields.String(required=True)
    strength = fields.Float(required=True)


class UncheckedSchema(WireSchema):
    model = Unchecked
    subjects = fields.List(fields.String(), required=True)
    reason = fields.String(required=True)


class ProcessSchema(WireSchema):
    model = Process
    pid = fields.Integer(required=True)
    name = fields.String(required=True)
    container = fields.String(required=True)
    state = fields.String()
    threads = fields.Integer()
    cpu_cores = fields.Float()
    memory_bytes = fields.Integer(required=True)
    anon_bytes = fields.Integer()
    read_bytes_per_s = fields.Float(data_key="readBytesPerSecond")
    write_bytes_per_s = fields.Float(data_key="writeBytesPerSecond")
    blocked_ratio = fields.Float()
    blocked_in = fields.String()


class VerdictSchema(WireSchema):
    model = Verdict
    node = fields.String(required=True)
    namespace = fields.String(required=True)
    pod = fields.String(required=True)
    uid = fields.String(required=True)
    time_s = Time(required=True, data_key="time")
    state = fields.String(required=True, metadata={"description": "running, waiting, finished or gone."})
    window_s = fields.Float(required=True, data_key="windowSeconds")
    findings = fields.List(fields.Nested(FindingSchema), required=True)
    unchecked = fields.List(fields.Nested(UncheckedSchema), required=True)
    notes = fields.List(fields.String(), required=True)
    processes = fields.List(fields.Nested(ProcessSchema))
