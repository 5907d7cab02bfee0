"""How fast each of a pod's owners grows."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from nodeagent.model.storage import DiskOwner
from nodeagent.sources.disk.trend import Trend

# Limits are looked at again only when a size passes a multiple of this, and not for each block of a log.
_NEWS_BYTES = 64 << 10


class _Followed:
    __slots__ = ("due_s", "key", "lower_bound", "size_bytes", "trend")

    def __init__(self, key: tuple[str, str, str | None]) -> None:
        self.key = key
        self.size_bytes = 0
        self.due_s = -math.inf  # until then, only another size is news
        self.trend: Trend | None = None
        self.lower_bound: DiskOwner | None = None

    def rate_after(self, owner: DiskOwner, to_monotonic_s: float) -> int | None:
        earlier, self.lower_bound = self.lower_bound, owner if owner.partial else None
        # A walk that goes on is no growth. Where no walk can see everything, its last figure counts.
        if not owner.partial:
            self._note(owner, to_monotonic_s)
        elif earlier and earlier.time_s != owner.time_s:
            self._note(earlier, to_monotonic_s)
        self.size_bytes = owner.used_bytes
        self.due_s = self.trend.due_s if self.trend and not owner.partial else -math.inf
        return self.trend.bytes_per_s if self.trend else None

    def _note(self, owner: DiskOwner, to_monotonic_s: float) -> None:
        measured_s = owner.time_s + to_monotonic_s
        self.trend = self.trend or Trend(owner.used_bytes, measured_s)
        self.trend.note(owner.used_bytes, measured_s)


class OwnerGrowth:
    """Outlasts the pod's plans, each of which lists the owners anew."""

    __slots__ = ("_followed", "has_news", "to_monotonic_s")

    def __init__(self) -> None:
        self.to_monotonic_s = 0.0  # what turns the owners' times into monotonic ones
        self.has_news = False  # some size or rate is new, or the plan, and so perhaps a limit
        self._followed: list[_Followed] = []

    def match(self, owners: Sequence[DiskOwner]) -> None:
        """Takes in a new list of owners. One with a new path, as after a restart, begins afresh."""
        known = {each.key: each for each in self._followed}
        keys = ((owner.kind, owner.name, owner.path) for owner in owners)
        self._followed = [known.get(key) or _Followed(key) for key in keys]
        for each in self._followed:
            each.due_s = -math.inf
        self.has_news = True

    def set_rates(self, owners: list[DiskOwner]) -> None:
        """Replaces the owners whose rate has changed. They are those that were matched, with new figures."""
        to_monotonic_s = self.to_monotonic_s
        for index, each in enumerate(self._followed):
            owner = owners[index]
            if owner.used_bytes != each.size_bytes or owner.time_s + to_monotonic_s > each.due_s:
                if owner.used_bytes // _NEWS_BYTES != each.size_bytes // _NEWS_BYTES:
                    self.has_news = True
                if (rate := each.rate_after(owner, to_monotonic_s)) != owner.growth_bytes_per_s:
                    owners[index], self.has_news = replace(owner, growth_bytes_per_s=rate), True
