"""Renders the container_* families, which have a row for each cgroup, or for each of its devices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import compress
from typing import Any, ClassVar, NamedTuple

from nodeagent.features.kubelet.cadvisor import families
from nodeagent.features.kubelet.cadvisor.labels import cgroup_labels
from nodeagent.features.kubelet.devices import device_namer
from nodeagent.features.kubelet.owners import OwnedCgroup, owned_cgroups
from nodeagent.formats.last_result import LastResult
from nodeagent.formats.prometheus import Lines, Rows, labeller
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import DiskCounters, Snapshot

_TASK_STATES = [
    f'state="{state}"' for state in ("iowaiting", "running", "sleeping", "stopped", "uninterruptible")
]
_PAGE_FAULTS = [
    f'failure_type="{kind}",scope="{scope}"'
    for kind in ("pgfault", "pgmajfault")
    for scope in ("container", "hierarchy")  # the kubelet fills both from the same counter
]
# A sandbox gets its cgroup only after its network, for which the kubelet waits up to four minutes.
_CGROUP_MADE_WITHIN_S = 300
_interface_label, _device_label = labeller("interface"), labeller("device")
_RowsOf = Callable[[tuple[tuple[str, str], ...]], Rows]  # from each row's labels and a further one's value
_interface_rows: _RowsOf = LastResult(
    lambda keys: Rows(f"{text},{_interface_label(name)}" for text, name in keys)
)
_filesystem_rows: _RowsOf = LastResult(
    lambda keys: Rows(f"{text},{_device_label(name)}" for text, name in keys)
)


class _Table(NamedTuple):
    rows: Rows
    items: Sequence[Any]  # for each row, the object that its values are taken from


# Some families, and a function that makes their table, so that families that are left out cost nothing.
_Group = tuple[Sequence[families.Column], Callable[[], _Table]]


class _Layout:
    """The labels, and the families without timestamps. They stay the same from one scrape to the next."""

    def __init__(self, owned: list[OwnedCgroup], snapshot: Snapshot, key: object) -> None:
        self.key = key
        self.labels = [cgroup_labels(one, snapshot) for one in owned]
        self.rows = rows = Rows(self.labels)
        tables: tuple[tuple[Sequence[families.Column], Sequence[Any]], ...] = (
            (families.START_TIME, [int(_started_s(one)) for one in owned]),
            (families.LIMITS, [one.cgroup.limits for one in owned]),
        )
        self.specs = [
            (column, rows.lines(column.family, column.values_of(items)))
            for group, items in tables
            for column in group
        ]


def _layout_key(owned: list[OwnedCgroup], samples: list[CgroupSample], snapshot: Snapshot) -> object:
    """Returns everything that a layout is made from, in columns, which are quicker to make than rows."""
    members, pods, runtime = [one.member for one in owned if one.member], snapshot.pods, snapshot.runtime
    return (
        [sample.path for sample in samples],
        [sample.created_s for sample in samples],
        [sample.limits for sample in samples],
        [(member.name, member.image, member.created_s) for member in members],
        [(pod.namespace, pod.name, pod.started_s, pod.api) for pod in pods],
        (runtime.name, runtime.containers, runtime.sandboxes),
    )


class _Cgroups:
    """Every cgroup, in lists of the same order, with the rows that most families share."""

    _last_layout: ClassVar[_Layout | None] = None

    def __init__(self, snapshot: Snapshot) -> None:
        self.owned = owned = owned_cgroups(snapshot)
        self.samples = samples = [one.cgroup for one in owned]
        layout, key = _Cgroups._last_layout, _layout_key(owned, samples, snapshot)
        if layout is None or layout.key != key:
            layout = _Cgroups._last_layout = _Layout(owned, snapshot, key)
        self.layout, self.labels, self.untimed = layout, layout.labels, layout.rows
        self.details = list(map(snapshot.details.cgroups.get, [sample.path for sample in samples]))
        self.sampled = self.untimed.at([sample.time_s for sample in samples])
        self.detailed = _timed_by_items(self.untimed, self.details)


def container_lines(snapshot: Snapshot, *, in_full: bool) -> Iterator[Lines]:
    """Yields a family at a time."""
    cgroups = _Cgroups(snapshot)
    yield from (lines for column, lines in cgroups.layout.specs if in_full or column.is_common)
    for groups_of in (_reservation, _cpu, _memory, _processes, _network, _disks, _pressure):
        for group, make_table in groups_of(cgroups, snapshot):
            if columns := [column for column in group if in_full or column.is_common]:
                rows, items = make_table()
                if items:
                    yield from (rows.lines(column.family, column.values_of(items)) for column in columns)


def _present(rows: Rows, items: Sequence[Any]) -> _Table:
    """Returns the table of the rows that have an object."""
    return _Table(rows, items) if all(items) else _Table(rows.only(items), list(compress(items, items)))


def _timed_by_items(rows: Rows, items: Sequence[Any]) -> _Table:
    """Returns the table of the rows that have an object, each at that object's time."""
    rows, items = _present(rows, items)
    return _Table(rows.at([item.time_s for item in items]), items)


