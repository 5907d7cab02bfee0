"""`/api/v1/events`."""

from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate

from nodeagent.features.events.model import (
    DEFAULT_LIMIT,
    DEFAULT_SINCE,
    MAX_LIMIT,
    TYPES,
    Event,
    EventReport,
    Evidence,
    parse_types,
)
from nodeagent.formats.moments import Moment
from nodeagent.formats.wire import Time, WireSchema


def _about(description: str) -> dict[str, Any]:
    return {"metadata": {"description": description}}


class EventEvidenceSchema(WireSchema):
    model = Evidence
    used_bytes = fields.Integer(**_about("The last or highest figure before the event."))
    limit_bytes = fields.Integer(**_about("The limit, or a filesystem's size."))
    growth_bytes_per_s = fields.Integer(data_key="growthBytesPerSecond")
    growth_s = fields.Float(data_key="growthSeconds", **_about("How long it grew, within the last hour."))
    process = fields.String()
    pid = fields.Integer(**_about("As the node sees it."))
    process_source = fields.String(**_about("kernel_log, or largest_seen before the kill."))
    volume = fields.String()
    path = fields.String(**_about("The file that grew, as the container saw it."))
    mount_point = fields.String()
    exit_code = fields.Integer()
    reason = fields.String(**_about("The runtime's reason for an exit, or the API's for a disruption."))
    restart_count = fields.Integer()
    end_s = Time(data_key="endTime")


class EventSchema(WireSchema):
    model = Event
    time_s = Time(data_key="time", precise=True, required=True)
    # It is no enumeration, so that this version's views can show a later version's types.
    type = fields.String(required=True, **_about(", ".join(TYPES) + "."))
    node = fields.String(required=True)
    namespace = fields.String(required=True, **_about("Empty for an event of the node."))
    pod = fields.String(required=True, **_about("Empty for an event of the node."))
    container = fields.String(required=True, **_about("Empty unless it is about one container."))
    message = fields.String(required=True)
    uid = fields.String(**_about("The pod's."))
    count = fields.Integer(**_about("How many incidents it stands for."))
    evidence = fields.Nested(EventEvidenceSchema)


class EventReportSchema(WireSchema):
    model = EventReport
    node = fields.String(required=True)
    since_s = Time(data_key="since", required=True)
    until_s = Time(data_key="until", required=True)
    events = fields.List(fields.Nested(EventSchema), required=True)
    omitted = fields.Integer(**_about("Older events of the range, which `limit` left out."))
    warnings = fields.List(fields.String(), **_about("Why events may be missing."))


class _Types(fields.Field[list[str]]):
    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> list[str]:
        try:
            return parse_types(str(value))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class EventQuerySchema(Schema):
    class Meta:
        unknown = EXCLUDE

    since = Moment(f"The start, by default {DEFAULT_SINCE} before the end.")
    until = Moment("The end, by default now.")
    namespace = fields.String(validate=validate.Length(1, 63), **_about("Only its pods' events."))
    pod = fields.String(validate=validate.Length(1, 253), **_about("Only this pod's. It needs `namespace`."))
    types = _Types(data_key="type", metadata={"type": "string", "description": "Only these, with commas."})
    limit = fields.Integer(
        load_default=DEFAULT_LIMIT, validate=validate.Range(1, MAX_LIMIT), **_about("The newest are kept.")
    )
