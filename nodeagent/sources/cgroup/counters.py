"""The files of one cgroup that the sampler reads in every pass, on cgroup v1 and v2."""

from abc import ABC, abstractmethod

from nodeagent.model.cgroup import DeviceIo, Memory, Psi, Throttling
from nodeagent.sources.cgroup import parse, v1, v2
from nodeagent.sources.cgroup.hierarchy import RECORD_BYTES, Hierarchy
from nodeagent.sources.cgroup.kept import KeptFile, KeptFiles

# All of it, in user mode and in the kernel, in nanoseconds.
CpuTimes = tuple[int | None, int | None, int | None]

# The kinds of figure that may be due to be read, as bits. Plain ints, because each pass tests them often.
IO, IO_STALLS, MEMORY_STALLS, OOMS, TASKS, MEMORY, SWAP, PEAK = (1 << bit for bit in range(8))
QUIET = 1 << 8  # those that move all the time, but by too little to matter
EVERY_KIND = IO | IO_STALLS | MEMORY_STALLS | OOMS | TASKS | MEMORY | SWAP | PEAK | QUIET
LIMITS = 1 << 9  # and with them everything else
_V2_WITNESSES = {
    "io.stat": IO,
    "io.pressure": IO_STALLS,
    "memory.pressure": MEMORY_STALLS,
    "memory.events": OOMS,
    "memory.swap.current": SWAP,
    "pids.current": TASKS,
}

_V1_CPU_TIMES = parse.Keyed(b"user", b"system")
_V2_CPU_TIMES = parse.Keyed(b"usage_usec", b"user_usec", b"system_usec")


class Counters(ABC):
    """Reads one cgroup's counters. Its owner calls `close`.

    While the text of `cpu` and of `memory_usage` stays the same, the cgroup is idle.
    """

    __slots__ = ("_hierarchy", "_others", "cpu", "memory_stat", "memory_usage", "oom_events", "witnesses")

    cpu: KeptFile
    memory_usage: KeptFile
    memory_stat: KeptFile
    oom_events: KeptFile
    # A pod's files whose text changes when that kind of figure of any cgroup below does.
    witnesses: tuple[tuple[int, KeptFile], ...]
    _others: tuple[KeptFile, ...]
    _hierarchy: Hierarchy

    @abstractmethod
    def cpu_times(self, cpu_text: bytes, due: int) -> CpuTimes:
        """Returns the CPU times. Those of the two modes may lag by a tick unless `due` has PEAK."""

    @abstractmethod
    def throttling(self, cpu_text: bytes) -> Throttling | None: ...

    @abstractmethod
    def memory(self, usage_text: bytes, stat_text: bytes, due: int) -> Memory | None:
        """Returns the memory figures. A file of its own for swap is read only if `due` has SWAP."""

    def io(self, path: str) -> tuple[DeviceIo, ...]:
        return self._hierarchy.io(path)

    def cpu_pressure(self) -> Psi | None:
        return None

    def rest(self) -> None:
        """Closes the files that are not read while the cgroup is idle."""
        for file in (*self._others, self.oom_events):
            file.close()

    def close_removed(self) -> bool:
        """Closes the deleted files of a copied tree, so that their successors are read. Says if any were."""
        removed = [file for file in self._all() if file.is_removed()]
        for file in removed:
            file.close()
        return bool(removed)

    def close(self) -> None:
        for file in self._all():
            file.close()

    def _all(self) -> tuple[KeptFile, ...]:
        witnesses = (file for _, file in self.witnesses)
        return self.cpu, self.memory_usage, self.oom_events, *self._others, *witnesses


def open_counters(files: KeptFiles, path: str, *, is_pod: bool) -> Counters:
    """Returns the cgroup's counters. Only a pod's have witnesses."""
    if isinstance(files.hierarchy, v1.HierarchyV1):
        return _CountersV1(files, files.hierarchy, path, is_pod)
    return _CountersV2(files, path, is_pod)


