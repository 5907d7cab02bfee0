"""What `--since`, `--from` and `--to` mean together."""

import time
from typing import NamedTuple

from nodeagent.errors import InputError
from nodeagent.features.cost.days import DAY_S, HOUR_S, Days, floor_hour_s
from nodeagent.features.cost.settings import parse_span_s
from nodeagent.model.times import parse_duration_s
from nodeagent.model.written_times import parse_moment_s

_DEFAULT_SPAN_S = DAY_S
_LONGEST_S = 3660 * DAY_S  # as far back as a ledger can go


class AskedPeriod(NamedTuple):
    from_s: float
    to_s: float | None  # None for now
    span_s: float | None = None  # if it is only an age, which each agent counts back from its own now

    def days(self, now_s: float) -> Days:
        return Days.local(max(self.from_s, now_s - _LONGEST_S), min(self.to_s or now_s, now_s))


def asked_period(since: str | None, start: str | None, end: str | None, now_s: float) -> AskedPeriod:
    """Reads the flags' texts in the user's zone. Raises InputError."""
    if since is not None and start is not None:
        raise InputError("give either --since or --from")
    flag, text = ("--since", since) if start is None else ("--from", start)
    to_s = None if end is None else _moment_s("--to", end, now_s)
    span_s: float | None = None
    if text is None:
        from_s, span_s = (now_s if to_s is None else min(to_s, now_s)) - _DEFAULT_SPAN_S, _DEFAULT_SPAN_S
    elif start is None and (span_s := _span_s(text)) is not None:
        from_s = now_s - span_s
    else:
        from_s = _moment_s(flag, text, now_s)
    if from_s > now_s:
        raise InputError(f"{flag}: {local_minute(from_s)} is in the future")
    if to_s is None:
        return AskedPeriod(from_s, None, span_s)
    if from_s >= to_s:
        raise InputError(
            f"--to: {local_minute(to_s)} is not after the start, {local_minute(from_s)}; "
            "a date is the start of that day, so give the next day to include it"
        )
    # Where midnight is within an hour, the next day's report begins with that hour.
    if time.localtime(to_s)[3:6] == (0, 0, 0) and floor_hour_s(to_s) > from_s:
        to_s = floor_hour_s(to_s)
    return AskedPeriod(max(from_s, 0), to_s)


def is_whole_hours(period: AskedPeriod, now_s: float) -> bool:
    return not (period.from_s % HOUR_S or (period.to_s and period.to_s < now_s and period.to_s % HOUR_S))


def local_minute(time_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(time_s))


def _span_s(text: str) -> float | None:
    """Reads a duration as the first release did, to which a bare number is seconds."""
    try:
        parse_duration_s(text)
    except ValueError:
        return None
    try:
        return parse_span_s(text)
    except ValueError as error:
        raise InputError(f"--since: {error}") from None


def _moment_s(flag: str, text: str, now_s: float) -> float:
    try:
        return parse_moment_s(text, now_s)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
