"""Wakes a resting layer if it could have filled its ephemeral-storage limit meanwhile.

A quiet layer is measured once a minute, and the kubelet evicts sooner than that.
"""

from collections.abc import Collection, Mapping

from nodeagent.features.disk.found import Subject
from nodeagent.features.disk.limits import limits_of
from nodeagent.features.disk.readings import Readings
from nodeagent.model.storage import Storage
from nodeagent.sources.disk.findings import SMALL_TREE_ENTRIES

# What others delete meanwhile hides a part of the growth.
_ROOM_RATIO = 0.5


class LayerAlarms:
    def __init__(self, readings: Readings) -> None:
        self._readings = readings
        self._used_bytes = 0
        self._grown_bytes = 0  # the sum of the rounds in which the filesystems grew
        self._alarms: dict[str, float] = {}  # by pod: the growth at which its layers are woken

    def note_round(self, storage: Storage, subjects: Mapping[str, Subject], changed: Collection[str]) -> None:
        filesystems = [each for each in storage.filesystems if each.roles]
        used_bytes = sum(each.stats.used_bytes or 0 for each in filesystems)
        self._grown_bytes += max(0, used_bytes - self._used_bytes)
        self._used_bytes = used_bytes
        measured_s = max((each.stats.time_s or 0 for each in filesystems), default=0)
        grown_bytes, pods = self._grown_bytes, storage.pods
        for uid in [
            uid for uid, due_bytes in self._alarms.items() if grown_bytes > due_bytes or uid not in pods
        ]:
            del self._alarms[uid]
            if subject := subjects.get(uid):
                self._wake(subject, measured_s)
                self._set(subject)
        for uid in changed:
            if subject := subjects.get(uid):
                self._set(subject)

    def _set(self, subject: Subject) -> None:
        limits = [
            each for each in limits_of(subject.storage, subject.api) if each.kind in ("container", "pod")
        ]
        if limits:
            room_bytes = max(0, min(limit.limit_bytes - limit.used_bytes for limit in limits))
            due_bytes = self._grown_bytes + _ROOM_RATIO * room_bytes
            self._alarms[subject.uid] = min(due_bytes, self._alarms.get(subject.uid, due_bytes))

    def _wake(self, subject: Subject, measured_s: float) -> None:
        # To start afresh would throw away the progress of a long walk.
        self._readings.measure_again(
            self._readings.get(("layer", owner.path))
            for owner in subject.storage.owners
            if owner.kind == "rootfs" and owner.path
            if owner.time_s < measured_s and owner.inodes <= SMALL_TREE_ENTRIES
        )
