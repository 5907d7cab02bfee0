"""A moment in a route's query: an RFC 3339 time, or an age."""

from typing import Any, NamedTuple

from marshmallow import EXCLUDE, Schema, ValidationError, fields

from nodeagent.model.times import parse_time_s
from nodeagent.model.written_times import checked_moment_s, parse_age_s

_EXAMPLES = "2025-01-02T03:04:05Z or 10m"


class AskedMoment(NamedTuple):
    seconds: float
    is_age: bool

    def at(self, now_s: float) -> float:
        """Returns it as Unix time."""
        return max(0.0, now_s - self.seconds) if self.is_age else self.seconds


class Moment(fields.Field[AskedMoment]):
    def __init__(self, description: str = "", **options: Any) -> None:
        text = f"{description} An RFC 3339 time, or an age such as 10m.".strip()
        super().__init__(
            metadata={"type": "string", "description": text, **options.pop("metadata", {})}, **options
        )

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> AskedMoment:
        text = str(value)
        try:
            if ":" not in text:
                return AskedMoment(parse_age_s(text, _EXAMPLES), True)
            if text[-6:-5] == " ":  # in a query, the + of an offset arrives as a space unless it is escaped
                text = f"{text[:-6]}+{text[-5:]}"
            return AskedMoment(checked_moment_s(parse_time_s(text)), False)
        except ValueError as error:
            raise ValidationError(str(error)) from None


class AtQuerySchema(Schema):
    class Meta:
        unknown = EXCLUDE

    at = Moment("Gives the report of that moment, from the recording.")
