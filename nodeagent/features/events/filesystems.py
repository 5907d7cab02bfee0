"""Notices a filesystem that is nearly out of space or inodes, and names the pod that fills it."""

from collections.abc import Iterator

from nodeagent.features.events import wording
from nodeagent.features.events.incident import Incident, Past
from nodeagent.features.events.latch import Latches
from nodeagent.features.events.model import FILESYSTEM_NEAR_FULL, Event, Evidence
from nodeagent.features.events.trend import Rise
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.storage import Filesystem

_NOTABLE_RATIO = 0.25  # of the filesystem's growth
_LONGEST_FORECAST_S = 7 * 86400


class FilesystemWatch:
    def __init__(self, past: Past) -> None:
        self._latches = Latches(past, FILESYSTEM_NEAR_FULL)
        if last := past.last:
            for filesystem in last.storage.filesystems:
                for resource, used_ratio in _used_ratios(filesystem):
                    self._latches.recall(_key(filesystem, resource), used_ratio, last.time_s)

    def update(self, snapshot: Snapshot) -> Iterator[Incident]:
        for filesystem in snapshot.storage.filesystems:
            for resource, used_ratio in _used_ratios(filesystem):
                key = _key(filesystem, resource)
                if level := self._latches.rise(key, used_ratio, snapshot.time_s):
                    describe = _short_of_space if resource == "space" else _short_of_inodes
                    message, evidence = describe(filesystem, used_ratio, snapshot)
                    covers = {key: level}
                    yield Incident(
                        Event(
                            snapshot.time_s, FILESYSTEM_NEAR_FULL, message, evidence=evidence, covers=covers
                        )
                    )


def _key(filesystem: Filesystem, resource: str) -> str:
    return f"{FILESYSTEM_NEAR_FULL}/{resource}/{filesystem.mount_point}"


def _used_ratios(filesystem: Filesystem) -> Iterator[tuple[str, float]]:
    """Yields the shares that are not available, which is how the kubelet's thresholds count."""
    stats = filesystem.stats
    if stats.capacity_bytes and stats.available_bytes is not None:
        yield "space", 1 - stats.available_bytes / stats.capacity_bytes
    if stats.inodes and stats.inodes_free is not None:
        yield "inodes", 1 - stats.inodes_free / stats.inodes


def _short_of_space(filesystem: Filesystem, used_ratio: float, snapshot: Snapshot) -> tuple[str, Evidence]:
    stats, growth = filesystem.stats, filesystem.growth_bytes_per_s or 0
    available_bytes = stats.available_bytes or 0
    evidence = Evidence(stats.used_bytes, stats.capacity_bytes, mount_point=filesystem.mount_point)
    amount = f"{wording.size(available_bytes)} of {wording.size(stats.capacity_bytes or 0)} left"
    pace = None
    if growth > 0 and available_bytes / growth <= _LONGEST_FORECAST_S:
        evidence = Rise(growth).added_to(evidence)
        pace = f"{Rise(growth)}, full in {wording.span(available_bytes / growth)}"
    head = f"{wording.quoted(filesystem.mount_point)} is {used_ratio:.0%} full, with {amount}"
    return wording.clauses(head, pace, _top_owner(filesystem, snapshot, by_inodes=False)), evidence


def _short_of_inodes(filesystem: Filesystem, used_ratio: float, snapshot: Snapshot) -> tuple[str, Evidence]:
    point, free = wording.quoted(filesystem.mount_point), filesystem.stats.inodes_free
    head = f"{point} has used {used_ratio:.0%} of its inodes, with {free:,} left"
    message = wording.clauses(head, _top_owner(filesystem, snapshot, by_inodes=True))
    return message, Evidence(mount_point=filesystem.mount_point)


def _top_owner(filesystem: Filesystem, snapshot: Snapshot, by_inodes: bool) -> str | None:
    """Names the pod's owner that does much of the growing, or else the largest."""
    owners = [
        (pod, owner)
        for pod in snapshot.pods
        if (storage := snapshot.storage.pods.get(pod.uid))
        for owner in storage.owners
        if owner.device == filesystem.device
    ]
    if not owners:
        return None
    pod, owner = max(owners, key=lambda each: each[1].growth_bytes_per_s or 0)
    growth = owner.growth_bytes_per_s or 0
    if by_inodes:
        pod, owner = max(owners, key=lambda each: each[1].inodes)
        rank, amount = "most", f"{owner.inodes:,} inodes"
    elif growth > _NOTABLE_RATIO * max(filesystem.growth_bytes_per_s or 0, 0):
        rank, amount = "fastest", wording.rate(growth)
    else:
        pod, owner = max(owners, key=lambda each: each[1].used_bytes)
        rank, amount = "largest", wording.size(owner.used_bytes)
    path = f", {wording.place(owner.culprit_path)}" if owner.culprit_path and not by_inodes else ""
    return f"{rank} among pods: {pod.namespace}/{pod.name} {owner.kind} {owner.name}, {amount}{path}"
