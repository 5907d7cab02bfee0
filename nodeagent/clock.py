"""Time, injected so that tests can move it."""

import time
from typing import Protocol


class Clock(Protocol):
    def wall_s(self) -> float:
        """Unix time, for timestamps. It can step either way."""

    def monotonic_s(self) -> float:
        """For rates, ages and deadlines."""


class SystemClock:
    def wall_s(self) -> float:
        return time.time()

    def monotonic_s(self) -> float:
        return time.monotonic()
