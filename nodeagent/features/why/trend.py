"""Rates of counters, and whether an amount keeps rising."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

SHORTEST_TREND_S = 20
_PARTS = 4
_SPANS_S = (1800, 300, 60)
_FORECAST_SPANS = 100  # a rise that was seen for a minute says something about the next 100
_URGENT_S, _REMOTE_S = 600, 86400


class _Timed(Protocol):
    @property
    def time_s(self) -> float: ...


T = TypeVar("T", bound=_Timed)


class Point(NamedTuple):
    time_s: float
    value: float


class Increase(NamedTuple):
    amount: float
    elapsed_s: float

    @property
    def per_s(self) -> float:
        return self.amount / self.elapsed_s

    def seconds_to(self, room: float) -> float:
        """Returns how long it takes to fill `room` at this rate."""
        return max(0, room) / self.per_s

    def foretells(self, room: float) -> bool:
        """Tells whether it was seen for long enough to say that it will fill `room`."""
        return self.seconds_to(room) <= _FORECAST_SPANS * self.elapsed_s


def points_of(samples: Iterable[T], figure: Callable[[T], float | None]) -> list[Point]:
    return [Point(each.time_s, value) for each in samples if (value := figure(each)) is not None]


def increase(samples: Iterable[T], counter: Callable[[T], float | None]) -> Increase | None:
    """Returns how far a counter moved. A step in which it was reset, or the clock set back, is left out."""
    steps = [
        (new.value - old.value, new.time_s - old.time_s)
        for old, new in pairwise(points_of(samples, counter))
        if new.value >= old.value and new.time_s > old.time_s
    ]
    return Increase(*map(sum, zip(*steps, strict=True))) if steps else None


def per_s(samples: Iterable[T], counter: Callable[[T], float | None]) -> float | None:
    moved = increase(samples, counter)
    return moved.per_s if moved else None


def shows_trend(points: Sequence[Point]) -> bool:
    return len(points) >= _PARTS and points[-1].time_s - points[0].time_s >= SHORTEST_TREND_S


def steady_rise(points: Sequence[Point]) -> Increase | None:
    """Returns the rise over the longest span in which the amount rose throughout, and to a new height.

    Neither a step, such as a program's start, nor the teeth that a garbage collector leaves are such a rise.
    """
    for span_s in _SPANS_S:
        earlier = [point.value for point in points if point.time_s < points[-1].time_s - span_s]
        recent = points[len(earlier) :]
        if shows_trend(recent) and _still_rises(recent) and (rise := _rise_of_floors(recent)):
            gain = max(point.value for point in recent) - max(earlier, default=-math.inf)
            if gain >= rise.amount / 2:
                return rise
    return None


def _still_rises(points: Sequence[Point]) -> bool:
    """Tells whether the highest value was first reached in the last eighth of the points."""
    values = [point.value for point in points]
    return values.index(max(values)) >= len(values) * 7 // 8


def _rise_of_floors(points: Sequence[Point]) -> Increase | None:
    """Returns the rise of each quarter's lowest point, if they rose by like steps."""
    parts = [points[len(points) * n // _PARTS : len(points) * (n + 1) // _PARTS] for n in range(_PARTS)]
    floors = [min(part, key=lambda point: point.value) for part in parts]
    steps = [new.value - old.value for old, new in pairwise(floors)]
    if min(steps) <= max(0, max(steps)) / _PARTS or floors[-1].time_s <= floors[0].time_s:
        return None
    slope, elapsed_s = (
        sum(steps) / (floors[-1].time_s - floors[0].time_s),
        points[-1].time_s - points[0].time_s,
    )
    return Increase(slope * elapsed_s, elapsed_s)


def urgency(left_s: float | None) -> float:
    """Returns a finding's strength: 0.9 with ten minutes left or fewer, and 0.2 with a day or more."""
    bounded_s = min(max(_REMOTE_S if left_s is None else left_s, _URGENT_S), _REMOTE_S)
    return 0.9 - 0.7 * math.log(bounded_s / _URGENT_S, _REMOTE_S / _URGENT_S)
