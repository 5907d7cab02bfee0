"""Finds the columns of a layout that make up the series of a pod, a container or the node."""

from collections.abc import Sequence
from typing import NamedTuple

from nodeagent.features.history.blocks import Subject
from nodeagent.features.history.layouts import (
    CGROUP_COLUMNS,
    CONTAINER_STORAGE_COLUMNS,
    DEVICE_COLUMNS,
    DISK_COLUMNS,
    FILESYSTEM_COLUMNS,
    INTERFACE_COLUMNS,
    MINUTE_COLUMNS,
    PRESSURE_COLUMNS,
    STORAGE_COLUMNS,
    SUMMARY_COLUMNS,
    CgroupLayout,
    Layout,
    minute_column,
)
from nodeagent.model.cgroup import Limits
from nodeagent.model.resources import (
    Resources,
    container_limits,
    container_requests,
    pod_limits,
    pod_requests,
)
from nodeagent.model.storage import CONTAINER_KINDS

Sum = Sequence[int]  # the columns that add up to a figure; with none it is unknown


class Facts(NamedTuple):
    """What stays the same for as long as a layout does."""

    cpu_request_cores: float | None = None
    cpu_limit_cores: float | None = None
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    ephemeral_limit_bytes: int | None = None
    restarts: int | None = None
    oom_kills: int | None = None


class Gauges(NamedTuple):
    cpu_rate: Sum = ()
    peak_cpu_rate: Sum = ()
    working_set_bytes: Sum = ()
    peak_working_set_bytes: Sum = ()
    rss_bytes: Sum = ()
    cache_bytes: Sum = ()
    tmpfs_bytes: Sum = ()
    disk_bytes: Sum = ()
    ephemeral_bytes: Sum = ()
    disk_capacity_bytes: Sum = ()
    cpu_total_ms: Sum = ()
    peak_usage_bytes: Sum = ()


class Counters(NamedTuple):
    read_bytes: Sum = ()
    write_bytes: Sum = ()
    rx_bytes: Sum = ()
    tx_bytes: Sum = ()
    periods: Sum = ()
    throttled_periods: Sum = ()
    cpu_stall_ms: Sum = ()
    memory_stall_ms: Sum = ()
    io_stall_ms: Sum = ()


class SeriesColumns(NamedTuple):
    facts: Facts
    gauges: Gauges
    counters: Counters
    counted: object  # counters can be compared only while this stays equal
    minute_column: int


def series_columns(subject: Subject, container: str | None, is_of_minutes: bool) -> SeriesColumns | None:
    """Returns None if the layout doesn't have that container."""
    layout = subject.layout
    cgroups, gauges, counters, own = layout.cgroups(), Gauges(), Counters(), None
    for position, (member, cgroup, first) in enumerate(cgroups):
        if (member.name if member else None) == container:
            summary = minute_column(layout) + len(MINUTE_COLUMNS) + len(SUMMARY_COLUMNS) * position
            gauges = _cgroup_gauges(first, summary if is_of_minutes else None)
            own, counters = cgroup, _counters(layout, container, cgroup, first)
    if container and not own:
        return None
    if layout.pod and layout.pod.state == "passing":
        totals = layout.column_after_owners
        gauges = gauges._replace(cpu_total_ms=[totals], peak_usage_bytes=[totals + 1])
    gauges = _with_filesystem(gauges, layout) if layout.node else _with_owners(gauges, layout, container)
    counted = [(cgroup.inode, cgroup.devices) for _, cgroup, _ in cgroups], layout.node and layout.node.disks
    return SeriesColumns(_facts(subject, container, own), gauges, counters, counted, minute_column(layout))


