"""Adds the owners up, so that each byte of a filesystem counts once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from nodeagent.features.disk.limits import Limit, limits_of, next_limit
from nodeagent.features.disk.model import KIND_OF_SUBKIND, DiskReport, FilesystemUse, OpenFile, OwnerUse
from nodeagent.model.cluster import ApiPod
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.model.storage import DiskOwner, Filesystem

_FILES_LISTED = 10
_SHAREABLE = ("hostpath", "pvc")
_SHARED_KINDS = (*_SHAREABLE, "deleted_open")


def report_disks(snapshot: Snapshot, *, with_limits: bool = True) -> DiskReport:
    """Returns the report, from the Snapshot alone. No metric needs the owners' next limits."""
    storage = snapshot.storage
    pods = [(pod, storage.pods[uid]) for uid, pod in listed_pods(snapshot) if uid in storage.pods]
    owned = [
        (pod, owner, limits)
        for pod, found in pods
        for limits in [limits_of(found, pod.api if isinstance(pod, Pod) else None) if with_limits else ()]
        for owner in found.owners
    ]
    has_unmeasured = any(found.has_unmeasured for _, found in pods)
    sharing = _Sharing([owner for _, owner, _ in owned])
    pods_bytes: dict[str | None, float] = {}
    uses = []
    for pod, owner, limits in owned:
        share = None
        if owner.kind in _SHARED_KINDS or owner.bytes_by_device:
            counted_bytes = 0.0
            for device, part_bytes in sharing.parts(owner):
                pods_bytes[device] = pods_bytes.get(device, 0) + part_bytes
                counted_bytes += part_bytes
            share = None if counted_bytes == owner.used_bytes else counted_bytes / owner.used_bytes
        else:
            pods_bytes[owner.device] = pods_bytes.get(owner.device, 0) + owner.used_bytes
        uses.append(_owner_use(pod, owner, share, limits, snapshot.time_s))
    uses.sort(key=attrgetter("used_bytes"), reverse=True)
    partial_devices = {owner.device for _, owner, _ in owned if owner.partial}
    if has_unmeasured:  # there is no telling which filesystem holds it
        partial_devices |= {found.device for found in storage.filesystems if found.device}
    filesystems = [
        _filesystem_use(
            found, round(pods_bytes.get(found.device, 0)), found.device in partial_devices, snapshot.time_s
        )
        for found in storage.filesystems
    ]
    return DiskReport(snapshot.node.name, snapshot.time_s, filesystems, uses, lists_paths=True)


def listed_pods(snapshot: Snapshot) -> Iterable[tuple[str, Pod | ApiPod]]:
    """Returns the running and the finished pods with their UIDs. A running pod wins a name that two have."""
    finished = [(uid, api) for uid, api in snapshot.cluster.pods.items() if api.is_terminal]
    finished.sort(key=lambda each: (each[1].namespace, each[1].name))  # so that ties replay in the same order
    running = [(pod.uid, pod) for pod in snapshot.pods]
    names = {(pod.namespace, pod.name) for pod in snapshot.pods}
    return [*running, *((uid, api) for uid, api in finished if (api.namespace, api.name) not in names)]


class _Sharing:
    """Divides a directory or file equally among its users. A directory inside another's counts nothing."""

    def __init__(self, owners: Sequence[DiskOwner]) -> None:
        self._directories = Counter(
            (owner.device, owner.path_in_filesystem) for owner in owners if owner.kind in _SHAREABLE
        )
        self._files = Counter(file.identity for owner in owners if owner.files for file in owner.files)

    def parts(self, owner: DiskOwner) -> Iterator[tuple[str | None, float]]:
        """Yields the bytes to count for an owner, by device."""
        if owner.kind == "deleted_open":
            yield from ((file.device, file.used_bytes / self._files[file.identity]) for file in owner.files)
        elif owner.kind not in _SHAREABLE:
            yield from owner.bytes_by_device or [(owner.device, owner.used_bytes)]
        elif not self._is_nested(owner):
            yield owner.device, owner.used_bytes / self._directories[owner.device, owner.path_in_filesystem]

    def _is_nested(self, owner: DiskOwner) -> bool:
        path = (owner.path_in_filesystem or "").rstrip("/")
        while path:
            path = path.rpartition("/")[0]
            if (owner.device, path or "/") in self._directories:
                return True
        return False


def _owner_use(
    pod: Pod | ApiPod, owner: DiskOwner, share: float | None, limits: Sequence[Limit], now_s: float
) -> OwnerUse:
    is_claim = owner.kind == "pvc"
    return OwnerUse(
        pod.namespace,
        pod.name,
        KIND_OF_SUBKIND.get(owner.kind, owner.kind),
        owner.name,
        owner.used_bytes,
        owner.inodes,
        _age_s(now_s, owner.time_s),
        owner.path,
        owner.claim,
        None if is_claim else owner.limit_bytes,
        owner.limit_bytes if is_claim else None,
        share,
        owner.partial or None,
        owner.in_memory or None,
        _largest_files(owner) if owner.files else None,
        owner.kind if owner.kind in KIND_OF_SUBKIND else None,
        owner.growth_bytes_per_s,
        next_limit(owner, limits) if limits else None,
        owner.culprit_path,
    )


def _largest_files(owner: DiskOwner) -> list[OpenFile]:
    return [
        OpenFile(file.path, file.used_bytes, file.pid, file.command) for file in owner.files[:_FILES_LISTED]
    ]


def _filesystem_use(found: Filesystem, pods_bytes: int, partial: bool, now_s: float) -> FilesystemUse:
    # The rate is rounded first, as the recording keeps it, so that a replay gives the same time until full.
    stats, growth = found.stats, found.growth_bytes_per_s and round(found.growth_bytes_per_s, 1)
    used_bytes, available_bytes = stats.used_bytes or 0, stats.available_bytes or 0
    # Figures of different ages, reflinks and compression can each make the parts exceed the whole.
    pods_bytes = min(pods_bytes, used_bytes)
    images_bytes = None if found.images_bytes is None else min(found.images_bytes, used_bytes - pods_bytes)
    return FilesystemUse(
        found.mount_point,
        found.source,
        found.type,
        found.roles,
        _age_s(now_s, stats.time_s or now_s),
        stats.capacity_bytes or 0,
        available_bytes,
        used_bytes,
        pods_bytes,
        used_bytes - pods_bytes - (images_bytes or 0),
        images_bytes,
        stats.inodes or None,  # btrfs has no fixed number, and says 0
        stats.inodes_free if stats.inodes else None,
        growth,
        round(available_bytes / growth) if growth and growth > 0 else None,
        partial or None,
    )


def _age_s(now_s: float, time_s: float) -> float:
    return int((now_s - time_s) * 10) / 10 if now_s > time_s else 0.0
