"""How fast a size changes, as a figure that stands still while the pace does."""

import math
import time
from itertools import pairwise

_BLOCK_BYTES = 4096
_MOST_POINTS = 16
# A single change is a step, and no trend.
_FEWEST_POINTS = 3
_SHORTEST_SPAN_S = 2
# The rate is taken over the shortest stretch that is this long, and in which whole blocks don't matter.
_ENOUGH_SPAN_S = 30
_ENOUGH_BYTES = 64 * _BLOCK_BYTES
_NOISE_RATIO = 0.05
_NOISE_BYTES = 2 * _BLOCK_BYTES
# A size has stopped when it has missed its usual step this many times over.
_MISSED_STEPS = 2.5
_LEAST_PATIENCE_S = 6.0
_FORGET_AFTER_S = 600


class Trend:
    """Measures from one change of a size to another, so a block now and then gives an even rate."""

    __slots__ = ("_patience_s", "_points", "bytes_per_s", "size_bytes")

    def __init__(self, size_bytes: int, changed_s: float) -> None:
        self.size_bytes = size_bytes
        self.bytes_per_s: int | None = None
        self._points = [(changed_s, size_bytes)]
        self._patience_s = _LEAST_PATIENCE_S

    @property
    def due_s(self) -> float:
        """The time until which a measurement of the same size would change nothing."""
        if self.bytes_per_s != 0:
            return self._points[-1][0] + self._patience_s
        return self._points[-1][0] + _FORGET_AFTER_S if len(self._points) > 1 else math.inf

    def note(self, size_bytes: int, measured_s: float, changed_s: float | None = None) -> None:
        """Takes in a measurement, with the time of the last change if that is known. Both are monotonic."""
        last_s = self._points[-1][0]
        if size_bytes != self.size_bytes:
            self.size_bytes = size_bytes
            self._add_point(changed_s if changed_s and last_s < changed_s <= measured_s else measured_s)
        elif measured_s > self.due_s:
            self.bytes_per_s = 0
            if measured_s - last_s > _FORGET_AFTER_S:
                del self._points[:-1]
                self._patience_s = _LEAST_PATIENCE_S

    def _add_point(self, time_s: float) -> None:
        points = self._points
        points.append((time_s, self.size_bytes))
        # Under quick sampling, the oldest point is kept until the others span enough by themselves.
        if len(points) > _MOST_POINTS:
            del points[0 if time_s - points[1][0] >= _ENOUGH_SPAN_S else -2]
        if len(points) < _FEWEST_POINTS:
            return
        gaps_s = [later[0] - earlier[0] for earlier, later in pairwise(points)]
        first = self._first_of_stretch(gaps_s)
        span_s = time_s - points[first][0]
        if span_s < _SHORTEST_SPAN_S:
            return
        # One long gap is the stillness before the writing began. Two are the writer's habit.
        step_s = min(max(gaps_s[first:]), sorted(gaps_s)[-2])
        self._patience_s = max(_LEAST_PATIENCE_S, _MISSED_STEPS * step_s)
        rate, shown = (self.size_bytes - points[first][1]) / span_s, self.bytes_per_s or 0
        is_news = abs(rate - shown) > max(_NOISE_RATIO * abs(shown), _NOISE_BYTES / span_s)
        self.bytes_per_s = round(rate) if is_news else shown

    def _first_of_stretch(self, gaps_s: list[float]) -> int:
        """Returns the index of the point from which the rate is taken."""
        points = self._points
        for index in range(len(points) - _FEWEST_POINTS, 0, -1):
            span_s = points[-1][0] - points[index][0]
            follows_stillness = span_s >= _SHORTEST_SPAN_S and gaps_s[index - 1] > span_s
            is_long = span_s >= _ENOUGH_SPAN_S or follows_stillness
            if is_long and abs(self.size_bytes - points[index][1]) >= _ENOUGH_BYTES:
                return index
        return 0


def followed(trend: Trend | None, size_bytes: int, ctime_s: float, measured_s: float) -> Trend:
    """Returns a file's or a directory's trend, which is new if there was none, after one more measurement."""
    changed_s = min(ctime_s - time.time() + time.monotonic(), measured_s)
    trend = trend or Trend(size_bytes, changed_s)
    trend.note(size_bytes, measured_s, changed_s)
    return trend
