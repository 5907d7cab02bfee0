"""marshmallow for the files that people write: forgiving about spelling, strict about meaning."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from marshmallow import Schema, ValidationError, fields, post_dump, pre_load

from nodeagent.autoscale.durations import INT64_RANGE, Duration
from nodeagent.autoscale.lambdas.values import Scalar
from nodeagent.config.keys import BadKeyError, respell_keys
from nodeagent.userfile import Unquoted


class FileSchema(Schema):
    """Keys match in any letter case. An unknown key is an error, and so is a blank one."""

    allows_other_keys: ClassVar[bool] = False  # even so, one that looks like a slip is an error
    may_be_blank: ClassVar[tuple[str, ...]] = ()  # these count as left out, since that hides no mistake

    @pre_load
    def _respell_keys(self, data: Any, **options: Any) -> dict[str, Any]:
        if not isinstance(data, Mapping):
            raise ValidationError("expected keys and values")
        keys = [field.data_key or name for name, field in self.fields.items()]
        try:
            values = respell_keys(data, keys, lambda value: self.allows_other_keys)
        except BadKeyError as error:
            raise ValidationError(error.messages) from None
        for key, value in values.items():
            if value is None and key not in self.may_be_blank:
                raise ValidationError("it is blank; give it a value, or leave the key out", key)
        return {key: value for key, value in values.items() if value is not None}

    @post_dump
    def _omit_unset(self, data: dict[str, Any], **options: Any) -> dict[str, Any]:
        return {key: value for key, value in data.items() if value is not None}


class Text(fields.String):
    """Takes a whole number too, as in `"id": 7`."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> str:
        return _spelling(value, "expected text; put it in quotes", (str, int))


class Count(fields.Integer):
    """marshmallow's own would cut 2.5 to 2."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> int:
        text = _spelling(value, "expected a whole number")
        whole = re.fullmatch(r"(-?[0-9]{1,19})(\.0*)?", text)
        if not whole or int(whole[1]) not in INT64_RANGE:
            raise ValidationError(f"{text!r} is not a whole number of 64 bits")
        return int(whole[1])


class DurationField(fields.Field[Duration]):
    def __init__(self, default: str, **options: Any) -> None:
        super().__init__(load_default=lambda: Duration.parse(default), **options)

    def _serialize(self, value: Duration | None, attr: str | None, obj: Any, **options: Any) -> str:
        return str(value)

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> Duration:
        try:
            return Duration.parse(_spelling(value, "expected a duration such as 90s"))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class ScalarField(fields.Field[Scalar]):
    """Keeps 1, 1.0 and '1' apart."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> Scalar:
        if isinstance(value, Unquoted):
            return _unquoted_scalar(value)
        if not isinstance(value, int | float | str):
            raise ValidationError("expected a number, a string, true or false")
        return value


def _unquoted_scalar(text: Unquoted) -> Scalar:
    """Numbers are decimal, and `no` is text."""
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), str(text))


def _spelling(value: Any, problem: str, kinds: tuple[type, ...] = (str, int, float)) -> str:
    is_of_kind = isinstance(value, kinds) and not isinstance(value, bool)
    if not is_of_kind or (type(value) is int and value not in INT64_RANGE):
        raise ValidationError(problem)
    return str(value).strip()
