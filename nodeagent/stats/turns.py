"""Says when it is the turn of the figures that are not read in every pass."""

import math
import zlib

from nodeagent.sources.cgroup.counters import LIMITS, PEAK, QUIET

# The files that stood still when they were last read. The kubelet reads its own every 10 to 20 seconds.
QUIET_EVERY_S = 20
# The memory peak of a working cgroup, and the files that otherwise wait for a sign from the kubepods cgroup.
ACTIVITY_EVERY_S = 60
# Limits change only on a resize, which the API announces. Everything is read again anyway after so long.
FULL_READ_EVERY_S = 300
_PERIODS = ((QUIET, QUIET_EVERY_S), (PEAK, ACTIVITY_EVERY_S), (LIMITS, FULL_READ_EVERY_S))
_EARLY_S = 0.5  # a pass that comes a moment before a turn takes it, or the turn would be an interval late


def first_share(path: str) -> float:
    """Returns how much of a first period to wait. It differs by path, so that no pass takes every turn."""
    return zlib.crc32(path.encode()) / 2**32


class Turns:
    """The turns of one pod, or of one cgroup outside the pods."""

    __slots__ = ("_due_s", "_phase_s", "next_s")

    def __init__(self, path: str) -> None:
        self.next_s = -math.inf  # until then, `take` has nothing to give
        self._due_s = [-math.inf] * len(_PERIODS)
        self._phase_s: float | None = FULL_READ_EVERY_S * first_share(path)

    def take(self, now_s: float) -> int:
        """Returns the kinds whose turn it is, and starts their next periods."""
        kinds = 0
        for index, (kind, period_s) in enumerate(_PERIODS):
            if now_s >= self._due_s[index]:
                kinds |= kind
                wait_s = period_s if self._phase_s is None else self._phase_s % period_s
                self._due_s[index] = now_s + wait_s - _EARLY_S
        self.next_s, self._phase_s = min(self._due_s), None
        return kinds
