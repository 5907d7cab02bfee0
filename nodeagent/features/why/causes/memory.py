"""memory_growth and memory_thrash."""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

from nodeagent.features.why.case import Case, Run, stalled_ratio
from nodeagent.features.why.model import Finding, Unchecked
from nodeagent.features.why.trend import Increase, per_s, points_of, shows_trend, steady_rise, urgency
from nodeagent.features.why.wording import byte_rate, duration, named, percent
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.units import format_bytes

_LEAST_GROWTH_BYTES = 2 << 20
# A rise this large is reported however far off the limit is.
_LARGE_GROWTH_BYTES, _LARGE_GROWTH_RATIO = 32 << 20, 0.2
_REREAD_BYTES_PER_S = 256 << 10
_STALLED_RATIO = 0.1
_TURNOVER_S = 30  # rereading all its memory in this time is thrashing, even from a fast disk
_AT_LIMIT_RATIO = 0.9


class _Limit(NamedTuple):
    size_bytes: int
    cgroup: CgroupSample  # the container's, or the pod's


def check_growth(case: Case) -> Iterator[Finding | Unchecked]:
    for run in case.runs:
        points = points_of(run.samples, _held_bytes)
        if not shows_trend(points):
            yield Unchecked(["memory_growth"], case.why_no_history)
        elif (rise := steady_rise(points)) and rise.amount >= _LEAST_GROWTH_BYTES:
            held_bytes, limit = points[-1].value, _limit(case, run)
            room_bytes = _room_bytes(case, limit)
            is_large = rise.amount >= max(_LARGE_GROWTH_BYTES, _LARGE_GROWTH_RATIO * held_bytes)
            if is_large or (room_bytes is not None and rise.foretells(room_bytes)):
                yield _growth(case, run, rise, held_bytes, limit, room_bytes)


def check_thrashing(case: Case) -> Iterator[Finding | Unchecked]:
    for run in case.runs:
        refaults = per_s(run.recent, lambda each: each.memory.refaults if each.memory else None)
        faults = per_s(run.recent, lambda each: each.memory.major_page_faults if each.memory else None)
        stalled = stalled_ratio(run.recent, lambda each: each.memory_psi)
        memory, limit = run.recent[-1].memory, _limit(case, run)
        if refaults is None and len(run.recent) > 1:
            yield Unchecked(["memory_thrash"], "this kernel counts no refaults, so only major faults show it")
        reread_bytes_per_s = max(refaults or 0, faults or 0) * mmap.PAGESIZE
        if memory is None or reread_bytes_per_s < _REREAD_BYTES_PER_S:
            continue
        if (stalled or 0) < _STALLED_RATIO and reread_bytes_per_s * _TURNOVER_S < memory.usage_bytes:
            continue
        counted = {"refaults": refaults, "major faults": faults}
        rates = " and ".join(f"{rate:,.0f} {name}" for name, rate in counted.items() if rate is not None)
        evidence = [f"It reads {byte_rate(reread_bytes_per_s)} that it had just lost: {rates} a second."]
        if stalled is not None:
            evidence.append(f"It stalled on memory for {percent(stalled)} of the time.")
        if limit and _has_reached(case, run, limit):
            where = f"at the memory limit of {format_bytes(limit.size_bytes)}"
            remedy = "Raise the memory limit, so that the files which it keeps reading fit in its page cache."
        else:
            where = "on a node that is short of memory"
            remedy = "Raise its memory request, and move pods off the node."
        if memory.rss_bytes is not None and memory.cache_bytes is not None:
            evidence.append(
                f"The kernel reclaims {where}. It holds {format_bytes(memory.rss_bytes)} of anonymous "
                f"memory and {format_bytes(memory.cache_bytes)} of page cache."
            )
        summary = f"Container {run.name} keeps losing pages that it needs, {where}."
        # It outranks the waits for the disk and the CPU, which it causes.
        yield Finding("memory_thrash", summary, evidence, remedy, 0.8 + 0.1 * (stalled or 0), run.name)