def _table_of(listed: Iterable[tuple[str, Any, float]]) -> _Table:
    """Returns the table of rows that are given as (labels, object, time)."""
    label_texts, items, times_s = list(zip(*listed, strict=True)) or ((), (), ())
    return _Table(Rows(label_texts).at(times_s), items)


def _table_by(rows_of: _RowsOf, listed: Iterable[tuple[tuple[str, str], Any, float]]) -> _Table:
    """Returns the table of rows that are given as (what `rows_of` takes, object, time)."""
    keys, items, times_s = list(zip(*listed, strict=True)) or ((), (), ())
    return _Table(rows_of(keys).at(times_s), items)


def _reservation(cgroups: _Cgroups, snapshot: Snapshot) -> Iterator[_Group]:
    yield families.RESERVATION, lambda: _present(cgroups.untimed, cgroups.details)


def _started_s(owned: OwnedCgroup) -> float:
    """Returns the cgroup's mtime as the kubelet does, unless the kernel has reset it to a later time."""
    mtime_s = owned.cgroup.created_s
    known_s = owned.member.created_s if owned.member else owned.pod.started_s if owned.pod else mtime_s
    return mtime_s if mtime_s <= known_s + _CGROUP_MADE_WITHIN_S else known_s


def _cpu(cgroups: _Cgroups, snapshot: Snapshot) -> Iterator[_Group]:
    rows, samples = cgroups.sampled, cgroups.samples
    yield families.CPU_TOTAL, lambda: _Table(rows.each_with('cpu="total"'), samples)
    yield families.SAMPLE, lambda: _Table(rows, samples)
    yield families.THROTTLING, lambda: _present(rows, [sample.throttling for sample in samples])


def _memory(cgroups: _Cgroups, snapshot: Snapshot) -> Iterator[_Group]:
    rows, memories = _present(cgroups.sampled, [sample.memory for sample in cgroups.samples])
    yield families.MEMORY, lambda: _Table(rows, memories)
    faults = (count for of in memories for count in [of.page_faults] * 2 + [of.major_page_faults] * 2)
    yield families.PAGE_FAULTS, lambda: _Table(rows.each_with(*_PAGE_FAULTS), list(faults))
    oom_events = [sample.oom_events for sample in cgroups.samples]
    if snapshot.details.cgroup_version == 2:
        # The kubelet reads neither figure there, and serves 0.
        yield [*families.KERNEL_MEMORY, *families.LIMIT_HITS], lambda: _Table(rows, [0] * len(memories))
        # v2 counts a kill in every ancestor too. The kubelet doesn't, so one kill fires one alert.
        pairs = zip(oom_events, cgroups.details, strict=True)
        oom_events = [0 if details and details.processes == 0 else events for events, details in pairs]
    else:
        yield families.KERNEL_MEMORY, lambda: _Table(rows, [memory.kernel_bytes for memory in memories])
        detailed = cgroups.detailed
        yield (
            families.LIMIT_HITS,
            lambda: _Table(detailed.rows, [details.memory_limit_hits for details in detailed.items]),
        )
    yield families.OOM_EVENTS, lambda: _Table(cgroups.sampled, oom_events)


