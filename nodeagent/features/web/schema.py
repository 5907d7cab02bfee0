"""The JSON of /api/v1/overview and /api/v1/search, and the queries of the pages."""

from marshmallow import EXCLUDE, Schema, fields, validate

from nodeagent.features.disk.schema import FilesystemUseSchema, OwnerUseSchema
from nodeagent.features.events.schema import EventSchema
from nodeagent.features.pods.schema import UseSchema
from nodeagent.features.web.model import Match, Matches, Overview
from nodeagent.formats.moments import Moment
from nodeagent.formats.wire import WireSchema

NAME = validate.Length(1, 253)


class OverviewSchema(WireSchema):
    model = Overview
    node = fields.String(required=True)
    problems = fields.List(
        fields.String(),
        required=True,
        metadata={"description": "Each part that can't be read, and each source that fails."},
    )
    use = fields.Nested(UseSchema)
    pods = fields.Integer()
    filesystems = fields.List(fields.Nested(FilesystemUseSchema))
    filling = fields.List(
        fields.Nested(OwnerUseSchema),
        metadata={"description": "What grows fast, or will soon reach a limit."},
    )
    events = fields.List(fields.Nested(EventSchema))
    omitted_events = fields.Integer()
    notes = fields.List(fields.String(), metadata={"description": "What was not recorded, and why."})


class MatchSchema(WireSchema):
    model = Match
    namespace = fields.String(required=True)
    name = fields.String(required=True)
    is_present = fields.Boolean(required=True, data_key="present")


class MatchesSchema(WireSchema):
    model = Matches
    node = fields.String(required=True)
    pods = fields.List(fields.Nested(MatchSchema), required=True)
    omitted = fields.Integer(required=True)
    problems = fields.List(fields.String(), required=True)


class RangeQuerySchema(Schema):
    class Meta:
        unknown = EXCLUDE

    since = Moment("The start. Default: 24h before the end.")
    until = Moment("The end. Default: now.")


class SearchQuerySchema(RangeQuerySchema):
    text = fields.String(
        required=True,
        validate=validate.Length(1, 320),
        metadata={"description": "A part of NAMESPACE/NAME, in any letter case."},
    )
