"""Moments as people write them: 14:05, yesterday, 10m, or a date and a time."""

import re
from datetime import date, datetime, time, timedelta

from nodeagent.model.times import parse_duration_s

EXAMPLES = "14:05, yesterday 14:05, 2025-01-02, 2025-01-02T03:04:05Z or an age such as 10m"
_DAYS_BACK = {"today": 0, "yesterday": 1}
_TIME_OF_DAY = re.compile(r"(?:(today|yesterday)\s*)?(?:(\d\d?):(\d\d)(?::(\d\d))?)?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_LAST_S = 253_402_128_000  # two days before the year 10000, which datetime can't hold


def parse_moment_s(text: str, now_s: float) -> float:
    """Reads a moment as Unix time. Without a zone it is in this process's. Raises ValueError.

    A time of day alone is its latest occurrence, so that 23:50 is last night's in the morning.
    """
    words = text.strip().lower()
    try:
        if words == "now":
            return now_s
        if words and (parts := _TIME_OF_DAY.fullmatch(words)):
            hour, minute, second = (int(part or 0) for part in parts.groups()[1:])
            return _on_day_s(time(hour, minute, second), _DAYS_BACK.get(parts[1]), now_s)
        if _DATE.match(words):
            return checked_moment_s(datetime.fromisoformat(words.upper()).timestamp())
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(f"{text!r} is not a real time: {error}") from None
    return checked_moment_s(now_s - parse_age_s(text, EXAMPLES))


def parse_age_s(text: str, examples: str) -> float:
    """Reads `10m` or `10m ago`. A bare number is refused, because 1405 may mean a time of day."""
    age = text.strip().lower().removesuffix("ago").strip()
    try:
        if age[-1:].isalpha():
            return parse_duration_s(age)
    except ValueError:
        pass
    raise ValueError(f"{text[:80]!r} is not a time such as {examples}")


def checked_moment_s(moment_s: float) -> float:
    """Returns a moment that can be written in any zone. Raises ValueError."""
    if not 0 <= moment_s <= _LAST_S:
        raise ValueError("it is not between the years 1970 and 9999")
    return moment_s


def _on_day_s(clock: time, days_back: int | None, now_s: float) -> float:
    def days_ago_s(days: int) -> float:
        return datetime.combine(date.fromtimestamp(now_s) - timedelta(days), clock).timestamp()

    return days_ago_s(int(days_ago_s(0) > now_s) if days_back is None else days_back)