def _held_bytes(cgroup: CgroupSample) -> int | None:
    """Returns the memory that the kernel can't simply drop, as it can the page cache."""
    memory = cgroup.memory
    if memory is None or memory.rss_bytes is None:
        return None
    return memory.rss_bytes + (memory.tmpfs_bytes or 0) + (memory.swap_bytes or 0)


def _limit(case: Case, run: Run) -> _Limit | None:
    cgroups = (run.recent[-1], case.pod_cgroups[-1])
    return next((_Limit(size, each) for each in cgroups if (size := each.limits.memory_bytes)), None)


def _has_reached(case: Case, run: Run, limit: _Limit) -> bool:
    samples = run.recent if limit.cgroup is run.recent[-1] else case.pod_cgroups
    return any(
        each.memory and each.memory.usage_bytes >= _AT_LIMIT_RATIO * limit.size_bytes for each in samples
    )


def _room_bytes(case: Case, limit: _Limit | None) -> int | None:
    """Returns how much more it can hold: under its limit, or else on the node."""
    if limit:
        return limit.size_bytes - (_held_bytes(limit.cgroup) or 0)
    node = case.last.node
    used_bytes = node.cgroup.memory.working_set_bytes if node.cgroup and node.cgroup.memory else None
    return node.memory_bytes - used_bytes if node.memory_bytes and used_bytes is not None else None


def _growth(
    case: Case, run: Run, rise: Increase, held_bytes: float, limit: _Limit | None, room_bytes: int | None
) -> Finding:
    left_s = None if room_bytes is None else rise.seconds_to(room_bytes)
    end = f"the limit of {format_bytes(limit.size_bytes)}" if limit else "the end of the node's memory"
    summary = f"The memory of container {run.name} grows by {byte_rate(rise.per_s)}."
    if run.has_ended:
        summary = f"The memory of container {run.name} grew by {byte_rate(rise.per_s)} until it ended."
    elif left_s is not None:
        summary = f"{summary[:-1]}, and will reach {end} in about {duration(left_s)}."
    evidence = [
        f"Without the page cache, it rose steadily by {format_bytes(rise.amount)} in "
        f"{duration(rise.elapsed_s)}, to {format_bytes(held_bytes)}."
    ]
    remedy = "Look for a leak or an unbounded cache in the program. A higher limit only delays the OOM kill."
    tmpfs = steady_rise(points_of(run.samples, lambda each: each.memory.tmpfs_bytes if each.memory else None))
    if tmpfs and tmpfs.per_s > rise.per_s / 2:
        evidence.append("What grows is files in memory: in /dev/shm, or an emptyDir with medium: Memory.")
        remedy = "Delete those files, or put them on a disk. They count against the memory limit."
    elif case.look and (processes := case.processes_of(run.name)):
        growth = case.look.anon_growth_bytes
        # A slow leak doesn't show during the look, so it is taken to be in the largest process.
        process = max(processes, key=lambda each: (each.anon_bytes or 0, growth.get(each.pid, 0)))
        grower = max(processes, key=lambda each: growth.get(each.pid, 0))
        if growth.get(grower.pid, 0) >= rise.per_s * case.look.elapsed_s / 2 and _holds(
            grower.anon_bytes, rise
        ):
            evidence.append(f"{named(grower)} grows, and holds {format_bytes(grower.anon_bytes or 0)}.")
        else:
            evidence.append(f"{named(process)} holds the most, {format_bytes(process.anon_bytes or 0)}.")
    return Finding("memory_growth", summary, evidence, remedy, urgency(left_s), run.name)


def _holds(anon_bytes: int | None, rise: Increase) -> bool:
    """Tells whether a process is large enough to hold much of the rise."""
    return (anon_bytes or 0) >= rise.amount / 2
