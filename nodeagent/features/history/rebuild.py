"""Turns recorded rows back into a Snapshot, so that the past goes through the same code as the present."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodeagent.features.history.blocks import Block, Run, Subject
from nodeagent.features.history.layouts import (
    CGROUP_COLUMNS,
    DEVICE_COLUMNS,
    DISK_COLUMNS,
    FILESYSTEM_COLUMNS,
    INTERFACE_COLUMNS,
    NANOCORES_PER_UNIT,
    NS_PER_MS,
    OWNER_COLUMNS,
    PRESSURE_COLUMNS,
    US_PER_MS,
    CgroupLayout,
    FilesystemLayout,
    Layout,
    NodeFacts,
    OwnerLayout,
    PodFacts,
    from_bits,
    minute_column,
)
from nodeagent.features.pods.model import OomCount
from nodeagent.model.cgroup import Activity, CgroupSample, DeviceIo, Limits, Memory, Pressure, Psi, Throttling
from nodeagent.model.cluster import ApiPod, ClusterView
from nodeagent.model.network import Interface, Network
from nodeagent.model.snapshot import Container, DiskCounters, Node, Pod, PodTotals, Snapshot
from nodeagent.model.storage import DiskOwner, Filesystem, FsStats, HeldFile, PodStorage, Storage

_Values = Iterator[Any]


class Rebuilt(NamedTuple):
    snapshot: Snapshot
    ooms: Mapping[str, OomCount]


def latest_runs(block: Block, sample: int) -> list[Run]:
    """Returns one run for each key. In a minute, a pod has a row for each layout that it had."""
    runs = block.runs_at(sample)
    if not block.is_of_minutes or len({run.subject.key for run in runs}) == len(runs):
        return runs
    runs.sort(key=lambda run: -(run.column(minute_column(run.subject.layout) + 1)[sample - run.first] or 0))
    return list({run.subject.key: run for run in runs}.values())


def rebuild(block: Block, sample: int) -> Rebuilt:
    builder = _Builder(block.times_s[sample], block.monotonic_s[sample])
    for run in latest_runs(block, sample):
        builder.add(run.subject, iter(run.row(sample - run.first)))
    return builder.result()


def _scaled(units: int | None, factor: int) -> int | None:
    return units and units * factor


class _Builder:
    def __init__(self, time_s: float, monotonic_s: float) -> None:
        self._time_s, self._monotonic_s = time_s, monotonic_s
        self._node = Node("")
        self._node_manifest: dict[str, Any] | None = None
        self._filesystems: tuple[Filesystem, ...] = ()
        self._pods: list[Pod] = []
        self._passing: list[PodTotals] = []
        self._cgroups: dict[str, CgroupSample] = {}
        self._storage: dict[str, PodStorage] = {}
        self._api_pods: dict[str, ApiPod] = {}
        self._ooms: dict[str, OomCount] = {}

    def result(self) -> Rebuilt:
        pods = tuple(sorted(self._pods, key=lambda pod: (pod.namespace, pod.name)))
        by_role = {role: each.stats for each in self._filesystems for role in each.roles}
        storage = Storage(by_role.get("kubelet"), pods=self._storage, filesystems=self._filesystems)
        cluster = ClusterView(bool(self._api_pods), self._api_pods, self._node_manifest)
        snapshot = Snapshot(
            self._time_s, self._monotonic_s, self._node, pods, self._cgroups, storage,
            cluster=cluster, passing_pods=tuple(self._passing),
        )  # fmt: skip
        return Rebuilt(snapshot, self._ooms)

    def add(self, subject: Subject, values: _Values) -> None:
        layout = subject.layout
        cgroup = self._cgroup(layout.cgroup, values)
        containers = tuple(
            Container(each.id, each.name, each.image, each.created_s, self._cgroup(each.cgroup, values))
            for each in layout.containers
        )
        network = None
        if layout.interface is not None:
            primary = Interface(layout.interface, *islice(values, len(INTERFACE_COLUMNS)))
            network = Network(self._time_s, (primary,), primary)
        if facts := layout.pod:
            self._add_pod_facts(subject, layout, facts, values)
            key, namespace, name, api = subject.key, subject.namespace, subject.name, subject.api
            if cgroup:
                qos: Any = facts.qos
                self._pods.append(
                    Pod(
                        key,
                        namespace,
                        name,
                        qos,
                        facts.started_s or 0,
                        cgroup,
                        containers,
                        None,
                        network,
                        facts.host_network,
                        api,
                    )
                )
            elif facts.state == "passing":
                totals = _scaled(next(values), NS_PER_MS), next(values)
                self._passing.append(PodTotals(key, namespace, name, api, 0, facts.started_s or 0, *totals))
        elif node := layout.node:
            disks = self._disks(node, values)
            self._node = Node(
                subject.name,
                node.boot_s,
                node.cpu_cores,
                node.memory_bytes,
                cgroup,
                containers,
                network,
                disks,
            )
            self._node_manifest = {"metadata": {"name": subject.name, "labels": node.labels}}
            self._filesystems = tuple(self._filesystem(each, values) for each in node.filesystems)

    def _add_pod_facts(self, subject: Subject, layout: Layout, facts: PodFacts, values: _Values) -> None:
        uid, ephemeral_bytes, has_unmeasured = subject.key, next(values), next(values)
        owners = tuple(self._owner(each, values) for each in layout.owners)
        rootfs: dict[str, FsStats] = {}
        logs: dict[str, FsStats] = {}
        for container in layout.containers:
            for by_id in (rootfs, logs):
                if (used_bytes := next(values)) is not None:
                    by_id[container.id] = FsStats(self._time_s, used_bytes=used_bytes)
        if owners or rootfs or has_unmeasured or ephemeral_bytes is not None:
            ephemeral = None if ephemeral_bytes is None else FsStats(self._time_s, used_bytes=ephemeral_bytes)
            self._storage[uid] = PodStorage(rootfs, logs, (), ephemeral, owners, bool(has_unmeasured))
        if subject.api:
            self._api_pods[uid] = subject.api
        if facts.oom_kills:
            kills = facts.oom_kills, subject.api, facts.oom_kills_by_container
            self._ooms[uid] = OomCount(subject.namespace, subject.name, *kills)

    def _cgroup(self, layout: CgroupLayout | None, values: _Values) -> CgroupSample | None:
        if layout is None:
            return None
        (
            rate, cpu_ms, periods, throttled_periods, throttled_ms, waited_ms, *memory,
            refaults, peak_bytes, oom_kills, oom_group_kills,
        ) = islice(values, len(CGROUP_COLUMNS))  # fmt: skip
        stalls = (
            [_psi(*islice(values, len(PRESSURE_COLUMNS))) for _ in range(3)] if layout.has_pressure else []
        )
        io = tuple(DeviceIo(*device, *islice(values, len(DEVICE_COLUMNS))) for device in layout.devices)
        sample = self._cgroups[layout.path] = CgroupSample(
            layout.path, layout.inode, layout.created_s, self._time_s, self._monotonic_s,
            _scaled(cpu_ms, NS_PER_MS), _scaled(rate, NANOCORES_PER_UNIT),
            None if periods is None else Throttling(periods, throttled_periods, throttled_ms * NS_PER_MS),
            None if memory[0] is None else replace(Memory(*memory), refaults=refaults), io,
            Activity(None, None, None, peak_bytes, oom_kills, oom_group_kills, _scaled(waited_ms, NS_PER_MS)),
            Limits(*layout.limits), *stalls,
        )  # fmt: skip
        return sample

    def _owner(self, layout: OwnerLayout, values: _Values) -> DiskOwner:
        used_bytes, inodes, age_s, is_partial, growth = islice(values, len(OWNER_COLUMNS))
        files = tuple(
            HeldFile(file.path, next(values), file.pid, file.command, file.device, file.identity)
            for file in layout.files
        )
        kind: Any = layout.kind
        return DiskOwner(
            kind, layout.name, used_bytes, inodes, self._time_s - age_s, layout.device, layout.path,
            layout.path_in_filesystem, layout.limit_bytes, layout.claim, bool(is_partial), layout.in_memory,
            files, tuple((device, next(values)) for device in layout.devices), growth, layout.culprit_path,
        )  # fmt: skip

    def _disks(self, node: NodeFacts, values: _Values) -> tuple[DiskCounters, ...]:
        return tuple(
            DiskCounters(*disk, **dict(zip(DISK_COLUMNS, values, strict=False))) for disk in node.disks
        )

    def _filesystem(self, layout: FilesystemLayout, values: _Values) -> Filesystem:
        *counts, age_s, images_bytes, growth_bits = islice(values, len(FILESYSTEM_COLUMNS))
        stats = FsStats(
            self._time_s - age_s,
            **dict(zip(FILESYSTEM_COLUMNS, counts, strict=False)),
            device=layout.device or None,
        )
        growth = from_bits(growth_bits)
        return Filesystem(
            layout.device,
            layout.source,
            layout.type,
            layout.mount_point,
            stats,
            layout.roles,
            images_bytes,
            growth,
        )


def _psi(some_ms: int | None, full_ms: int | None) -> Psi | None:
    """Returns the stalls' totals. Their averages aren't recorded, because the totals give them."""
    some, full = (
        None if total_ms is None else Pressure(total_ms * US_PER_MS, math.nan, math.nan, math.nan)
        for total_ms in (some_ms, full_ms)
    )
    return Psi(some, full) if some or full else None