def _facts(subject: Subject, container: str | None, cgroup: CgroupLayout | None) -> Facts:
    layout, api = subject.layout, subject.api
    if layout.pod is None:
        return Facts(None, layout.node.cpu_cores, None, layout.node.memory_bytes) if layout.node else Facts()
    requests = limits = Resources()
    restarts = None
    if api:
        requests = container_requests(api, container) if container else pod_requests(api)
        limits = container_limits(api, container) if container else pod_limits(api)
        statuses = [each for each in api.container_statuses if container in (None, each.get("name"))]
        restarts = sum(each.get("restartCount", 0) for each in statuses)
    own = Limits(*cgroup.limits) if cgroup else Limits()  # they need no API server
    own_cores = own.cpu_quota_us / own.cpu_period_us if own.cpu_quota_us and own.cpu_period_us else None
    return Facts(
        requests.cpu_millicores and requests.cpu_millicores / 1000,
        limits.cpu_millicores / 1000 if limits.cpu_millicores else own_cores,
        requests.memory_bytes,
        limits.memory_bytes or own.memory_bytes,
        limits.ephemeral_storage_bytes,
        restarts,
        layout.pod.oom_kills_by_container.get(container, 0) if container else layout.pod.oom_kills,
    )


def _cgroup_gauges(first: int, summary: int | None) -> Gauges:
    names = "cpu_rate", "working_set_bytes", "rss_bytes", "cache_bytes", "tmpfs_bytes"
    rate, working_set, *by_type = ([first + CGROUP_COLUMNS.index(name)] for name in names)
    if summary is None:
        return Gauges(rate, rate, working_set, working_set, *by_type)
    return Gauges(rate, [summary], [summary + 1], [summary + 2], *by_type)


def _counters(layout: Layout, container: str | None, cgroup: CgroupLayout, first: int) -> Counters:
    if layout.node:
        start = layout.storage_column + DISK_COLUMNS.index("read_bytes")
        reads = range(start, start + len(DISK_COLUMNS) * len(layout.node.disks), len(DISK_COLUMNS))
    else:
        end = first + cgroup.width
        reads = range(end - len(DEVICE_COLUMNS) * len(cgroup.devices), end, len(DEVICE_COLUMNS))
    counters = Counters(reads, [column + 1 for column in reads])
    if layout.interface is not None and not container and not (layout.pod and layout.pod.host_network):
        received, sent = (
            layout.interface_column + INTERFACE_COLUMNS.index(name) for name in ("rx_bytes", "tx_bytes")
        )
        counters = counters._replace(rx_bytes=[received], tx_bytes=[sent])
    if layout.pod:  # a container's quota runs out before the pod's does
        members = [
            start for member, _, start in layout.cgroups() if member and container in (None, member.name)
        ]
        periods = [start + CGROUP_COLUMNS.index("periods") for start in members]
        counters = counters._replace(periods=periods, throttled_periods=[column + 1 for column in periods])
    if cgroup.has_pressure:
        cpu, memory, io = ([first + len(CGROUP_COLUMNS) + len(PRESSURE_COLUMNS) * kind] for kind in range(3))
        counters = counters._replace(cpu_stall_ms=cpu, memory_stall_ms=memory, io_stall_ms=io)
    return counters


def _with_filesystem(gauges: Gauges, layout: Layout) -> Gauges:
    """Adds the use and the capacity of the kubelet's filesystem, or else of the first."""
    if not (layout.node and layout.node.filesystems):
        return gauges
    position = next(
        (index for index, each in enumerate(layout.node.filesystems) if "kubelet" in each.roles), 0
    )
    first = (
        layout.storage_column
        + len(DISK_COLUMNS) * len(layout.node.disks)
        + len(FILESYSTEM_COLUMNS) * position
    )
    used, capacity = ([first + FILESYSTEM_COLUMNS.index(name)] for name in ("used_bytes", "capacity_bytes"))
    return gauges._replace(disk_bytes=used, disk_capacity_bytes=capacity)


def _with_owners(gauges: Gauges, layout: Layout, container: str | None) -> Gauges:
    column, owned = layout.storage_column + len(STORAGE_COLUMNS), []
    for owner in layout.owners:
        if not owner.in_memory and (
            not container or (owner.name == container and owner.kind in CONTAINER_KINDS)
        ):
            owned.append(column)
        column += owner.width
    ephemeral: Sum = [layout.storage_column]
    if container:
        width = len(CONTAINER_STORAGE_COLUMNS)
        column += width * [each.name for each in layout.containers].index(container)
        ephemeral = range(column, column + width)
    return gauges._replace(disk_bytes=owned, ephemeral_bytes=ephemeral)
