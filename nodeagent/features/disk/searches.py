"""The searches that somebody has asked for. Requests leave them here, and the disk thread runs them."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from nodeagent.errors import NodeAgentError
from nodeagent.features.disk.found import Found
from nodeagent.features.disk.readings import Needs, Readings
from nodeagent.sources.disk.protocol import Probe

MOST_SEARCHES = 4
UNEXPLAINED = ""  # in place of a pod's UID
# A search goes on for this long after the last request, so that asking again continues it.
_KEPT_S = 120
# For this long, somebody is taken to be waiting: it is worked on between rounds, and keeps its place.
WAITED_FOR_S = 6
# How long rates and a fresh walk are waited for. A tree that always has a new file never has all its rates.
_LONGEST_SETTLING_S = 9
_FIRST_ANSWER_S = 1.0
_STALLED_S = 60


class TooManySearchesError(NodeAgentError):
    """Every place is taken by a search that somebody waits for."""


class SearchStalledError(NodeAgentError):
    """The disk process doesn't answer."""


class Progress(NamedTuple):
    found: Found
    is_complete: bool


class _Search:
    def __init__(self, need: Needs, now_s: float) -> None:
        self.need = need
        self.asked_s = self.updated_s = now_s
        self.walked_s: float | None = None
        self.progress = Progress(Found(is_walked=False), False)
        self.was_delivered = False  # the last answer was complete, so a later request is a new question
        self.has_news = threading.Event()


class Searches:
    def __init__(self, readings: Readings, wake: Callable[[], None]) -> None:
        self._readings = readings
        self._wake = wake
        self._lock = threading.Lock()
        self._by_uid: dict[str, _Search] = {}
        self._dropped: list[_Search] = []

    def ask(self, uid: str) -> Progress:
        """Starts or continues the search of a pod, and returns how far it is. Any thread may call it."""
        now_s = time.monotonic()
        with self._lock:
            if not (search := self._by_uid.get(uid)):
                self._make_room(now_s)
                search = self._by_uid[uid] = _Search(Needs(self._readings), now_s)
                self._wake()
            elif now_s - search.asked_s > WAITED_FOR_S:
                search.has_news.clear()
                if search.was_delivered:  # the user may have deleted something since
                    search.walked_s, search.progress = None, search.progress._replace(is_complete=False)
                self._wake()
            search.asked_s = now_s
        search.has_news.wait(_FIRST_ANSWER_S)
        if now_s - search.updated_s > _STALLED_S:
            raise SearchStalledError("the disk process doesn't answer; `nodeagent check` says why")
        progress = search.progress
        search.was_delivered = progress.is_complete
        return progress

    @property
    def is_idle(self) -> bool:
        return not (self._by_uid or self._dropped)

    def awaited_probes(self) -> frozenset[Probe]:
        with self._lock:
            since_s = time.monotonic() - WAITED_FOR_S
            awaited = [search for search in self._by_uid.values() if search.asked_s > since_s]
        return frozenset(probe for search in awaited for probe in search.progress.found.probes)

    def update(self, run: Callable[[Needs, str], Found | None]) -> None:
        """Runs each search, which asks for its readings. `run` gives None for a pod that has no figures."""
        now_s = time.monotonic()
        with self._lock:
            for uid in [uid for uid, search in self._by_uid.items() if now_s - search.asked_s > _KEPT_S]:
                self._dropped.append(self._by_uid.pop(uid))
            searches, dropped, self._dropped = dict(self._by_uid), self._dropped, []
        for search in dropped:
            search.need.settle()
        for uid, search in searches.items():
            found = run(search.need, uid) or Found(is_walked=False)
            search.need.settle()
            search.walked_s = (search.walked_s or now_s) if found.is_walked else None
            has_waited = now_s - (search.walked_s or now_s) >= _LONGEST_SETTLING_S
            search.progress = Progress(found, found.is_walked and (has_waited or _is_settled(found)))
            search.updated_s = now_s

    def announce(self) -> None:
        """Lets the requests that wait for a first result go on."""
        with self._lock:
            for search in self._by_uid.values():
                if search.progress.found.probes or search.progress.is_complete:
                    search.has_news.set()

    def _make_room(self, now_s: float) -> None:
        if len(self._by_uid) < MOST_SEARCHES:
            return
        oldest = min(
            self._by_uid,
            key=lambda uid: (not self._by_uid[uid].progress.is_complete, self._by_uid[uid].asked_s),
        )
        search = self._by_uid[oldest]
        if not search.progress.is_complete and now_s - search.asked_s <= WAITED_FOR_S:
            raise TooManySearchesError(
                f"{MOST_SEARCHES} searches are under way on this node; try again later"
            )
        self._dropped.append(self._by_uid.pop(oldest))


def _is_settled(found: Found) -> bool:
    return found.age_s < WAITED_FOR_S and all(
        use.growth_bytes_per_s is not None or use.used_bytes is None for use in found.all_paths()
    )
