"""Names the path that fills an owner, before the kubelet evicts its pod and deletes the evidence."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from nodeagent.features.disk.found import Subject
from nodeagent.features.disk.limits import limits_of
from nodeagent.features.disk.model import FAST_BYTES_PER_S, SOON_S, PathUse
from nodeagent.features.disk.pod_paths import PodSearch
from nodeagent.features.disk.readings import Needs, Readings
from nodeagent.model.storage import DiskOwner, PodStorage
from nodeagent.sources.disk.findings import SMALL_TREE_ENTRIES

_NEAR_RATIO = 0.7
# The least part of a limit's use or growth for which an owner is searched, and of an owner's for which a
# file is named. Below it, the blame lies with many files, and so with their directory.
_PART_RATIO = 0.1
_DIRECTORY_RATIO = 0.5
_KEEPS_BLAME_RATIO = 0.8
_MOST_OWNERS = 16
# So that a pod that writes in bursts isn't searched afresh for each.
_LINGER_S = 60

_Key = tuple[str, str, str]  # the pod's UID, and the owner's kind and name


class Culprits:
    def __init__(self, readings: Readings, kubelet_root: str) -> None:
        self._need = Needs(readings)
        self._kubelet_root = kubelet_root
        self._suspects: dict[_Key, tuple[float, float]] = {}  # its urgency, and when it last had any
        self._named: dict[_Key, str] = {}

    def suspect(self, subjects: Mapping[str, Subject], changed: Collection[str], now_s: float) -> None:
        """Chooses the owners to search. Only a pod that has `changed` can have a new one."""
        for uid in {*changed, *(key[0] for key in self._suspects)}:
            if subject := subjects.get(uid):
                for owner, urgency in _suspects(subject):
                    self._suspects[uid, owner.kind, owner.name] = urgency, now_s
        self._suspects = {
            key: found
            for key, found in self._suspects.items()
            if key[0] in subjects and now_s - found[1] <= _LINGER_S
        }

    def search(self, subjects: Mapping[str, Subject]) -> None:
        """Asks for the most urgent owners' searches, and takes in what they have found."""
        earlier, self._named = self._named, {}
        urgent = sorted(self._suspects, key=lambda key: (-self._suspects[key][1], self._suspects[key][0]))
        for key in urgent[:_MOST_OWNERS]:
            subject = subjects[key[0]]
            for owner in subject.storage.owners:
                if (owner.kind, owner.name) == key[1:]:
                    # The last name stands while the kubelet deletes the files.
                    last = earlier.get(key)
                    if path := self._culprit(subject, owner, last) or last:
                        self._named[key] = path
        self._need.settle()

    def named_in(self, pods: Mapping[str, PodStorage]) -> Mapping[str, PodStorage]:
        """Returns the pods' figures with the culprits' paths."""
        named = {}
        for uid in {key[0] for key in self._named}:
            owners = tuple(
                replace(owner, culprit_path=self._named.get((uid, owner.kind, owner.name)))
                for owner in pods[uid].owners
            )
            named[uid] = replace(pods[uid], owners=owners)
        return {**pods, **named} if named else pods

    def _culprit(self, subject: Subject, owner: DiskOwner, last: str | None) -> str | None:
        search, is_large = (
            PodSearch(self._need, subject, self._kubelet_root),
            owner.inodes > SMALL_TREE_ENTRIES,
        )
        search.add_owner(owner, walks=not (is_large and search.is_unmounted_later(owner)))
        if is_large or owner.kind == "deleted_open":
            search.add_open_files()
        own = [use for use in search.found.all_paths() if (use.kind, use.name) == (owner.kind, owner.name)]
        return blame(owner, own, last)


def _suspects(subject: Subject) -> Iterator[tuple[DiskOwner, float]]:
    """Yields the owners that grow fast or near a limit, with an urgency that is least for the most urgent."""
    urgencies: dict[int, tuple[DiskOwner, float]] = {}

    def add(owner: DiskOwner, urgency: float) -> None:
        if urgency < urgencies.get(id(owner), (owner, math.inf))[1]:
            urgencies[id(owner)] = owner, urgency

    for owner in subject.storage.owners:
        if (rate := owner.growth_bytes_per_s or 0) >= FAST_BYTES_PER_S:
            add(owner, SOON_S * (1 + FAST_BYTES_PER_S / rate))
    for limit in limits_of(subject.storage, subject.api):
        if limit.kind == "request":
            continue  # nobody is evicted for it, and many claims stay nearly full
        in_s, ratio = limit.reached_in_s, limit.used_bytes / limit.limit_bytes
        is_near, is_soon = ratio >= _NEAR_RATIO, in_s is not None and in_s < SOON_S
        if is_near or is_soon:
            urgency = min(SOON_S * (1 - ratio), SOON_S if in_s is None else in_s)
            fastest = max((owner.growth_bytes_per_s or 0 for owner in limit.owners), default=0)
            for owner in limit.owners:
                is_large = is_near and owner.used_bytes >= _PART_RATIO * limit.used_bytes
                if is_large or (is_soon and (owner.growth_bytes_per_s or 0) >= _PART_RATIO * fastest):
                    add(owner, urgency)
    return iter(urgencies.values())


def blame(owner: DiskOwner, paths: Sequence[PathUse], last: str | None = None) -> str | None:
    """Returns the path that makes an owner grow, or else that makes it large. A directory's ends in "/"."""
    rate = owner.growth_bytes_per_s or 0
    # A log that trickles beside the file that filled the volume is not the cause.
    if rate > 0 and rate * SOON_S >= _PART_RATIO * owner.used_bytes:
        if path := _main_part(paths, lambda use: use.growth_bytes_per_s, rate, last):
            return path
        # Only what was written lately has no rate yet.
        unrated = [use for use in paths if use.growth_bytes_per_s is None and not use.is_directory]
        if unrated and last is None:
            return max(unrated, key=lambda use: use.used_bytes or 0).path
        if last:
            return last
    return _main_part(paths, lambda use: use.used_bytes, owner.used_bytes, last)


def _main_part(
    paths: Sequence[PathUse], figure: Callable[[PathUse], int | None], whole: int, last: str | None
) -> str | None:
    files = {use.path: figure(use) or 0 for use in paths if not use.is_directory}
    if (most := max(files.values(), default=0)) and most >= _PART_RATIO * whole:
        return (
            last
            if last and files.get(last, 0) >= _KEEPS_BLAME_RATIO * most
            else max(files, key=files.__getitem__)
        )
    holding = [
        use.path for use in paths if use.is_directory and (figure(use) or 0) >= _DIRECTORY_RATIO * whole
    ]
    return max(holding, key=len).rstrip("/") + "/" if holding else None
