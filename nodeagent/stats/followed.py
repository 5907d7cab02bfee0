"""Samples one cgroup again and again, and reads only the files that can have changed."""

from msgspec.structs import replace

from nodeagent.clock import Clock
from nodeagent.model.cgroup import Activity, CgroupSample
from nodeagent.model.memo import shared
from nodeagent.sources.cgroup.counters import (
    EVERY_KIND,
    IO,
    IO_STALLS,
    LIMITS,
    MEMORY,
    MEMORY_STALLS,
    OOMS,
    PEAK,
    QUIET,
    SWAP,
    TASKS,
    open_counters,
)
from nodeagent.sources.cgroup.hierarchy import CgroupDir
from nodeagent.sources.cgroup.kept import KeptFiles, Reading
from nodeagent.sources.cgroup.processes import container_pids

# The runtime sets a new cgroup's limits just after it makes the directory.
_SETTLED_AFTER_S = 10
_USAGE, _STALLS, _SANDBOXS_TURN = MEMORY | SWAP, IO_STALLS | MEMORY_STALLS, PEAK | TASKS | LIMITS


class FollowedCgroup:
    """Keeps a cgroup's last sample, and the texts that tell whether it is out of date. Call `close`."""

    __slots__ = (
        "_clock", "_cpu_text", "_hierarchy", "_is_copy", "_is_member", "_left_unread", "_may_have_kills",
        "_oom_text", "_read_s", "_settled_s", "_stat_hash", "_usage_text", "cgroup", "counters",
        "has_memory_moved", "is_idle", "is_routine", "sample",
    )  # fmt: skip

    def __init__(
        self, files: KeptFiles, clock: Clock, cgroup: CgroupDir, *, is_pod: bool, is_member: bool
    ) -> None:
        self.cgroup = cgroup
        self.counters = open_counters(files, cgroup.path, is_pod=is_pod)
        self.sample: CgroupSample | None = None
        # What the last read found.
        self.is_idle = False  # it had used no CPU
        self.has_memory_moved = False
        self.is_routine = False  # it wasn't read in full, and had neither gained nor lost its processes
        self._hierarchy, self._is_member = files.hierarchy, is_member
        self._is_copy = not files.hierarchy.is_the_kernels
        self._clock = clock
        self._cpu_text = self._usage_text = self._oom_text = b""
        self._stat_hash = 0
        self._may_have_kills = False  # its memory has moved since its OOM kills were read
        self._left_unread = 0  # the kinds that moved during the passes that `read_seldom` left out
        self._read_s = clock.monotonic_s()
        self._settled_s = self._read_s + _SETTLED_AFTER_S

    def close(self) -> None:
        self.counters.close()

    def read(self, due: int) -> CgroupSample | None:
        """Returns a new sample, or None if the cgroup has gone.

        `due` has the kinds of figure that may have moved, or whose turn it is. LIMITS reads everything.
        """
        counters, old, last_read_s = self.counters, self.sample, self._read_s
        cpu_text, now_s, time_s = cpu = counters.cpu.read_timed(self._clock)
        is_idle = cpu_text == self._cpu_text
        if old is None or due & LIMITS or last_read_s < self._settled_s or not cpu_text:
            return self._read_in_full(cpu)
        if self._is_copy and is_idle and counters.cpu.is_removed():
            return self._read_in_full(cpu)

        memory, has_moved = old.memory, False
        # The kernel adds a container's usage to its pod's at once. A copy is written one file after another.
        if due & _USAGE or self._is_copy:
            usage_text = counters.memory_usage.read()
            has_moved = usage_text != self._usage_text or bool(due & SWAP)
            if has_moved or due & MEMORY:
                stat_text = counters.memory_stat.read()
                if has_moved := has_moved or hash(stat_text) != self._stat_hash:
                    memory = counters.memory(usage_text, stat_text, due)
                    # While the usage keeps moving, that alone calls for parsing, and a hash is of no use.
                    keeps_moving = self.has_memory_moved and usage_text != self._usage_text
                    self._usage_text, self._stat_hash = usage_text, 0 if keeps_moving else hash(stat_text)
                    self._may_have_kills = True
                if memory is None:
                    return self._read_in_full(cpu)

        activity, throttling, limits, cpu_psi = old.activity, old.throttling, old.limits, old.cpu_psi
        usage_ns = last_ns = old.cpu_usage_ns
        user_ns, system_ns = activity.cpu_user_ns, activity.cpu_system_ns
        if has_worked := not (is_idle and self.is_idle):
            if is_idle:  # it has stopped: what it did last is read, and whether its processes have gone
                due |= QUIET | PEAK | TASKS | OOMS
            usage_ns, user_ns, system_ns = counters.cpu_times(cpu_text, due)
            if limits.cpu_quota_us:
                throttling = counters.throttling(cpu_text)
            if limits.memory_bytes:
                last_text, self._oom_text = self._oom_text, counters.oom_events.read()
                due |= OOMS * (last_text != self._oom_text)
        self.is_routine = True
        if due and (due & OOMS or (has_worked and due & (PEAK | TASKS))):
            activity = self._activity_with(due, activity, user_ns, system_ns)
        elif has_moved or user_ns != activity.cpu_user_ns or system_ns != activity.cpu_system_ns:
            peak_bytes = activity.memory_peak_bytes
            if memory and peak_bytes is not None and peak_bytes < memory.usage_bytes:
                peak_bytes = memory.usage_bytes
            activity = Activity(
                user_ns, system_ns, activity.pids, peak_bytes, activity.oom_kills, activity.oom_group_kills
            )

        io, memory_psi, io_psi = old.io, old.memory_psi, old.io_psi
        if due & IO:  # also if it is idle: writeback is charged long after the write
            io = counters.io(old.path)
        if due & _STALLS:
            cpu_psi, memory_psi, io_psi = self._hierarchy.pressure(old.path)
        elif cpu_psi:
            some = cpu_psi.some  # it is never below `full`, and its averages fall for minutes after a stall
            if (has_worked and due & QUIET) or (some and (some.avg10 or some.avg60 or some.avg300)):
                cpu_psi = counters.cpu_pressure()

        sample = self.sample = CgroupSample(
            old.path, old.inode, old.created_s, time_s, now_s, usage_ns,
            _nano_cores(last_ns, usage_ns, now_s - last_read_s),
            throttling, memory, io, activity, limits, cpu_psi, memory_psi, io_psi,
        )  # fmt: skip
        self.is_idle, self.has_memory_moved = is_idle, has_moved
        self._cpu_text, self._read_s = cpu_text, now_s
        return sample

    def read_seldom(self, due: int, pod: CgroupSample) -> CgroupSample | None:
        """Samples a sandbox. While it is idle, its CPU counter is read with the pod's quiet files.

        The rest of it is then read with the pod's memory peak.
        """
        counters = self.counters
        if (
            self.sample is None
            or not self.is_idle
            or due & _SANDBOXS_TURN
            or (due & QUIET and counters.cpu.read() != self._cpu_text)
        ):
            due, self._left_unread = due | self._left_unread, 0
            sample = self.read(due)
            if self.is_idle:
                counters.rest()
                counters.memory_usage.close()
            return sample
        if due & QUIET:
            self._read_s = pod.monotonic_s
        self._left_unread, self.is_routine = self._left_unread | due, True
        self.sample = replace(self.sample, time_s=pod.time_s, monotonic_s=pod.monotonic_s)
        return self.sample

    def _read_in_full(self, cpu: Reading) -> CgroupSample | None:
        counters, files, old, (path, inode) = self.counters, self._hierarchy, self.sample, self.cgroup
        if self._is_copy and counters.close_removed():  # its files have been replaced
            cpu = counters.cpu.read_timed(self._clock)
        cpu_text, now_s, time_s = cpu
        usage_ns, user_ns, system_ns = counters.cpu_times(cpu_text, EVERY_KIND)
        usage_text, stat_text = counters.memory_usage.read(), counters.memory_stat.read()
        memory = counters.memory(usage_text, stat_text, EVERY_KIND)
        if (usage_ns is None or memory is None) and files.find(path) != self.cgroup:
            self.sample = None
            return None
        limits = shared(files.limits(path))
        self.sample = CgroupSample(
            path, inode, old.created_s if old else files.created_s(path) or time_s, time_s, now_s, usage_ns,
            _nano_cores(old.cpu_usage_ns, usage_ns, now_s - self._read_s) if old else None,
            counters.throttling(cpu_text) if limits.cpu_quota_us else None,
            memory, files.io(path), self._activity_with(EVERY_KIND, Activity(), user_ns, system_ns),
            limits, *files.pressure(path),
        )  # fmt: skip
        self.is_idle, self.has_memory_moved, self.is_routine = cpu_text == self._cpu_text, True, False
        self._cpu_text, self._usage_text, self._read_s = cpu_text, usage_text, now_s
        self._stat_hash = hash(stat_text)
        if self.is_idle:
            counters.rest()
        return self.sample

    def _activity_with(self, due: int, old: Activity, user_ns: int | None, system_ns: int | None) -> Activity:
        """Reads the memory peak, and the processes and OOM kills if they are due."""
        files, path, pids = self._hierarchy, self.cgroup.path, old.pids
        if self._is_member and due & (TASKS | OOMS):
            pids = container_pids(files, path)
            self.is_routine = bool(pids) == bool(old.pids)
        # On cgroup v1 no parent counts the kills, so they share the peak's turn. A kill frees memory.
        is_kills_turn = due & OOMS or (files.version == 1 and (self._may_have_kills or self._is_copy))
        self._may_have_kills = self._may_have_kills and not is_kills_turn
        kills = files.oom_kills(path) if is_kills_turn else (old.oom_kills, old.oom_group_kills)
        return Activity(user_ns, system_ns, pids, files.memory_peak_bytes(path), *kills)


def _nano_cores(old_ns: int | None, usage_ns: int | None, elapsed_s: float) -> int | None:
    """Returns the CPU rate, or None if the counter fell: the new value is then only a baseline."""
    if usage_ns is None or old_ns is None or usage_ns < old_ns or elapsed_s <= 0:
        return None
    return int((usage_ns - old_ns) / elapsed_s)
