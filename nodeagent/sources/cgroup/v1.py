"""cgroup v1, alone or beside an empty unified hierarchy: a mount for each controller."""

import os

from nodeagent.model.cgroup import Activity, DeviceIo, Limits, Memory, Throttling
from nodeagent.sources.cgroup import parse
from nodeagent.sources.cgroup.hierarchy import Hierarchy, scaled, working_set_bytes

NS_PER_TICK = 10_000_000  # cpuacct.stat counts in USER_HZ, which is 100
_BLKIO_FILES = tuple(
    (f"blkio.{policy}io_service_bytes{scope}", f"blkio.{policy}io_serviced{scope}")
    for policy, scope in (
        ("bfq.", "_recursive"),
        ("", "_recursive"),
        ("throttle.", "_recursive"),
        ("throttle.", ""),
    )
)
# The kubelet takes page faults from the cgroup's own counters, not from total_*.
_MEMORY_STAT = parse.Keyed(
    b"total_inactive_file",
    b"total_active_file",
    b"total_rss",
    b"total_cache",
    b"total_shmem",
    b"total_mapped_file",
    b"total_swap",
    b"pgfault",
    b"pgmajfault",
    b"total_workingset_refault_anon",  # older kernels count no refaults on cgroup v1
    b"total_workingset_refault_file",
)


def parse_memory(usage_text: bytes, stat_text: bytes, kernel_text: bytes) -> Memory | None:
    """Parses memory.usage_in_bytes, memory.stat and memory.kmem.usage_in_bytes."""
    usage = parse.number(usage_text)
    if usage is None:
        return None
    stat = _MEMORY_STAT.parse(stat_text)
    inactive, active, rss, cache, tmpfs, mapped, swap, faults, major, of_anon, of_files = stat
    working_set, kernel = working_set_bytes(usage, inactive), parse.number(kernel_text)
    refaults = None if of_anon is None or of_files is None else of_anon + of_files
    return Memory(
        usage, working_set, rss, cache, tmpfs, mapped, kernel, swap, faults, major, active, inactive, refaults
    )


def parse_throttling(cpu_stat: bytes) -> Throttling | None:
    return parse.throttling(cpu_stat, b"throttled_time", 1)


class HierarchyV1(Hierarchy):
    version = 1
    creation_file = "cgroup.clone_children"

    def __init__(self, mounts: dict[str, str]) -> None:
        """Takes each controller's mount point by its name. Memory or cpuacct must be among them."""
        super().__init__(mounts.get("memory") or mounts["cpuacct"])
        # A missing controller's files are looked for in another's mount, where they aren't found.
        self._cpu, self._cpuacct, self._blkio, self._pids_mount = (
            mounts.get(name, self.mount) for name in ("cpu", "cpuacct", "blkio", "pids")
        )
        self._blkio_files = [
            names
            for names in _BLKIO_FILES
            if any(os.path.exists(f"{self._blkio}{path}/{names[0]}") for path in ("", "/system.slice"))
        ]
        self.counter_mounts = self._cpu, self._cpuacct, self.mount, self._blkio, self._pids_mount
        self.io_witnesses = [name for name, _ in self._blkio_files if name.endswith("_recursive")]
        self.sums_up_io = bool(self.io_witnesses) or not self._blkio_files

    def cpu_usage_ns(self, path: str) -> int | None:
        return parse.number(self.record(f"{self._cpuacct}{path}/cpuacct.usage"))

    def throttling(self, path: str) -> Throttling | None:
        return parse_throttling(self.record(f"{self._cpu}{path}/cpu.stat"))

    def memory_files(self, path: str) -> tuple[bytes, ...]:
        prefix = f"{self.mount}{path}/memory."
        return self.record(prefix + "usage_in_bytes"), self.record(prefix + "stat")

    def memory(self, path: str, files: tuple[bytes, ...]) -> Memory | None:
        return parse_memory(files[0], files[1], self.record(f"{self.mount}{path}/memory.kmem.usage_in_bytes"))

    def memory_limit_hits(self, path: str) -> int | None:
        return parse.number(self.record(f"{self.mount}{path}/memory.failcnt"))

    def memory_reservation_bytes(self, path: str) -> int | None:
        return parse.limit_or_zero(self.record(f"{self.mount}{path}/memory.soft_limit_in_bytes"))

    def activity(self, path: str, pids: tuple[int, ...] | None) -> Activity:
        user, system = parse.keyed(self.record(f"{self._cpuacct}{path}/cpuacct.stat"), b"user", b"system")
        user_ns, system_ns = scaled(user, NS_PER_TICK), scaled(system, NS_PER_TICK)
        return Activity(user_ns, system_ns, pids, self.memory_peak_bytes(path), *self.oom_kills(path))

    def memory_peak_bytes(self, path: str) -> int | None:
        return parse.number(self.record(f"{self.mount}{path}/memory.max_usage_in_bytes"))

    def oom_kills(self, path: str) -> tuple[int | None, int | None]:
        return parse.keyed(self.record(f"{self.mount}{path}/memory.oom_control"), b"oom_kill")[0], None

    def limits(self, path: str) -> Limits:
        memory = parse.limit_bytes(self.record(f"{self.mount}{path}/memory.limit_in_bytes"))
        both = parse.limit_bytes(self.record(f"{self.mount}{path}/memory.memsw.limit_in_bytes"))
        return Limits(
            cpu_shares=parse.number(self.record(f"{self._cpu}{path}/cpu.shares")),
            cpu_quota_us=parse.number(self.record(f"{self._cpu}{path}/cpu.cfs_quota_us")),  # -1 is none
            cpu_period_us=parse.number(self.record(f"{self._cpu}{path}/cpu.cfs_period_us")),
            memory_bytes=memory,
            swap_bytes=both,
            swap_alone_bytes=None if both is None or memory is None else max(0, both - memory),
        )

    def io(self, path: str) -> tuple[DeviceIo, ...]:
        for bytes_name, operations_name in self._blkio_files:
            sizes = self.table(f"{self._blkio}{path}/{bytes_name}")
            if b":" in sizes:
                return parse.blkio(sizes, self.table(f"{self._blkio}{path}/{operations_name}"))
        return ()