class _CountersV1(Counters):
    __slots__ = ("_cpu_modes", "_kernel_memory", "_modes_read_at_ns", "_system_ns", "_throttling", "_user_ns")

    def __init__(self, files: KeptFiles, hierarchy: v1.HierarchyV1, path: str, is_pod: bool) -> None:
        cpu, cpuacct, memory, blkio, pids = (
            files.directory(mount, path) for mount in hierarchy.counter_mounts
        )
        self._hierarchy = hierarchy
        self.cpu = KeptFile(files, cpuacct, "cpuacct.usage", is_timed=True)
        self.memory_usage = KeptFile(files, memory, "memory.usage_in_bytes")
        self.oom_events = KeptFile(files, memory, "memory.oom_control")
        witnesses = [(TASKS, pids, "pids.current"), *((IO, blkio, name) for name in hierarchy.io_witnesses)]
        self.witnesses = tuple(
            (kind, KeptFile(files, directory, name, is_seldom_read=True))
            for kind, directory, name in witnesses
            if is_pod
        )
        self._cpu_modes = KeptFile(files, cpuacct, "cpuacct.stat")
        self._user_ns: int | None = None
        self._system_ns: int | None = None
        self._modes_read_at_ns = 0  # the CPU counter at that time
        self._throttling = KeptFile(files, cpu, "cpu.stat")
        self.memory_stat = KeptFile(files, memory, "memory.stat")
        self._kernel_memory = KeptFile(files, memory, "memory.kmem.usage_in_bytes")
        self._others = self._cpu_modes, self._throttling, self.memory_stat, self._kernel_memory

    def cpu_times(self, cpu_text: bytes, due: int) -> CpuTimes:
        usage_ns = parse.number(cpu_text)
        # The modes are counted in ticks, so less work than one of those hardly moves them.
        if due & PEAK or not 0 <= (usage_ns or 0) - self._modes_read_at_ns < v1.NS_PER_TICK:
            user, system = _V1_CPU_TIMES.parse(self._cpu_modes.read())
            self._user_ns = user and user * v1.NS_PER_TICK
            self._system_ns = system and system * v1.NS_PER_TICK
            self._modes_read_at_ns = usage_ns or 0
        return usage_ns, self._user_ns, self._system_ns

    def throttling(self, cpu_text: bytes) -> Throttling | None:
        return v1.parse_throttling(self._throttling.read())

    def memory(self, usage_text: bytes, stat_text: bytes, due: int) -> Memory | None:
        return v1.parse_memory(usage_text, stat_text, self._kernel_memory.read())


class _CountersV2(Counters):
    __slots__ = ("_cpu_pressure", "_directory", "_io", "_is_root", "_swap_bytes")

    def __init__(self, files: KeptFiles, path: str, is_pod: bool) -> None:
        directory = files.directory(files.hierarchy.mount, path)
        self.cpu = KeptFile(files, directory, "cpu.stat", is_timed=True)
        self.memory_usage = KeptFile(files, directory, "memory.current")
        self.oom_events = KeptFile(files, directory, "memory.events")
        self.witnesses = tuple(
            (kind, KeptFile(files, directory, name, is_seldom_read=True))
            for name, kind in _V2_WITNESSES.items()
            if is_pod
        )
        self._is_root = path == "/"
        self.memory_stat = KeptFile(files, directory, "memory.stat")
        self._hierarchy, self._directory = files.hierarchy, directory
        self._swap_bytes: int | None = None
        self._cpu_pressure = KeptFile(files, directory, "cpu.pressure", is_seldom_read=True)
        self._io = KeptFile(files, directory, "io.stat", is_seldom_read=True)
        self._others = self.memory_stat, self._cpu_pressure, self._io

    def cpu_times(self, cpu_text: bytes, due: int) -> CpuTimes:
        usage, user, system = _V2_CPU_TIMES.parse(cpu_text)
        return usage and usage * v2.NS_PER_US, user and user * v2.NS_PER_US, system and system * v2.NS_PER_US

    def throttling(self, cpu_text: bytes) -> Throttling | None:
        return v2.parse_throttling(cpu_text)

    def memory(self, usage_text: bytes, stat_text: bytes, due: int) -> Memory | None:
        if due & SWAP:
            swap_text = self._hierarchy.record_at(f"{self._directory}memory.swap.current")
            self._swap_bytes = parse.number(swap_text)
        return v2.parse_memory(usage_text, stat_text, self._swap_bytes, self._is_root)

    def io(self, path: str) -> tuple[DeviceIo, ...]:
        text = self._io.read()
        return parse.io_stat(text) if len(text) < RECORD_BYTES else super().io(path)

    def cpu_pressure(self) -> Psi | None:
        return parse.psi(self._cpu_pressure.read())
