"""The time range of a request."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from werkzeug.exceptions import BadRequest

from nodeagent.model.times import format_precise_time

_DAY_S = 86400
LONGEST_DAYS = 400


class EndOfCopy(float):
    """The time of a copied recording's last sample. It stands for the present, but no range is live then."""


class Period(NamedTuple):
    since_s: float
    until_s: float
    is_live: bool  # it ends now
    now_s: float

    @classmethod
    def of(cls, asked: Mapping[str, Any], now_s: float) -> Self:
        """Reads what RangeQuerySchema has loaded. Raises BadRequest."""
        until_s = asked["until"].at(now_s) if "until" in asked else now_s
        since_s = asked["since"].at(now_s) if "since" in asked else max(0, until_s - _DAY_S)
        if since_s > until_s:
            raise BadRequest("since: it is after the end")
        if until_s - since_s > LONGEST_DAYS * _DAY_S:
            raise BadRequest(f"since: the range may be at most {LONGEST_DAYS} days")
        return cls(since_s, until_s, "until" not in asked and not isinstance(now_s, EndOfCopy), now_s)

    def as_range(self) -> dict[str, str]:
        """Returns it as a route's parameters. A live one is an age, so that each node's own clock counts."""
        if self.is_live:
            return {"since": f"{max(1, round(self.until_s - self.since_s))}s"}
        return {"since": format_precise_time(self.since_s), "until": format_precise_time(self.until_s)}

    def as_moment(self) -> dict[str, str]:
        """Returns the parameter that asks a route about the range's end."""
        is_past = not self.is_live and self.until_s <= self.now_s
        return {"at": format_precise_time(self.until_s)} if is_past else {}
