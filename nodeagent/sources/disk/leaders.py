"""The few highest of any number of things, in bounded memory."""

import heapq
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Leaders(Generic[K, V]):
    def __init__(self, count: int) -> None:
        self.least = 0.0  # a score must exceed this, so a caller can skip building the value
        self._count = count
        self._scored: dict[K, tuple[float, V]] = {}

    def offer(self, score: float, key: K, value: V) -> None:
        """Keeps the value if its score is among the highest. The first value for a key stands."""
        if score > self.least:
            self._scored.setdefault(key, (score, value))
            if len(self._scored) > 2 * self._count:
                self._prune()

    def highest(self) -> dict[K, V]:
        self._prune()
        return {key: value for key, (_, value) in self._scored.items()}

    def _prune(self) -> None:
        if len(self._scored) > self._count:
            kept = heapq.nlargest(self._count, self._scored.items(), key=lambda item: item[1][0])
            self._scored, self.least = dict(kept), kept[-1][1][0]
