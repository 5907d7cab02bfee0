"""Turns blocks into the points of one pod, one container or the node."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

from nodeagent.features.history.blocks import Block, Run, Subject, is_gap
from nodeagent.features.history.layouts import (
    CGROUP_COLUMNS,
    CONTAINER_STORAGE_COLUMNS,
    DEVICE_COLUMNS,
    DISK_COLUMNS,
    FILESYSTEM_COLUMNS,
    INTERFACE_COLUMNS,
    MINUTE_COLUMNS,
    NANOCORES_PER_UNIT,
    PRESSURE_COLUMNS,
    STORAGE_COLUMNS,
    SUMMARY_COLUMNS,
    CgroupLayout,
    Layout,
    minute_column,
)
from nodeagent.features.history.model import Point
from nodeagent.model.cgroup import Limits
from nodeagent.model.resources import (
    Resources,
    container_limits,
    container_requests,
    pod_limits,
    pod_requests,
)

_Column = Iterable[Any]
_UNKNOWN: _Column = repeat(None)
_CGROUP = {name: index for index, name in enumerate(CGROUP_COLUMNS)}
_CORES_PER_UNIT = NANOCORES_PER_UNIT / 1e9
_CONTAINER_KINDS = ("rootfs", "logs", "deleted_open", "image_volume", "exited_rootfs")


class _Facts(NamedTuple):
    """What is the same for as long as a layout is, by the names that a Point has."""

    cpu_request_cores: float | None = None
    cpu_limit_cores: float | None = None
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    ephemeral_limit_bytes: int | None = None
    restarts: int | None = None
    oom_kills: int | None = None


class _Sample(NamedTuple):
    time_s: float
    monotonic_s: float
    weight: int  # how many of the sampler's samples it stands for
    facts: _Facts
    counted: object  # counters can be compared only while this stays equal
    # Read bytes, written, received, sent; periods and throttled ones; CPU, memory and I/O stalls in ms.
    counters: tuple[int | None, ...]
    cpu_rate: int | None
    peak_cpu_rate: int | None
    working_set_bytes: int | None
    peak_working_set_bytes: int | None
    rss_bytes: int | None
    cache_bytes: int | None
    tmpfs_bytes: int | None
    disk_bytes: int | None
    ephemeral_bytes: int | None
    disk_capacity_bytes: int | None
    cpu_total_ms: int | None


def points(
    blocks: Iterable[Block], since_s: float, until_s: float, step_s: float, container: str | None
) -> Iterator[Point | None]:
    """Yields a point for each step that has a sample, and None after each block, so that work can pause."""
    facts: dict[Subject, _Facts] = {}
    step: list[_Sample] = []
    before: _Sample | None = None
    for block in blocks:
        facts = {run.subject: facts.get(run.subject) or _facts(run.subject, container) for run in block.runs}
        samples = [each for run in block.runs for each in _samples(block, run, container, facts[run.subject])]
        row_s = 60 if block.is_of_minutes else 0
        for sample in sorted(samples, key=attrgetter("time_s")):
            last = step[-1] if step else before
            elapsed_s = sample.time_s - last.time_s if last else 0
            is_apart = elapsed_s < 0 or is_gap(elapsed_s - row_s, block.interval_s)
            if step and (is_apart or sample.time_s // step_s != step[0].time_s // step_s):
                yield _point(step, before)
                before, step = step[-1], []
            if is_apart:
                before = None
            if sample.time_s < since_s:
                before = sample
            elif sample.time_s <= until_s:
                step.append(sample)
        yield None
    if step:
        yield _point(step, before)


def _facts(subject: Subject, container: str | None) -> _Facts:
    layout, api = subject.layout, subject.api
    if layout.pod is None:
        node = layout.node
        return _Facts(None, node.cpu_cores, None, node.memory_bytes) if node else _Facts()
    requests = limits = Resources()
    restarts = None
    if api:
        requests = container_requests(api, container) if container else pod_requests(api)
        limits = container_limits(api, container) if container else pod_limits(api)
        statuses = [each for each in api.container_statuses if container in (None, each.get("name"))]
        restarts = sum(each.get("restartCount", 0) for each in statuses)
    found = _cgroup_of(layout, container)
    own = Limits(*found[0].limits) if found else Limits()  # they need no API server
    own_cores = own.cpu_quota_us / own.cpu_period_us if own.cpu_quota_us and own.cpu_period_us else None
    return _Facts(
        requests.cpu_millicores and requests.cpu_millicores / 1000,
        limits.cpu_millicores / 1000 if limits.cpu_millicores else own_cores,
        requests.memory_bytes,
        limits.memory_bytes or own.memory_bytes,
        limits.ephemeral_storage_bytes,
        restarts,
        layout.pod.oom_kills_by_container.get(container, 0) if container else layout.pod.oom_kills,
    )


def _cgroup_of(layout: Layout, container: str | None) -> tuple[CgroupLayout, int, int] | None:
    """Returns the cgroup of the container or of the whole, its first column, and its position."""
    for position, (member, cgroup, column) in enumerate(layout.cgroups()):
        if (member.name if member else None) == container:
            return cgroup, column, position
    return None


def _samples(block: Block, run: Run, container: str | None, facts: _Facts) -> list[_Sample]:
    layout, rows = run.subject.layout, slice(run.first, run.first + run.count)
    found = _cgroup_of(layout, container)
    if container and not found:
        return []
    times_s, monotonic_s = block.times_s[rows], block.monotonic_s[rows]
    weights: _Column = repeat(1)
    if block.is_of_minutes:
        weights, earlier_ms = run.column(minute_column(layout)), run.column(minute_column(layout) + 1)
        times_s, monotonic_s = (
            [time_s - (ms or 0) / 1000 for time_s, ms in zip(each, earlier_ms, strict=True)]
            for each in (times_s, monotonic_s)
        )
    gauges = _gauges(run, block.is_of_minutes, *found[1:]) if found else [_UNKNOWN] * 7
    counters = zip(*_counters(run, container, found), strict=False)
    total_ms = _UNKNOWN
    if layout.pod and layout.pod.state == "passing":
        column = layout.column_after_owners
        total_ms, gauges[3] = run.column(column), run.column(column + 1)
    counted = (
        [(cgroup.inode, cgroup.devices) for _, cgroup, _ in layout.cgroups()],
        layout.node and layout.node.disks,
    )
    disk = _disk(run, container)
    return list(
        map(
            _Sample,
            times_s,
            monotonic_s,
            weights,
            repeat(facts),
            repeat(counted),
            counters,
            *gauges,
            *disk,
            total_ms,
        )
    )


def _gauges(run: Run, is_of_minutes: bool, column: int, position: int) -> list[_Column]:
    names = "cpu_rate", "working_set_bytes", "rss_bytes", "cache_bytes", "tmpfs_bytes"
    rate, working_set, *by_type = (run.column(column + _CGROUP[name]) for name in names)
    if not is_of_minutes:
        return [rate, rate, working_set, working_set, *by_type]
    first = minute_column(run.subject.layout) + len(MINUTE_COLUMNS) + len(SUMMARY_COLUMNS) * position
    return [rate, *(run.column(first + index) for index in range(len(SUMMARY_COLUMNS))), *by_type]


def _counters(run: Run, container: str | None, found: tuple[CgroupLayout, int, int] | None) -> list[_Column]:
    if found is None:
        return [_UNKNOWN] * 9
    layout, (cgroup, column, _) = run.subject.layout, found
    if layout.node:
        first = layout.storage_column + DISK_COLUMNS.index("read_bytes")
        devices = range(first, first + len(DISK_COLUMNS) * len(layout.node.disks), len(DISK_COLUMNS))
    else:
        end = column + cgroup.width
        devices = range(end - len(DEVICE_COLUMNS) * len(cgroup.devices), end, len(DEVICE_COLUMNS))
    has_network = (
        layout.interface is not None and not container and not (layout.pod and layout.pod.host_network)
    )
    traffic = [
        [layout.interface_column + INTERFACE_COLUMNS.index(name)] * has_network
        for name in ("rx_bytes", "tx_bytes")
    ]
    # A container's quota runs out before the pod's does.
    limited = [first for member, _, first in layout.cgroups() if member and container in (None, member.name)]
    quotas = [
        [first + _CGROUP[name] for first in limited if layout.pod]
        for name in ("periods", "throttled_periods")
    ]
    stalls = [
        [column + len(CGROUP_COLUMNS) + len(PRESSURE_COLUMNS) * kind] * cgroup.has_pressure
        for kind in range(3)
    ]
    return [
        _total(run, each) for each in (devices, [first + 1 for first in devices], *traffic, *quotas, *stalls)
    ]


def _disk(run: Run, container: str | None) -> list[_Column]:
    """Returns the columns of disk use, ephemeral storage and capacity."""
    layout = run.subject.layout
    if node := layout.node:
        roles = [filesystem.roles for filesystem in node.filesystems]
        if not roles:
            return [_UNKNOWN] * 3
        position = next((index for index, each in enumerate(roles) if "kubelet" in each), 0)
        first = (
            layout.storage_column + len(DISK_COLUMNS) * len(node.disks) + len(FILESYSTEM_COLUMNS) * position
        )
        used, capacity = (
            run.column(first + FILESYSTEM_COLUMNS.index(n)) for n in ("used_bytes", "capacity_bytes")
        )
        return [used, _UNKNOWN, capacity]
    first, own, ephemeral = layout.storage_column + len(STORAGE_COLUMNS), [], [layout.storage_column]
    for owner in layout.owners:
        if not owner.in_memory and (
            not container or (owner.name == container and owner.kind in _CONTAINER_KINDS)
        ):
            own.append(first)
        first += owner.width
    if container:
        width, position = (
            len(CONTAINER_STORAGE_COLUMNS),
            [each.name for each in layout.containers].index(container),
        )
        ephemeral = [first + width * position + index for index in range(width)]
    return [_total(run, own), _total(run, ephemeral), _UNKNOWN]


def _total(run: Run, columns: Sequence[int]) -> _Column:
    """Adds up the columns that are known throughout."""
    if len(columns) == 1:
        return run.column(columns[0])
    known: list[Any] = [values for values in map(run.column, columns) if None not in values]
    return list(map(sum, zip(*known, strict=True))) if known else _UNKNOWN


def _point(step: list[_Sample], before: _Sample | None) -> Point:
    # A pod that has just ended has no cgroup, and the step's figures are those that it had before.
    last = next((each for each in reversed(step) if each.working_set_bytes is not None), step[-1])
    facts = step[-1].facts._replace(
        cpu_limit_cores=last.facts.cpu_limit_cores, memory_limit_bytes=last.facts.memory_limit_bytes
    )
    rate, peak_rate = _mean(step, _RATE), _peak(step, _PEAK_RATE)
    *flows, periods, throttled, cpu_ms, memory_ms, io_ms = _rates(step, before, last)
    read, written, received, sent = (each and round(each, 1) for each in flows)
    cpu, memory, io = (each and round(min(1, each / 1000), 4) for each in (cpu_ms, memory_ms, io_ms))
    cache_bytes, total_ms = _mean(step, _CACHE), step[-1].cpu_total_ms
    return Point(
        step[-1].time_s,
        rate and round(rate * _CORES_PER_UNIT, 5),
        peak_rate and round(peak_rate * _CORES_PER_UNIT, 5),
        facts.cpu_request_cores,
        facts.cpu_limit_cores,
        None if periods is None or throttled is None else round(min(1, throttled / (periods or 1)), 4),
        _mean(step, _WORKING_SET),
        _peak(step, _PEAK_WORKING_SET),
        _mean(step, _RSS),
        cache_bytes and max(0, cache_bytes - (_mean(step, _TMPFS) or 0)),
        facts.memory_request_bytes,
        facts.memory_limit_bytes,
        last.disk_bytes,
        last.ephemeral_bytes,
        facts.ephemeral_limit_bytes,
        last.disk_capacity_bytes,
        read,
        written,
        received,
        sent,
        cpu,
        memory,
        io,
        facts.restarts,
        facts.oom_kills,
        total_ms and total_ms / 1000,
    )


_Figure = Callable[[_Sample], int | None]
_RATE, _PEAK_RATE = attrgetter("cpu_rate"), attrgetter("peak_cpu_rate")
_WORKING_SET, _PEAK_WORKING_SET = attrgetter("working_set_bytes"), attrgetter("peak_working_set_bytes")
_RSS, _CACHE, _TMPFS = attrgetter("rss_bytes"), attrgetter("cache_bytes"), attrgetter("tmpfs_bytes")


def _mean(step: list[_Sample], figure: _Figure) -> int | None:
    if len(step) == 1:
        return figure(step[0])
    known = [(value * each.weight, each.weight) for each in step if (value := figure(each)) is not None]
    total, weight = map(sum, zip(*known, strict=True)) if known else (0, 0)
    return round(total / weight) if weight else None


def _peak(step: list[_Sample], figure: _Figure) -> int | None:
    return max([value for value in map(figure, step) if value is not None], default=None)


def _rates(step: list[_Sample], before: _Sample | None, last: _Sample) -> list[float | None]:
    """Returns each counter's rise in a second, over as much of the step as it has counted."""
    first = next(each for each in (before, *step) if each and each.counted == last.counted)
    elapsed_s = last.monotonic_s - first.monotonic_s
    return [
        None if new is None or old is None or new < old or elapsed_s <= 0 else (new - old) / elapsed_s
        for old, new in zip(first.counters, last.counters, strict=True)
    ]
