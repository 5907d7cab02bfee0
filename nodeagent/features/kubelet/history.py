"""The last minutes of every cgroup that the sampler follows."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import overload

import lz4.block
import msgspec
from msgspec.structs import replace

from nodeagent.features.kubelet.owners import OwnedCgroup, cgroup_of_node, cgroups_of_pods
from nodeagent.model.container_info import ALL_STATS, Sample, StatsRequest
from nodeagent.model.snapshot import Snapshot, UserMetrics
from nodeagent.model.summary import UserMetric
from nodeagent.model.value import Value
from nodeagent.stats.outside_pods import OutsidePods

MAX_SAMPLES = 720  # an hour at the default interval; it bounds the memory at shorter ones

# Cgroups are compressed in groups, so that reading one's past doesn't unpack that of the whole node.
_OWNERS_IN_A_GROUP = 8  # pods, or cgroups outside them
_BATCH_BYTES = 2 << 20  # about how much a reader unpacks at once


class _CgroupStamp(Value, frozen=True):
    """The first fields of a CgroupSample, which are all that is needed to select one."""

    path: str
    inode: int
    created_s: float
    time_s: float


class _Stamp(Value, frozen=True):
    cgroup: _CgroupStamp


_MEMBERS = msgspec.msgpack.Decoder(list[msgspec.Raw])
_SAMPLE = msgspec.msgpack.Decoder(Sample)
_STAMP = msgspec.msgpack.Decoder(_Stamp)
_Paths = tuple[str, ...]


class _Pass(Value, frozen=True):
    monotonic_s: float
    paths: dict[int, _Paths]  # by group; one pass shares them with the next
    groups: dict[int, bytes]  # compressed: they are seldom read, and as objects take ten times the memory

    def unpack(self, group: int) -> dict[str, msgspec.Raw]:
        if group not in self.groups:
            return {}
        members = _MEMBERS.decode(lz4.block.decompress(self.groups[group]))
        return dict(zip(self.paths[group], members, strict=True))


class _PackedSamples(Sequence[Sample]):
    """One cgroup's samples, each decoded only when it is read."""

    def __init__(self, path: str, packed: Sequence[msgspec.Raw]) -> None:
        self._path = path
        self._packed = packed

    def __len__(self) -> int:
        return len(self._packed)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | Sequence[Sample]:
        if isinstance(index, slice):
            return _PackedSamples(self._path, self._packed[index])
        return _unpacked(self._path, self._packed[index])


class HistoryView:
    """The history as it stood at one moment, so that a long answer agrees with itself."""

    def __init__(self, passes: tuple[_Pass, ...], group_by_path: Mapping[str, int]) -> None:
        self.passes = passes  # oldest first
        self.group_by_path = group_by_path  # of the cgroups in the newest pass

    def newest(self, paths: Iterable[str]) -> dict[str, Sample]:
        """Returns the newest sample of each of `paths` that is followed."""
        return {path: samples[0] for path, samples in self.read(paths, StatsRequest(num_stats=1))}

    def read(self, paths: Iterable[str], request: StatsRequest) -> Iterator[tuple[str, Sequence[Sample]]]:
        """Yields each followed path with the samples that `request` selects, oldest first.

        Paths come in the order that is cheapest to read. A sample is never of an earlier cgroup of that path.
        """
        group_of = self.group_by_path.__getitem__
        followed = sorted((path for path in paths if path in self.group_by_path), key=group_of)
        most_samples = min(_most_samples(request), len(self.passes))
        for group, members in itertools.groupby(followed, group_of):
            newest = self.passes[-1].unpack(group)
            batch: list[str] = []
            batch_bytes = 0
            for path in members:
                batch.append(path)
                batch_bytes += len(newest[path]) * most_samples
                if batch_bytes >= _BATCH_BYTES:
                    yield from self._read_batch(group, batch, request)
                    batch, batch_bytes = [], 0
            yield from self._read_batch(group, batch, request)

    def _read_batch(
        self, group: int, paths: Sequence[str], request: StatsRequest
    ) -> Iterator[tuple[str, Sequence[Sample]]]:
        (start_s, end_s), most_samples = _time_range(request), _most_samples(request)
        chosen: dict[str, list[msgspec.Raw]] = {path: [] for path in paths}
        inodes: dict[str, int] = {}
        unfinished = list(paths) if most_samples else []
        for past in reversed(self.passes):
            if not unfinished:
                break
            by_path = past.unpack(group)
            candidates, unfinished = [path for path in unfinished if path in by_path], []
            for path in candidates:
                stamp = _STAMP.decode(by_path[path]).cgroup
                if inodes.setdefault(path, stamp.inode) != stamp.inode:
                    continue
                if start_s <= stamp.time_s <= end_s:
                    chosen[path].append(by_path[path].copy())  # without a copy it would keep its whole group
                if len(chosen[path]) < most_samples:
                    unfinished.append(path)
        for path in paths:
            yield path, _PackedSamples(path, chosen.pop(path)[::-1])


