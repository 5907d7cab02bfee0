"""Time, injected so that tests can move it."""

import time
from typing import Protocol


class Clock(Protocol):
    def wall_s(self) -> float:
        """Unix time, for timestamps. It can step either way."""

    def monotonic_s(self) -> float:
        """For rates, ages and deadlines."""


class SystemClock:
    # The functions themselves, because the sampler asks for the time at every file that it reads.
    wall_s = staticmethod(time.time)
    monotonic_s = staticmethod(time.monotonic)
