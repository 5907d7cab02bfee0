"""Turns blocks into the points of one pod, one container or the node."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from nodeagent.features.history.blocks import Block, Run, is_gap
from nodeagent.features.history.layouts import NANOCORES_PER_UNIT
from nodeagent.features.history.model import Point
from nodeagent.features.history.series_columns import SeriesColumns, Sum, series_columns
from nodeagent.model.value import Value

_UNITS_PER_CORE = 1e9 / NANOCORES_PER_UNIT
_MEANS = ("cpu_rate", "working_set_bytes", "rss_bytes", "cache_bytes", "tmpfs_bytes")
_PEAKS = ("peak_cpu_rate", "peak_working_set_bytes")
_Known = dict[tuple[bytes, bool], SeriesColumns | None]  # by layout, and whether it is of minutes


class _Sample(Value, frozen=True):
    time_s: float
    monotonic_s: float
    weight: int  # how many of the sampler's samples it stands for
    columns: SeriesColumns
    counters: tuple[int | None, ...]  # in the order of Counters
    # The rest are the Gauges.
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
    peak_usage_bytes: int | None


def points(
    blocks: Iterable[Block], since_s: float, until_s: float, step_s: float, container: str | None
) -> Iterator[Point | None]:
    """Yields a point for each step that has a sample, and None after each block, so that work can pause."""
    known: _Known = {}
    step: list[_Sample] = []
    before: _Sample | None = None
    for block in blocks:
        samples, known = _samples_of_block(block, container, known)
        row_s = 60 if block.is_of_minutes else 0
        for sample in samples:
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


def _samples_of_block(block: Block, container: str | None, known: _Known) -> tuple[list[_Sample], _Known]:
    """Returns the samples in order, and the columns of their layouts, which the next block may have too."""
    samples: list[_Sample] = []
    used: _Known = {}
    for run in block.runs:
        key = run.subject.packed_layout, block.is_of_minutes
        used[key] = (
            known[key] if key in known else series_columns(run.subject, container, block.is_of_minutes)
        )
        if columns := used[key]:
            samples += _samples_of_run(block, run, columns)
    return sorted(samples, key=attrgetter("time_s")), used


def _samples_of_run(block: Block, run: Run, columns: SeriesColumns) -> Iterator[_Sample]:
    rows = slice(run.first, run.first + run.count)
    times_s, monotonic_s = block.times_s[rows], block.monotonic_s[rows]
    weights: Iterable[Any] = repeat(1)
    if block.is_of_minutes:
        weights, earlier_ms = run.column(columns.minute_column), run.column(columns.minute_column + 1)
        times_s, monotonic_s = (
            [time_s - (ms or 0) / 1000 for time_s, ms in zip(each, earlier_ms, strict=True)]
            for each in (times_s, monotonic_s)
        )
    counters = zip(*(_total(run, each) for each in columns.counters), strict=False)
    gauges = (_total(run, each) for each in columns.gauges)
    return map(_Sample, times_s, monotonic_s, weights, repeat(columns), counters, *gauges)


def _total(run: Run, columns: Sum) -> Iterable[Any]:
    """Returns one column, or the sum of those of several that are known throughout."""
    if len(columns) == 1:
        return run.column(columns[0])
    known: list[Any] = [values for values in map(run.column, columns) if None not in values]
    return map(sum, zip(*known, strict=True)) if known else repeat(None)


def _point(step: list[_Sample], before: _Sample | None) -> Point:
    whole, end = step[0] if len(step) == 1 else _merged(step), step[-1]
    facts, counted = whole.columns.facts, whole.columns.counted
    first = before if before and before.columns.counted == counted else None
    first = first or next(each for each in step if each.columns.counted == counted)
    elapsed_s = whole.monotonic_s - first.monotonic_s
    read, written, received, sent, periods, throttled, cpu_ms, memory_ms, io_ms = [
        None if new is None or old is None or new < old or elapsed_s <= 0 else (new - old) / elapsed_s
        for old, new in zip(first.counters, whole.counters, strict=True)
    ]
    return Point(
        end.time_s,
        whole.cpu_rate and whole.cpu_rate / _UNITS_PER_CORE,
        whole.peak_cpu_rate and whole.peak_cpu_rate / _UNITS_PER_CORE,
        facts.cpu_request_cores,
        facts.cpu_limit_cores,
        None if periods is None or throttled is None else _ratio(throttled, periods or 1),
        whole.working_set_bytes,
        whole.peak_working_set_bytes,
        whole.rss_bytes,
        whole.cache_bytes and max(0, whole.cache_bytes - (whole.tmpfs_bytes or 0)),
        facts.memory_request_bytes,
        facts.memory_limit_bytes,
        whole.disk_bytes,
        whole.ephemeral_bytes,
        facts.ephemeral_limit_bytes,
        whole.disk_capacity_bytes,
        read and round(read),
        written and round(written),
        received and round(received),
        sent and round(sent),
        cpu_ms and _ratio(cpu_ms, 1000),
        memory_ms and _ratio(memory_ms, 1000),
        io_ms and _ratio(io_ms, 1000),
        end.columns.facts.restarts,
        end.columns.facts.oom_kills,
        end.cpu_total_ms and end.cpu_total_ms / 1000,
        end.peak_usage_bytes,
    )


def _ratio(part: float, whole: float) -> float:
    return 1.0 if part >= whole else round(part / whole * 10_000) / 10_000


def _merged(step: list[_Sample]) -> _Sample:
    """Returns the last sample that had a cgroup, with the step's means and peaks."""
    figures: dict[str, int] = {}
    for name in _MEANS:
        if known := [(value, each.weight) for each in step if (value := getattr(each, name)) is not None]:
            total_weight = sum(weight for _, weight in known)
            figures[name] = round(sum(value * weight for value, weight in known) / total_weight)
    for name in _PEAKS:
        if peaks := [value for each in step if (value := getattr(each, name)) is not None]:
            figures[name] = max(peaks)
    last = next((each for each in reversed(step) if each.working_set_bytes is not None), step[-1])
    return replace(last, **figures)
