"""io_wait."""

from collections.abc import Iterator, Sequence

from nodeagent.features.why.case import Case, stalled_ratio
from nodeagent.features.why.model import Finding, Unchecked
from nodeagent.features.why.trend import per_s
from nodeagent.features.why.wording import byte_rate, duration, named, percent
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import DiskCounters

_STALLED_RATIO = 0.2
_BLOCKED_RATIO = 0.3  # higher, because the look is short
_NAMED = 3
_NEIGHBOUR_BYTES_PER_S = 64 << 10

Device = tuple[int, int]


def check_waiting(case: Case) -> Iterator[Finding | Unchecked]:
    stalled = stalled_ratio(case.pod_cgroups, lambda each: each.io_psi)
    # Pressure misses some waits, such as for a journal's commit or for an NFS server.
    blocked = case.look.blocked_ratio if case.look else None
    if stalled is None and blocked is None:
        yield Unchecked(["io_wait"], "this node has no pressure figures, and blocked tasks were not read")
    if (stalled or 0) < _STALLED_RATIO and (blocked or 0) < _BLOCKED_RATIO:
        return
    evidence = []
    if stalled is not None:
        evidence.append(f"Its I/O pressure was {percent(stalled)} over {duration(case.window_s)}.")
    if case.look and blocked:
        evidence.append(
            f"A task was blocked for {percent(blocked)} of a look of {duration(case.look.elapsed_s)}."
        )
        for each in case.look.waiters[:_NAMED]:
            place = f", in the kernel's {each.place}" if each.place else ""
            evidence.append(f"{named(each)} was blocked for {percent(each.ratio)}{place}.")
    device = _device(case)
    others = _other_users(case, device) if device else []
    if device:
        evidence += _describe(case, device, others)
    else:
        evidence.append("No disk is busy, so it may wait for a network filesystem or a kernel lock.")
    own_bytes_per_s = _bytes_per_s(case.pod_cgroups, device) if device else 0
    if others and others[0][1] > own_bytes_per_s:
        remedy = f"Move {others[0][0]} or this pod to another node or disk."
    else:
        remedy = "Write and sync in larger batches, or move its data to a faster volume."
    ratio = max(stalled or 0, blocked or 0)
    summary = f"The pod waits for I/O for {percent(ratio)} of the time."
    yield Finding("io_wait", summary, evidence, remedy, 0.3 + 0.45 * ratio)


def _device(case: Case) -> Device | None:
    """Returns the device on which the pod moved the most bytes."""
    rates = {
        (each.major, each.minor): _bytes_per_s(case.pod_cgroups, (each.major, each.minor))
        for each in case.pod_cgroups[-1].io
    }
    if any(rates.values()):
        return max(rates, key=lambda device: rates[device])
    # cgroup v1 counts no buffered writes, and a pod that is stuck moves nothing.
    busy = {(each.major, each.minor): _disk_rate(case, each, "busy_ms") or 0 for each in case.last.node.disks}
    return max(busy, key=lambda device: busy[device]) if max(busy.values(), default=0) >= 100 else None


def _bytes_per_s(samples: Sequence[CgroupSample], device: Device) -> float:
    def moved_bytes(sample: CgroupSample) -> int:
        return sum(io.read_bytes + io.write_bytes for io in sample.io if (io.major, io.minor) == device)

    return per_s(samples, moved_bytes) or 0


def _disk_rate(case: Case, disk: DiskCounters, *fields: str) -> float | None:
    """Returns how fast the sum of some counters of a disk rose."""

    def total(disks: Sequence[DiskCounters]) -> int | None:
        values = [getattr(each, field) for each in disks if each.name == disk.name for field in fields]
        return sum(values) if values and None not in values else None

    return per_s(case.whole_node, lambda snapshot: total(snapshot.node.disks))


def _other_users(case: Case, device: Device) -> list[tuple[str, float]]:
    rates = [(name, _bytes_per_s(samples, device)) for name, samples in case.neighbours().items()]
    return sorted((each for each in rates if each[1] >= _NEIGHBOUR_BYTES_PER_S), key=lambda each: -each[1])


def _describe(case: Case, device: Device, others: Sequence[tuple[str, float]]) -> Iterator[str]:
    disk = next((each for each in case.last.node.disks if (each.major, each.minor) == device), None)
    name = disk.name if disk else f"{device[0]}:{device[1]}"
    if own_bytes_per_s := _bytes_per_s(case.pod_cgroups, device):
        yield f"It moved {byte_rate(own_bytes_per_s)} on the device {name}."
    else:
        yield f"Its cgroup counts no I/O by device. The node's busiest disk is {name}."
    if disk and (busy_ms := _disk_rate(case, disk, "busy_ms")) is not None:
        moved = byte_rate(_disk_rate(case, disk, "read_bytes", "write_bytes") or 0)
        operations = _disk_rate(case, disk, "reads", "writes") or 0
        load = f"{operations:,.0f} operations a second and {moved}"
        yield f"{name} was busy for {percent(busy_ms / 1000)} of the time, with {load}."
    if others:
        users = ", ".join(f"{pod} ({byte_rate(rate)})" for pod, rate in others[:_NAMED])
        yield f"It is also used by {users}."
