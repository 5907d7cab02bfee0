import time

import pytest

from nodeagent.model.times import format_time, parse_time_s
from nodeagent.model.written_times import parse_moment_s

NOW_S = parse_time_s("2025-03-30T06:00:00Z")  # 08:00 in Berlin, where summer time began that night


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now", "2025-03-30T06:00:00Z"),
        ("10m", "2025-03-30T05:50:00Z"),
        (" 1H30M ago ", "2025-03-30T04:30:00Z"),
        ("3:10", "2025-03-30T01:10:00Z"),
        ("01:10:42", "2025-03-30T00:10:42Z"),
        ("23:50", "2025-03-29T22:50:00Z"),
        ("today", "2025-03-29T23:00:00Z"),
        ("Yesterday", "2025-03-28T23:00:00Z"),
        ("yesterday 07:05", "2025-03-29T06:05:00Z"),
        ("2025-01-02", "2025-01-01T23:00:00Z"),
        ("2025-07-02 14:05", "2025-07-02T12:05:00Z"),
        ("2025-01-02t03:04:05z", "2025-01-02T03:04:05Z"),
        ("2025-01-02T03:04:05.5-05:00", "2025-01-02T08:04:05Z"),
    ],
)
def test_a_time_is_read_in_the_users_zone(text, expected):
    assert format_time(parse_moment_s(text, NOW_S)) == expected


@pytest.mark.parametrize(
    "text",
    ["", "1405", "25:00", "tomorrow", "-10m", "2025-02-30", "0001-01-01", "9999-12-31", "99999d", "3pm"],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not"):
        parse_moment_s(text, NOW_S)