class History:
    """The sampler's thread adds, and any thread reads."""

    def __init__(self, keep_s: float) -> None:
        self._keep_s = keep_s
        self._outside_pods = OutsidePods()
        self._group_by_owner: dict[str, int] = {}  # by a pod's UID, or the path of a cgroup outside the pods
        self._owners: dict[int, list[str]] = {}  # the same, by group
        self._paths: dict[int, _Paths] = {}
        self._view = self._view_before = HistoryView((), {})

    def add(self, snapshot: Snapshot) -> None:
        paths, packed = {}, {}
        for group, cgroups in self._groups(snapshot):
            paths[group] = tuple([owned.cgroup.path for owned in cgroups])
            packed[group] = _packed(_samples(cgroups, snapshot.user_metrics))
        group_by_path = self._view.group_by_path
        if paths != self._paths:
            before = self._paths
            self._paths = {
                group: before[group] if before.get(group) == new else new for group, new in paths.items()
            }
            group_by_path = {path: group for group, members in self._paths.items() for path in members}
        oldest_s = snapshot.monotonic_s - self._keep_s
        kept = (old for old in self._view.passes if old.monotonic_s >= oldest_s)
        self._view_before = self._view
        self._view = HistoryView(
            (*kept, _Pass(snapshot.monotonic_s, self._paths, packed))[-MAX_SAMPLES:], group_by_path
        )

    def view(self, snapshot: Snapshot) -> HistoryView:
        """Returns the history up to `snapshot`. The next one is added a moment before it is served."""
        view = self._view
        is_ahead = view.passes and view.passes[-1].monotonic_s > snapshot.monotonic_s
        return self._view_before if is_ahead else view

    def samples(self, paths: Collection[str]) -> dict[str, list[Sample]]:
        """Returns every sample, oldest first, of each of `paths` that is followed."""
        found = dict(self._view.read(paths, StatsRequest(num_stats=ALL_STATS)))
        return {path: list(found[path]) for path in paths if path in found}

    def _groups(self, snapshot: Snapshot) -> Iterator[tuple[int, list[OwnedCgroup]]]:
        """Yields each group's cgroups, so that they are packed while they are in the processor's cache."""
        pods = {pod.uid: pod for pod in snapshot.pods}
        owners = dict.fromkeys(self._outside_pods.paths(snapshot)) | pods
        if owners.keys() != self._group_by_owner.keys():
            self._group_by_owner, self._owners = _grouped(owners, self._group_by_owner), {}
            for owner, group in self._group_by_owner.items():
                self._owners.setdefault(group, []).append(owner)
        for group, members in self._owners.items():
            of_node = [cgroup_of_node(path, snapshot) for path in members if path not in pods]
            yield group, of_node + cgroups_of_pods([pods[uid] for uid in members if uid in pods], snapshot)


def select(samples: list[Sample], request: StatsRequest) -> list[Sample]:
    """Returns those of `samples`, which are oldest first, that `request` asks for."""
    start_s, end_s = _time_range(request)
    chosen = [sample for sample in samples if start_s <= sample.cgroup.time_s <= end_s]
    return chosen[max(0, len(chosen) - _most_samples(request)) :]


def _time_range(request: StatsRequest) -> tuple[float, float]:
    # Replies give times to the microsecond, and a time from a reply must select its own sample.
    start_s = -math.inf if request.start_s is None else request.start_s - 1e-6
    return start_s, math.inf if request.end_s is None else request.end_s + 1e-6


def _most_samples(request: StatsRequest) -> int:
    is_unlimited = request.num_stats == ALL_STATS or None not in (request.start_s, request.end_s)
    return sys.maxsize if is_unlimited else request.num_stats


def _grouped(owners: Collection[str], before: Mapping[str, int]) -> dict[str, int]:
    """Gives each owner the group that it had `before`, or else the first one with room."""
    group_by_owner = {owner: before[owner] for owner in owners if owner in before}
    sizes = Counter(group_by_owner.values())
    vacancies = (group for group in itertools.count() for _ in range(_OWNERS_IN_A_GROUP - sizes[group]))
    return group_by_owner | {owner: next(vacancies) for owner in owners if owner not in before}


def _samples(cgroups: Iterable[OwnedCgroup], scraped: Mapping[str, UserMetrics]) -> list[Sample]:
    """Returns the samples without their paths, which are the keys and would add half to their size."""
    return [
        Sample(
            replace(owned.cgroup, path=""),
            owned.network,
            owned.filesystems,
            _user_metrics(owned, scraped) if scraped else (),
        )
        for owned in cgroups
    ]


def _packed(samples: list[Sample]) -> bytes:
    try:
        encoded = msgspec.msgpack.encode(samples)
    except OverflowError:
        encoded = msgspec.msgpack.encode(_within_64_bits(msgspec.to_builtins(samples)))
    compressed: bytes = lz4.block.compress(encoded)
    return compressed


def _within_64_bits(value: object) -> object:
    """Caps the numbers that MessagePack can't hold. Only a garbled file gives one."""
    if isinstance(value, list | tuple):
        return [_within_64_bits(item) for item in value]
    return min(value, 2**64 - 1) if isinstance(value, int) else value


def _user_metrics(owned: OwnedCgroup, by_pod: Mapping[str, UserMetrics]) -> tuple[UserMetric, ...]:
    scraped = by_pod.get(owned.pod.uid) if owned.pod else None
    return scraped.of(owned.member) if scraped and owned.member else ()


def _unpacked(path: str, raw: msgspec.Raw) -> Sample:
    sample = _SAMPLE.decode(raw)
    return replace(sample, cgroup=replace(sample.cgroup, path=path))
