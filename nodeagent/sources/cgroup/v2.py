"""cgroup v2: one unified hierarchy."""

from nodeagent.model.cgroup import Activity, DeviceIo, Limits, Memory, Psi, Throttling
from nodeagent.sources.cgroup import parse
from nodeagent.sources.cgroup.hierarchy import RECORD_BYTES, Hierarchy, scaled, working_set_bytes

NS_PER_US = 1000
_MEMORY_STAT = parse.Keyed(
    b"inactive_file",
    b"active_file",
    b"anon",
    b"file",
    b"shmem",
    b"file_mapped",
    b"kernel",
    b"pgfault",
    b"pgmajfault",
    b"workingset_refault_anon",
    b"workingset_refault_file",
)
_KERNEL_BEFORE_5_18 = parse.Keyed(b"kernel_stack", b"slab", b"pagetables", b"percpu")


def parse_memory(usage_text: bytes, stat_text: bytes, swap: int | None, is_root: bool) -> Memory | None:
    """Parses memory.current and memory.stat. `swap` is the number in memory.swap.current."""
    usage = parse.number(usage_text)
    stat = _MEMORY_STAT.parse(stat_text)
    inactive, active, anon, cache, tmpfs, mapped, kernel, faults, major, of_anon, of_files = stat
    if usage is None and is_root and anon is not None and cache is not None:
        usage = anon + cache  # the real root has no memory.current
    if usage is None:
        return None
    if kernel is None:
        parts = [part for part in _KERNEL_BEFORE_5_18.parse(stat_text) if part is not None]
        kernel = sum(parts) if parts else None
    working_set = working_set_bytes(usage, inactive)
    if of_anon is None or of_files is None:  # before Linux 5.9 there is one counter, of files alone
        [refaults] = parse.keyed(stat_text, b"workingset_refault")
    else:
        refaults = of_anon + of_files
    return Memory(
        usage, working_set, anon, cache, tmpfs, mapped, kernel, swap, faults, major, active, inactive,
        refaults,
    )  # fmt: skip


def parse_throttling(cpu_stat: bytes) -> Throttling | None:
    return parse.throttling(cpu_stat, b"throttled_usec", NS_PER_US)


class HierarchyV2(Hierarchy):
    version = 2
    creation_file = "cgroup.events"

    def cpu_usage_ns(self, path: str) -> int | None:
        return scaled(parse.keyed(self._read(path, "cpu.stat"), b"usage_usec")[0], NS_PER_US)

    def throttling(self, path: str) -> Throttling | None:
        return parse_throttling(self._read(path, "cpu.stat"))

    def memory_files(self, path: str) -> tuple[bytes, ...]:
        read = self._read
        return read(path, "memory.current"), read(path, "memory.stat"), read(path, "memory.swap.current")

    def memory(self, path: str, files: tuple[bytes, ...]) -> Memory | None:
        return parse_memory(files[0], files[1], parse.number(files[2]), path == "/")

    def memory_reservation_bytes(self, path: str) -> int | None:
        return parse.limit_or_zero(self._read(path, "memory.min"))

    def activity(self, path: str, pids: tuple[int, ...] | None) -> Activity:
        user, system = parse.keyed(self._read(path, "cpu.stat"), b"user_usec", b"system_usec")
        user_ns, system_ns = scaled(user, NS_PER_US), scaled(system, NS_PER_US)
        return Activity(user_ns, system_ns, pids, self.memory_peak_bytes(path), *self.oom_kills(path))

    def memory_peak_bytes(self, path: str) -> int | None:
        return parse.number(self._read(path, "memory.peak"))

    def oom_kills(self, path: str) -> tuple[int | None, int | None]:
        kills, group_kills = parse.keyed(self._read(path, "memory.events"), b"oom_kill", b"oom_group_kill")
        return kills, group_kills

    def limits(self, path: str) -> Limits:
        quota, period = parse.cpu_max(self._read(path, "cpu.max"))
        weight = parse.number(self._read(path, "cpu.weight"))
        swap = parse.limit_bytes(self._read(path, "memory.swap.max"))
        return Limits(
            cpu_shares=2 + (weight - 1) * 262142 // 9999 if weight else None,  # 1..10000 onto 2..262144
            cpu_quota_us=quota,
            cpu_period_us=period,
            memory_bytes=parse.limit_bytes(self._read(path, "memory.max")),
            swap_bytes=swap,
            swap_alone_bytes=swap,
            kills_as_group=parse.number(self._read(path, "memory.oom.group")) == 1,
        )

    def io(self, path: str) -> tuple[DeviceIo, ...]:
        text = self._read(path, "io.stat")
        return parse.io_stat(text if len(text) < RECORD_BYTES else self.table(f"{self.mount}{path}/io.stat"))

    def pressure(self, path: str) -> tuple[Psi | None, Psi | None, Psi | None]:
        return (
            parse.psi(self._read(path, "cpu.pressure")),
            parse.psi(self._read(path, "memory.pressure")),
            parse.psi(self._read(path, "io.pressure")),
        )

    def _read(self, path: str, name: str) -> bytes:
        return self.record(f"{self.mount}{path}/{name}")
