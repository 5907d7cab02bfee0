"""The user's days, in the ledger's whole hours.

A view sends its zone as offsets, because it may not know the zone's name, and a node may have no zone files.
"""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple, Self

from nodeagent.model.times import format_time, parse_time_s

HOUR_S = 3600
DAY_S = 24 * HOUR_S
_MOST_CHANGES = 100  # ten years have about twenty
_EPOCH = date(1970, 1, 1)


def floor_hour_s(time_s: float) -> int:
    return int(time_s // HOUR_S) * HOUR_S


def ceil_hour_s(time_s: float) -> int:
    return -floor_hour_s(-time_s)


class Day(NamedTuple):
    name: str
    start_s: float
    end_s: float


class Days(NamedTuple):
    """A zone. An hour that has midnight in it, as in India, belongs to the new day."""

    offsets_s: tuple[int, ...] = (0,)  # east of UTC: the first, and then that after each change
    changes_s: tuple[int, ...] = ()

    @classmethod
    def local(cls, from_s: float, until_s: float) -> Self:
        """Returns this process's zone, as it is between those times."""

        def offset_s(time_s: int) -> int:
            return time.localtime(time_s).tm_gmtoff

        first_s = max(int(from_s) - DAY_S, 0)
        offsets_s, changes_s = [offset_s(first_s)], []
        for day_s in range(first_s, int(until_s) + DAY_S, DAY_S):
            if (later_s := offset_s(day_s + DAY_S)) != offsets_s[-1]:
                seconds = range(day_s, day_s + DAY_S + 1)
                changes_s.append(day_s + bisect_left(seconds, True, key=lambda s: offset_s(s) == later_s))
                offsets_s.append(later_s)
        return cls(tuple(offsets_s), tuple(changes_s))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads what `str` writes. Raises ValueError."""
        parts = text.split(",")
        if len(parts) > 2 * _MOST_CHANGES + 1:
            raise ValueError(f"it has more than {_MOST_CHANGES} changes")
        try:
            offsets_s = [int(minutes) * 60 for minutes in parts[::2]]
            changes_s = [int(parse_time_s(moment)) for moment in parts[1::2]]
            if len(parts) % 2 and changes_s == sorted(changes_s) and max(map(abs, offsets_s)) < DAY_S:
                return cls(tuple(offsets_s), tuple(changes_s))
        except ValueError:
            pass
        raise ValueError(
            "expected minutes east of UTC and their changes, such as 60,2026-03-29T01:00:00Z,120"
        )

    def __str__(self) -> str:
        changes = zip(self.changes_s, self.offsets_s[1:], strict=True)
        later = (f"{format_time(change_s)},{offset_s // 60}" for change_s, offset_s in changes)
        return ",".join([str(self.offsets_s[0] // 60), *later])

    def name_of(self, hour_s: int) -> str:
        """Returns the date of the hour that begins then."""
        return (_EPOCH + timedelta(self._number(hour_s))).isoformat()

    def split(self, start_s: float, end_s: float) -> Iterator[Day]:
        """Yields the parts of that time, one for each day."""
        while start_s < end_s:
            first_s = next_s = floor_hour_s(start_s)
            number = self._number(first_s)
            while next_s < end_s and self._number(next_s) == number:
                next_s += HOUR_S
            yield Day(self.name_of(first_s), start_s, min(next_s, end_s))
            start_s = next_s

    def _number(self, hour_s: int) -> int:
        last_s = hour_s + HOUR_S - 1
        return (last_s + self.offsets_s[bisect_right(self.changes_s, last_s)]) // DAY_S
