"""A cgroup's I/O and pressure between two samples."""

from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.pods.model import Use
from nodeagent.model.cgroup import CgroupSample, DeviceIo, Psi


class _Totals(NamedTuple):
    read_bytes: int
    write_bytes: int


def with_load(use: Use, cgroup: CgroupSample, earlier: CgroupSample, elapsed_s: float) -> Use:
    if elapsed_s <= 0:
        return use
    use = replace(
        use,
        cpu_pressure_ratio=_stalled_ratio(cgroup.cpu_psi, earlier.cpu_psi, elapsed_s),
        memory_pressure_ratio=_stalled_ratio(cgroup.memory_psi, earlier.memory_psi, elapsed_s),
        io_pressure_ratio=_stalled_ratio(cgroup.io_psi, earlier.io_psi, elapsed_s),
    )
    # The root counts a stacked device and the disks below it, and so every byte twice.
    if not cgroup.io or cgroup.path == "/":
        return use
    now, then = _totals(cgroup.io), _totals(earlier.io)
    read_bytes, write_bytes = now.read_bytes - then.read_bytes, now.write_bytes - then.write_bytes
    if min(read_bytes, write_bytes) < 0:  # a device has gone
        return use
    return replace(use, read_bytes_per_s=read_bytes / elapsed_s, write_bytes_per_s=write_bytes / elapsed_s)


def _totals(devices: tuple[DeviceIo, ...]) -> _Totals:
    return _Totals(sum(each.read_bytes for each in devices), sum(each.write_bytes for each in devices))


def _stalled_ratio(now: Psi | None, earlier: Psi | None, elapsed_s: float) -> float | None:
    if not (now and now.some and earlier and earlier.some):
        return None
    # The recording keeps whole milliseconds, and a replay must give the same figure.
    stalled_ms = now.some.total_us // 1000 - earlier.some.total_us // 1000
    return min(1.0, max(0, stalled_ms) / 1000 / elapsed_s)