def _processes(cgroups: _Cgroups, snapshot: Snapshot) -> Iterator[_Group]:
    yield families.PROCESSES, lambda: _process_counts(cgroups)
    rows, items = cgroups.detailed
    yield families.DETAILS, lambda: cgroups.detailed
    yield families.ULIMITS, lambda: _Table(rows.each_with('ulimit="max_open_files"'), items)
    descriptors = (snapshot.details.descriptors.get(sample.path) for sample in cgroups.samples)
    yield families.DESCRIPTORS, lambda: _timed_by_items(cgroups.untimed, list(descriptors))
    zeros = [0] * (len(cgroups.samples) * len(_TASK_STATES))
    yield families.TASK_STATES, lambda: _Table(cgroups.sampled.each_with(*_TASK_STATES), zeros)


def _process_counts(cgroups: _Cgroups) -> _Table:
    """Returns the number of each cgroup's own processes, at the time when they were counted."""
    counts: list[int | None] = []
    times_s = []
    for sample, details in zip(cgroups.samples, cgroups.details, strict=True):
        if (pids := sample.activity.pids) is not None:
            counts.append(len(pids))
            times_s.append(sample.time_s)
        else:
            counts.append(details.processes if details else None)
            times_s.append((details or sample).time_s)
    return _Table(cgroups.untimed.at(times_s), counts)


def _network(cgroups: _Cgroups, snapshot: Snapshot) -> Iterator[_Group]:
    listed = [
        ((text, interface.name), interface, network.time_s)
        for text, owned in zip(cgroups.labels, cgroups.owned, strict=True)
        if (network := owned.network)
        for interface in network.interfaces
    ]
    yield families.NETWORK, lambda: _table_by(_interface_rows, listed)


def _disks(cgroups: _Cgroups, snapshot: Snapshot) -> Iterator[_Group]:
    name_of = cache(device_namer(snapshot.node.disks))

    def on_device(text: str, number: str | None) -> str:
        return f"{text},{_device_label(name_of(number))}"

    labelled = list(zip(cgroups.labels, cgroups.samples, strict=True))
    of_cgroups = [
        (on_device(text, f"{io.major}:{io.minor}"), io, sample.time_s)
        for text, sample in labelled
        if sample.io
        for io in sample.io
    ]
    of_node = [
        (on_device(text, f"{disk.major}:{disk.minor}"), disk, sample.time_s)
        for text, sample in labelled
        if sample.path == "/"
        for disk in _disks_with_filesystems(snapshot)
    ]
    # The root cgroup may account for a disk that also holds a filesystem, and a series must come only once.
    operations = {row[0]: row for row in (*of_node, *of_cgroups)}
    yield families.DISK_OPERATIONS, lambda: _table_of(operations.values())
    yield families.DISK_BYTES, lambda: _table_of(of_cgroups)
    yield families.NODE_DISK, lambda: _table_of(of_node)
    transfers = (
        (f'{text},major="{io.major}",minor="{io.minor}",operation="{operation}"', size_bytes, time_s)
        for text, io, time_s in of_cgroups
        for operation, size_bytes in (("Read", io.read_bytes), ("Write", io.write_bytes))
    )
    yield families.BLOCK_IO, lambda: _table_of(transfers)
    filesystems = [
        ((text, name_of(fs.device)), fs, fs.time_s or snapshot.time_s)
        for text, owned in zip(cgroups.labels, cgroups.owned, strict=True)
        if owned.filesystems
        for fs in owned.filesystems
    ]
    yield families.FILESYSTEM, lambda: _table_by(_filesystem_rows, filesystems)


def _disks_with_filesystems(snapshot: Snapshot) -> list[DiskCounters]:
    """Lists the block devices of the node's filesystems. A btrfs has a number of its own, so names count."""
    mounted = {name for fs in snapshot.storage.filesystems for name in (fs.device, fs.source)}
    return [
        disk
        for disk in snapshot.node.disks
        if f"{disk.major}:{disk.minor}" in mounted or f"/dev/{disk.name}" in mounted
    ]


def _pressure(cgroups: _Cgroups, snapshot: Snapshot) -> Iterator[_Group]:
    if snapshot.node.cgroup and snapshot.node.cgroup.cpu_psi:
        for (resource, share), group in families.PRESSURE.items():
            field = f"{resource}_psi"
            pressures = [getattr(getattr(sample, field), share, None) for sample in cgroups.samples]
            yield group, partial(_present, cgroups.sampled, pressures)
