"""Finds the rise with which a series of sizes ends: how fast it was, and how long it lasted."""

import statistics
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.events import wording
from nodeagent.features.events.model import Evidence

LOOKBACK_S = 3600
_SIGNIFICANT_RATIO = 0.05  # of the final size
_LEAST_RATIO = 0.01
_LONGEST_PAUSE_S = 30
_SLOWEST_RATIO = 0.25  # an earlier stretch belongs to the rise if it has this share of its rate
_WHOLE_STEP_RATIO = 0.9
_MOST_POINTS = 60


class Point(NamedTuple):
    time_s: float
    size_bytes: int


class Rise(NamedTuple):
    bytes_per_s: float
    duration_s: float | None = None

    def __str__(self) -> str:
        text = f"grew {wording.rate(self.bytes_per_s)}"
        if self.duration_s is None:
            return text
        is_open_ended = self.duration_s > 0.95 * LOOKBACK_S
        return f"{text} for {'1h or more' if is_open_ended else wording.span(self.duration_s)}"

    def added_to(self, evidence: Evidence) -> Evidence:
        duration_s = None if self.duration_s is None else round(self.duration_s, 1)
        return replace(evidence, growth_bytes_per_s=round(self.bytes_per_s), growth_s=duration_s)


def until_peak(points: Sequence[Point], within_s: float) -> Sequence[Point]:
    """Cuts off what follows the peak of the last `within_s`: the wait for the kubelet, or the release."""
    recent = [index for index, point in enumerate(points) if point.time_s >= points[-1].time_s - within_s]
    if not recent:
        return points
    # A pod that has stopped writing may still log a line now and then.
    nearly_peak_bytes = 0.999 * max(points[index].size_bytes for index in recent)
    return points[: next(index for index in recent if points[index].size_bytes >= nearly_peak_bytes) + 1]


def final_rise(points: Sequence[Point]) -> Rise | None:
    """Returns None for a series that ends flat, or is too short to tell. Its times must increase."""
    start = _start_of_rise(points) if len(points) > 1 else None
    if start is None:
        return None
    rise = points[start:]
    duration_s = rise[-1].time_s - rise[0].time_s
    bytes_per_s = _median_slope(_without_partial_steps(rise))
    if bytes_per_s * duration_s < _LEAST_RATIO * rise[-1].size_bytes or bytes_per_s <= 0:
        return None
    return Rise(bytes_per_s, duration_s)


def _start_of_rise(points: Sequence[Point]) -> int | None:
    """Goes back from the end until the series pauses. A long rise may have longer pauses."""
    end = points[-1]
    lower = (
        index
        for ratio in (_SIGNIFICANT_RATIO, _LEAST_RATIO)
        for index in reversed(range(len(points) - 1))
        if points[index].size_bytes < (1 - ratio) * end.size_bytes
    )
    if (start := next(lower, None)) is None:
        return None
    for index in reversed(range(start)):
        first = points[start]
        pause_s = first.time_s - points[index].time_s
        if index < start - 1 and pause_s > max(_LONGEST_PAUSE_S, (end.time_s - first.time_s) / 2):
            break
        if _slope(points[index], first) >= _SLOWEST_RATIO * _slope(first, end):
            start = index
    return start


def _without_partial_steps(rise: Sequence[Point]) -> Sequence[Point]:
    """Leaves out a first or last step that is too small, because the rise began or ended within it."""
    if len(rise) < 4:
        return rise
    least_bytes_per_s = _WHOLE_STEP_RATIO * _median_slope(rise)
    is_first_partial, is_last_partial = (_slope(*step) < least_bytes_per_s for step in (rise[:2], rise[-2:]))
    return rise[is_first_partial : len(rise) - is_last_partial]


def _median_slope(points: Sequence[Point]) -> float:
    """Returns the Theil-Sen slope, which a program's first allocations or a collection barely moves."""
    spread = points[:: len(points) // _MOST_POINTS + 1]
    return statistics.median(_slope(*pair) for pair in combinations(spread, 2))


def _slope(earlier: Point, later: Point) -> float:
    return (later.size_bytes - earlier.size_bytes) / (later.time_s - earlier.time_s)
