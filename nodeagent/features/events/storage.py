"""Notices a pod's storage nearing a limit, and remembers its fill for the eviction that may follow."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.events.allotments import Allotment, Fill, StorageStory
from nodeagent.features.events.endings import PodName
from nodeagent.features.events.incident import Incident, Past
from nodeagent.features.events.latch import CLEAR_RATIO, Latches
from nodeagent.features.events.model import STORAGE_NEAR_LIMIT
from nodeagent.features.events.run_events import pod_event
from nodeagent.model.cluster import ApiPod
from nodeagent.model.resources import container_limits, pod_limits
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.model.storage import PodStorage

_KEPT_FOR_S = 600
_TIDY_EVERY_S = 60


class _Limits(NamedTuple):
    """A pod's ephemeral-storage limits."""

    bytes_by_allotment: dict[Allotment, int]
    watched_from_bytes: float  # below this much in all, none of them can be near


class StorageWatch:
    def __init__(self, past: Past) -> None:
        self._latches = Latches(past, STORAGE_NEAR_LIMIT)
        # By UID. They can't be changed, and None is for the many pods with no limit on any storage.
        self._limits: dict[str, _Limits | None] = {}
        # By UID, for the pods that are near a limit or lately were.
        self._fills: dict[str, dict[Allotment, Fill]] = {}
        self._seen_s: dict[str, float] = {}
        self._tidied_s = 0.0
        if past.last:
            self._recall(past.last)

    def _recall(self, last: Snapshot) -> None:
        for pod in last.pods:
            for allotment, fill, limit_bytes in self._fills_of(pod, last.storage.pods.get(pod.uid)):
                self._latches.recall(_key(pod.uid, allotment), fill.used_bytes / limit_bytes, last.time_s)

    def update(self, snapshot: Snapshot) -> list[Incident]:
        incidents: list[Incident] = []
        latched_uids = {_uid_of(key) for key in self._latches.held()}
        for pod in snapshot.pods:
            if pod.uid not in self._limits and pod.api:
                self._limits[pod.uid] = _limits_of(pod.api)
            if not (limits := self._limits.get(pod.uid)):
                continue
            storage = snapshot.storage.pods.get(pod.uid)
            if storage and (pod.uid in latched_uids or _may_be_near(storage, limits)):
                incidents += self._check(pod, storage, snapshot.time_s)
        if snapshot.monotonic_s - self._tidied_s >= _TIDY_EVERY_S:
            self._tidy(snapshot, latched_uids)
        return incidents

    def last_fill(self, uid: str, allotment: Allotment) -> Fill | None:
        """Returns the last fill that was near the limit."""
        return self._fills.get(uid, {}).get(allotment)

    def _fills_of(self, pod: Pod, storage: PodStorage | None) -> Iterator[tuple[Allotment, Fill, int]]:
        declared = self._limits.get(pod.uid) or (_limits_of(pod.api) if pod.api else None)
        limits = dict(declared.bytes_by_allotment) if declared else {}
        for owner in storage.owners if storage else ():
            if owner.limit_bytes and owner.kind in ("emptydir", "pvc"):
                limits[Allotment("pvc" if owner.kind == "pvc" else "emptydir", owner.name)] = (
                    owner.limit_bytes
                )
        for allotment, limit_bytes in limits.items():
            if fill := allotment.fill(storage):
                yield allotment, fill, limit_bytes

    def _check(self, pod: Pod, storage: PodStorage, time_s: float) -> Iterator[Incident]:
        for allotment, fill, limit_bytes in self._fills_of(pod, storage):
            key, used_ratio = _key(pod.uid, allotment), fill.used_bytes / limit_bytes
            if used_ratio >= CLEAR_RATIO:
                self._fills.setdefault(pod.uid, {})[allotment] = fill
            if level := self._latches.rise(key, used_ratio, time_s):
                story = StorageStory(allotment, limit_bytes, pod.api, fill, has_ended=False)
                event = pod_event(PodName(pod.uid, pod.namespace, pod.name), STORAGE_NEAR_LIMIT, time_s, "")
                yield Incident(story.tell(replace(event, covers={key: level})), story.explain)

    def _tidy(self, snapshot: Snapshot, latched_uids: Iterable[str]) -> None:
        now_s = self._tidied_s = snapshot.monotonic_s
        present = {pod.uid for pod in snapshot.pods}
        self._limits = {uid: limits for uid, limits in self._limits.items() if uid in present}
        seen_s = {
            uid: now_s if uid in present else self._seen_s.get(uid, now_s)
            for uid in (*self._fills, *latched_uids)
        }
        self._seen_s = {uid: at_s for uid, at_s in seen_s.items() if now_s - at_s <= _KEPT_FOR_S}
        self._fills = {uid: fills for uid, fills in self._fills.items() if uid in self._seen_s}
        for key in self._latches.held():
            if _uid_of(key) in seen_s and _uid_of(key) not in self._seen_s:
                self._latches.clear(key)


def _may_be_near(storage: PodStorage, limits: _Limits) -> bool:
    total_bytes = 0
    for owner in storage.owners:
        total_bytes += owner.used_bytes
        if owner.limit_bytes and owner.used_bytes >= CLEAR_RATIO * owner.limit_bytes:
            return True
    return total_bytes >= limits.watched_from_bytes


def _limits_of(api: ApiPod) -> _Limits | None:
    found = dict(_ephemeral_limits(api))
    has_sized_volume = any(
        "sizeLimit" in (volume.get("emptyDir") or {})
        or "persistentVolumeClaim" in volume
        or "ephemeral" in volume
        for volume in api.spec.get("volumes") or ()
    )
    if not found and not has_sized_volume:
        return None
    return _Limits(found, CLEAR_RATIO * min(found.values(), default=math.inf))


def _ephemeral_limits(api: ApiPod) -> Iterator[tuple[Allotment, int]]:
    if not (pod_bytes := pod_limits(api).ephemeral_storage_bytes):
        return
    yield Allotment("pod"), pod_bytes
    for container in (*(api.spec.get("initContainers") or ()), *(api.spec.get("containers") or ())):
        name = container.get("name", "")
        own_bytes = container_limits(api, name).ephemeral_storage_bytes
        if own_bytes and own_bytes < pod_bytes:  # otherwise the pod's is reached no later
            yield Allotment("container", name), own_bytes


def _key(uid: str, allotment: Allotment) -> str:
    return f"{STORAGE_NEAR_LIMIT}/{uid}/{allotment.kind}/{allotment.name}"


def _uid_of(key: str) -> str:
    return key.partition("/")[2].partition("/")[0]
