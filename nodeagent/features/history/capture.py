"""Turns a Snapshot into a layout and a row for each pod. It runs on the sampler's thread, so it is terse."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, cast

import msgspec
from msgspec.structs import astuple, replace

from nodeagent.features.history.blocks import Subject
from nodeagent.features.history.layouts import (
    DEVICE_COLUMNS,
    DISK_COLUMNS,
    FILESYSTEM_COLUMNS,
    INTERFACE_COLUMNS,
    NANOCORES_PER_UNIT,
    NODE_KEY,
    NS_PER_MS,
    US_PER_MS,
    CgroupLayout,
    ContainerLayout,
    FilesystemLayout,
    HeldFileLayout,
    Layout,
    NodeFacts,
    OwnerLayout,
    PodFacts,
    Row,
    to_bits,
)
from nodeagent.features.history.manifests import recorded_manifest
from nodeagent.features.pods.model import OomCount
from nodeagent.model.cgroup import NEVER_STALLED, CgroupSample, Memory
from nodeagent.model.cluster import ApiPod
from nodeagent.model.network import Network
from nodeagent.model.snapshot import Container, Pod, PodTotals, Snapshot
from nodeagent.model.storage import DiskOwner, HeldFile, PodStorage
from nodeagent.stats.outside_pods import OutsidePods

_FILES_NAMED = 10  # as many as the disk report lists
_LARGEST = 2**62
_NO_STORAGE = PodStorage()
_NO_MEMORY = Memory(cast(int, None))
_encode = msgspec.msgpack.Encoder().encode
_interface, _device, _disk = (attrgetter(*each) for each in (INTERFACE_COLUMNS, DEVICE_COLUMNS, DISK_COLUMNS))
_filesystem = attrgetter(*FILESYSTEM_COLUMNS[:6])
_owner_facts = attrgetter(*OwnerLayout.__struct_fields__[:-2])
_filesystem_facts = attrgetter(*FilesystemLayout.__struct_fields__)


_Marks = list[Any]  # all that a layout depends on, as values that are quick to compare


class Capturer:
    def __init__(self) -> None:
        self._known: dict[str, tuple[_Marks, Subject]] = {}
        self._outside_pods = OutsidePods()

    def capture(self, snapshot: Snapshot, ooms: Mapping[str, OomCount]) -> list[tuple[Subject, bytes]]:
        """Returns a row for every subject. A subject is the same object while its layout is the same."""
        before, self._known, captured = self._known, {}, []
        for key, marks, row, describe, arguments in self._subjects(snapshot, ooms):
            known = before.get(key)
            if known is None or known[0] != marks:
                namespace, name, layout = describe(*arguments)
                subject = Subject(key, namespace, name, _encoded(layout))
                is_same = known and (known[1].name, known[1].packed_layout) == (name, subject.packed_layout)
                known = marks, known[1] if known and is_same else subject
            self._known[key] = known
            captured.append((known[1], _encoded(row)))
        return captured

    def _subjects(
        self, snapshot: Snapshot, ooms: Mapping[str, OomCount]
    ) -> Iterator[tuple[str, _Marks, Row, Any, tuple[Any, ...]]]:
        """Yields each key with its marks, its row, and a function and arguments that give its layout."""
        yield NODE_KEY, *_node_row(snapshot), _describe_node, (snapshot,)
        now_s, storages = snapshot.time_s, snapshot.storage.pods
        for pod in snapshot.pods:
            storage, kills = storages.get(pod.uid, _NO_STORAGE), ooms.get(pod.uid)
            marks: _Marks = [pod.api, pod.name, pod.started_s, pod.host_network, kills]
            row: Row = []
            _add_members(pod.cgroup, pod.containers, pod.network, marks, row)
            _add_storage(storage, now_s, marks, row)
            for container in pod.containers:
                rootfs, logs = storage.rootfs.get(container.id), storage.logs.get(container.id)
                row += (rootfs.used_bytes or 0 if rootfs else None, logs.used_bytes if logs else None)
            yield pod.uid, marks, row, _describe_pod, (pod, storage, kills)
        for totals in _not_running(snapshot, ooms):
            # The disk report drops a pod once it has left the API, though its files may take longer to go.
            is_listed = totals.uid in snapshot.cluster.pods
            storage = storages.get(totals.uid, _NO_STORAGE) if is_listed else _NO_STORAGE
            kills = ooms.get(totals.uid)
            marks, row = [totals.api, totals.name, totals.inode, kills], []
            _add_storage(storage, now_s, marks, row)
            row += (totals.cpu_usage_ns and totals.cpu_usage_ns // NS_PER_MS, totals.memory_peak_bytes)
            yield totals.uid, marks, row, _describe_not_running, (totals, storage, kills)
        for path in self._outside_pods.paths(snapshot):
            if path != NODE_KEY:
                marks, row = [], []
                _add_cgroup(snapshot.cgroups[path], marks, row)
                yield path, marks, row, _describe_cgroup, (snapshot.cgroups[path],)


def _not_running(snapshot: Snapshot, ooms: Mapping[str, OomCount]) -> list[PodTotals]:
    """Returns the pods that have no sample, but totals, disk space or OOM kills."""
    running = {pod.uid for pod in snapshot.pods}
    found = {totals.uid: totals for totals in snapshot.passing_pods}
    for uid in snapshot.storage.pods.keys() - running:
        if api := snapshot.cluster.pods.get(uid):
            found.setdefault(uid, PodTotals(uid, api.namespace, api.name, api))
    for uid, count in ooms.items():
        found.setdefault(uid, PodTotals(uid, count.namespace, count.name, count.api))
    # Totals keep the manifest from when their pod was last seen, and it may have finished since.
    api_pods = snapshot.cluster.pods
    return [
        replace(each, api=api_pods.get(uid, each.api)) for uid, each in found.items() if uid not in running
    ]


def _encoded(value: Layout | Row) -> bytes:
    try:
        return _encode(value)
    except OverflowError:  # only a garbled file gives a number that MessagePack can't hold
        return _encode(_within_64_bits(msgspec.to_builtins(value, enc_hook=msgspec.msgpack.decode)))


def _within_64_bits(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_within_64_bits(item) for item in value]
    return max(-_LARGEST, min(value, _LARGEST)) if type(value) is int else value


def _add_members(
    cgroup: CgroupSample | None,
    containers: Sequence[Container],
    network: Network | None,
    marks: _Marks,
    row: Row,
) -> None:
    if cgroup:
        _add_cgroup(cgroup, marks, row)
    for container in containers:
        marks += (container.id, container.name, container.image, container.created_s)
        if container.cgroup:
            _add_cgroup(container.cgroup, marks, row)
    if network and (primary := network.primary):
        marks.append(primary.name)
        row += _interface(primary)


def _add_cgroup(cgroup: CgroupSample, marks: _Marks, row: Row) -> None:
    rate, usage_ns, held, activity = (
        cgroup.cpu_nano_cores,
        cgroup.cpu_usage_ns,
        cgroup.throttling,
        cgroup.activity,
    )
    memory, waited_ns = cgroup.memory or _NO_MEMORY, activity.run_queue_wait_ns
    row += (
        rate and rate // NANOCORES_PER_UNIT, usage_ns and usage_ns // NS_PER_MS,
        held.periods if held else None, held.throttled_periods if held else None,
        held.throttled_ns // NS_PER_MS if held else None, waited_ns and waited_ns // NS_PER_MS,
        memory.usage_bytes, memory.working_set_bytes, memory.rss_bytes, memory.cache_bytes,
        memory.tmpfs_bytes, memory.mapped_file_bytes, memory.kernel_bytes, memory.swap_bytes,
        memory.page_faults, memory.major_page_faults, memory.refaults,
        activity.memory_peak_bytes, activity.oom_kills, activity.oom_group_kills,
    )  # fmt: skip
    marks += (cgroup.inode, cgroup.limits)
    on_cpu, on_memory, on_io = cgroup.cpu_psi, cgroup.memory_psi, cgroup.io_psi
    if on_cpu or on_memory or on_io:
        marks.append("pressure")
        for psi in (on_cpu, on_memory, on_io):
            if psi is NEVER_STALLED:
                row += (0, 0)
            else:
                some, full = (psi.some, psi.full) if psi else (None, None)
                row += (
                    some.total_us // US_PER_MS if some else None,
                    full.total_us // US_PER_MS if full else None,
                )
    for device in cgroup.io:
        marks += (device.major, device.minor)
        row += _device(device)


def _add_storage(storage: PodStorage, now_s: float, marks: _Marks, row: Row) -> None:
    row += (storage.ephemeral.used_bytes if storage.ephemeral else None, +storage.has_unmeasured)
    # Ages lie near whole seconds, so they are rounded. Cut off, they would change in every other sample.
    for owner in storage.owners:
        marks += (  # written out, because this runs for every owner in every pass
            owner.kind, owner.name, owner.device, owner.path, owner.path_in_filesystem, owner.limit_bytes,
            owner.claim, owner.in_memory, owner.culprit_path,
        )  # fmt: skip
        row += (
            owner.used_bytes,
            owner.inodes,
            round(now_s - owner.time_s),
            +owner.partial,
            owner.growth_bytes_per_s,
        )
        if owner.files or owner.bytes_by_device:
            marks.append(_owner_layout(owner))
            row += [file.used_bytes for file in _kept_files(owner)]
            row += [used_bytes for _, used_bytes in owner.bytes_by_device]


def _kept_files(owner: DiskOwner) -> list[HeldFile]:
    """Returns the largest deleted files, and for each device one without a name that stands for the rest."""
    rest: dict[str | None, HeldFile] = {}
    for file in owner.files[_FILES_NAMED:]:
        first = rest.get(file.device) or HeldFile("", 0, 0, "", file.device, file.identity)
        rest[file.device] = replace(first, used_bytes=first.used_bytes + file.used_bytes)
    return [*owner.files[:_FILES_NAMED], *rest.values()]


def _node_row(snapshot: Snapshot) -> tuple[_Marks, Row]:
    node = snapshot.node
    marks: _Marks = [node.name, node.boot_s, node.cpu_cores, node.memory_bytes, snapshot.cluster.node]
    row: Row = []
    _add_members(node.cgroup, node.system_containers, node.network, marks, row)
    for disk in node.disks:
        marks.append(disk.name)
        row += _disk(disk)
    for filesystem in snapshot.storage.filesystems:
        stats = filesystem.stats
        marks.append(_filesystem_facts(filesystem))
        row += _filesystem(stats)
        age_s = round(snapshot.time_s - (stats.time_s or snapshot.time_s))
        row += (age_s, filesystem.images_bytes, to_bits(filesystem.growth_bytes_per_s))
    return marks, row


def _describe_node(snapshot: Snapshot) -> tuple[str, str, Layout]:
    node, labels = snapshot.node, ((snapshot.cluster.node or {}).get("metadata") or {}).get("labels") or {}
    disks = tuple((disk.name, disk.major, disk.minor) for disk in node.disks)
    filesystems = tuple(FilesystemLayout(*_filesystem_facts(each)) for each in snapshot.storage.filesystems)
    facts = NodeFacts(node.boot_s, node.cpu_cores, node.memory_bytes, labels, disks, filesystems)
    return (
        "",
        node.name,
        Layout(*_members_layout(node.cgroup, node.system_containers, node.network), node=facts),
    )


def _describe_pod(pod: Pod, storage: PodStorage, kills: OomCount | None) -> tuple[str, str, Layout]:
    facts = PodFacts(
        "running", pod.qos, pod.started_s, pod.host_network, *_manifest_and_kills(pod.api, kills)
    )
    members = _members_layout(pod.cgroup, pod.containers, pod.network)
    return pod.namespace, pod.name, Layout(*members, facts, tuple(map(_owner_layout, storage.owners)))


def _describe_not_running(
    pod: PodTotals, storage: PodStorage, kills: OomCount | None
) -> tuple[str, str, Layout]:
    stored = _manifest_and_kills(pod.api, kills)
    facts = PodFacts("passing" if pod.inode else "finished", None, pod.created_s or None, False, *stored)
    return pod.namespace, pod.name, Layout(None, pod=facts, owners=tuple(map(_owner_layout, storage.owners)))


def _describe_cgroup(cgroup: CgroupSample) -> tuple[str, str, Layout]:
    return "", "", Layout(_cgroup_layout(cgroup))


def _manifest_and_kills(
    api: ApiPod | None, kills: OomCount | None
) -> tuple[msgspec.Raw, int, dict[str, int]]:
    manifest = msgspec.Raw(_encode(recorded_manifest(api.manifest) if api else None))
    return (manifest, kills.kills, dict(kills.by_container)) if kills else (manifest, 0, {})


def _members_layout(
    cgroup: CgroupSample | None, containers: Sequence[Container], network: Network | None
) -> tuple[CgroupLayout | None, tuple[ContainerLayout, ...], str | None]:
    members = tuple(
        ContainerLayout(each.id, each.name, each.image, each.created_s, _cgroup_layout(each.cgroup))
        for each in containers
    )
    return _cgroup_layout(cgroup), members, network.primary.name if network and network.primary else None


def _cgroup_layout(cgroup: CgroupSample | None) -> CgroupLayout | None:
    if cgroup is None:
        return None
    devices = tuple((device.major, device.minor) for device in cgroup.io)
    limits, has_pressure = astuple(cgroup.limits), any((cgroup.cpu_psi, cgroup.memory_psi, cgroup.io_psi))
    return CgroupLayout(cgroup.path, cgroup.inode, cgroup.created_s, limits, has_pressure, devices)


def _owner_layout(owner: DiskOwner) -> OwnerLayout:
    files = tuple(
        HeldFileLayout(file.path, file.pid, file.command, file.device, file.identity)
        for file in _kept_files(owner)
    )
    layout = OwnerLayout(*_owner_facts(owner))
    return replace(layout, files=files, devices=tuple(name for name, _ in owner.bytes_by_device))
