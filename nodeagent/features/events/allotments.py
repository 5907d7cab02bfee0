"""The parts of a pod's storage that can have a limit, how full each is, and how it got there."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from nodeagent.features.events import wording
from nodeagent.features.events.incident import Lookback, add_point
from nodeagent.features.events.model import Event
from nodeagent.features.events.trend import Point, Rise, final_rise, until_peak
from nodeagent.model.cluster import ApiPod
from nodeagent.model.storage import DiskOwner, PodStorage

# The kubelet measures volumes once a minute or two, and a pod may take a while to stop.
_PEAK_WITHIN_S = 300
_NOUNS = {"rootfs": "the writable layer of", "logs": "the logs of", "emptydir": "emptyDir"}


class Fill(NamedTuple):
    time_s: float
    used_bytes: int
    culprit: DiskOwner  # the part that grows fastest, or else the largest


class Allotment(NamedTuple):
    kind: Literal["emptydir", "pvc", "container", "pod"]
    name: str = ""

    def fill(self, storage: PodStorage | None) -> Fill | None:
        """Returns what the kubelet holds against this limit, or None if it has not been measured."""
        parts = [owner for owner in storage.owners if self._includes(owner)] if storage else []
        if not storage or not parts:
            return None
        culprit = max(parts, key=lambda part: (part.culprit_path is not None, *_weight(part)))
        used_bytes = sum(part.used_bytes for part in parts)
        if self.kind == "pod" and storage.ephemeral:
            used_bytes = max(used_bytes, storage.ephemeral.used_bytes or 0)
        return Fill(culprit.time_s, used_bytes, culprit)

    def _includes(self, owner: DiskOwner) -> bool:
        if self.kind == "pod":
            return owner.kind in _NOUNS and not owner.in_memory
        kinds = ("rootfs", "logs") if self.kind == "container" else (self.kind,)
        return owner.kind in kinds and owner.name == self.name

    def __str__(self) -> str:
        nouns = {"emptydir": f"emptyDir {self.name}", "pvc": f"volume {self.name}"}
        return nouns.get(self.kind, "ephemeral storage")


def _weight(owner: DiskOwner) -> tuple[int, int]:
    return max(owner.growth_bytes_per_s or 0, 0), owner.used_bytes


class StorageStory(NamedTuple):
    """Words an event about an allotment, from its last fill and, when asked, from the recording."""

    allotment: Allotment
    limit_bytes: int | None
    api: ApiPod | None
    fill: Fill | None
    has_ended: bool  # the pod was evicted, so its last figures may be from after the clean-up
    preface: str | None = None

    def tell(self, event: Event) -> Event:
        growth = self.fill.culprit.growth_bytes_per_s if self.fill else None
        return self._told(event, self.fill, Rise(growth) if growth and growth > 0 else None)

    def explain(self, event: Event, lookback: Lookback) -> Event:
        uid = event.uid or ""
        recorded = (self.allotment.fill(each.storage.pods.get(uid)) for each in lookback(uid, event.time_s))
        fills = [fill for fill in (*recorded, self.fill) if fill]
        points: list[Point] = []
        for fill in fills:
            add_point(points, fill.time_s, fill.used_bytes)
        if len(points) < 2:
            return self.tell(event) if self.fill or not fills else self._told(event, fills[-1], None)
        series = until_peak(points, _PEAK_WITHIN_S if self.has_ended else 0)
        recent = [fill for fill in fills if fill.time_s >= series[-1].time_s]
        fullest = max(reversed(recent), key=lambda fill: fill.used_bytes)
        return self._told(event, _with_a_path(fullest, fills), final_rise(series))

    def _told(self, event: Event, fill: Fill | None, rise: Rise | None) -> Event:
        allotment, limit_bytes = self.allotment, self.limit_bytes
        path = fill.culprit.culprit_path if fill else None
        evidence = replace(
            event.evidence,
            used_bytes=fill.used_bytes if fill else None,
            limit_bytes=limit_bytes,
            growth_bytes_per_s=None,
            volume=allotment.name if allotment.kind in ("emptydir", "pvc") else None,
            path=path,
        )
        message = wording.clauses(
            self.preface, self._amount(fill), self._pace(fill, rise), self._place(fill, path)
        )
        evidence = rise.added_to(evidence) if rise else evidence
        return replace(event, message=message, container=self._container(fill), evidence=evidence)

    def _amount(self, fill: Fill | None) -> str | None:
        limit = wording.size(self.limit_bytes) if self.limit_bytes else None
        if fill is None:
            return f"{self.allotment} over its limit of {limit}" if limit else None
        used = wording.size(fill.used_bytes)
        if self.has_ended and fill.used_bytes < (self.limit_bytes or 0):
            return f"{self.allotment} over its limit of {limit}, last seen at {used}"
        return f"{self.allotment} {used}" + (f" of {limit}" if limit else "")

    def _pace(self, fill: Fill | None, rise: Rise | None) -> str | None:
        left_bytes = self.limit_bytes - fill.used_bytes if fill and self.limit_bytes else 0
        if rise and left_bytes > 0 and not self.has_ended:
            return f"{rise}, at its limit in {wording.span(left_bytes / rise.bytes_per_s)}"
        return str(rise) if rise else None

    def _place(self, fill: Fill | None, path: str | None) -> str | None:
        if path:
            return wording.place(path)
        if fill and self.allotment.kind in ("pod", "container"):
            return f"see {_NOUNS[fill.culprit.kind]} {fill.culprit.name}"
        return None

    def _container(self, fill: Fill | None) -> str:
        """Returns the container that owns the space, or the only one that can write to its volume."""
        kind, name = (fill.culprit.kind, fill.culprit.name) if fill else self.allotment
        if kind in ("container", "rootfs", "logs"):
            return name
        writers = _writers(self.api, name) if self.api else []
        return writers[0] if len(writers) == 1 else ""


def _with_a_path(fullest: Fill, fills: Sequence[Fill]) -> Fill:
    """Takes the culprit from the last fill that named a file, if the fullest names none."""
    named = (fill for fill in reversed(fills) if fill.culprit.culprit_path)
    latest = fullest if fullest.culprit.culprit_path else next(named, fullest)
    is_recent = latest.time_s >= fullest.time_s - _PEAK_WITHIN_S
    return fullest._replace(culprit=latest.culprit) if is_recent else fullest


def _writers(api: ApiPod, volume: str) -> list[str]:
    sidecars = [
        each for each in api.spec.get("initContainers") or () if each.get("restartPolicy") == "Always"
    ]
    return [
        container.get("name", "")
        for container in (*sidecars, *(api.spec.get("containers") or ()))
        if any(
            mount.get("name") == volume and not mount.get("readOnly")
            for mount in container.get("volumeMounts") or ()
        )
    ]
