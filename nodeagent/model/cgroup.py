"""One cgroup's numbers, in the same terms on cgroup v1 and v2."""

from nodeagent.model.value import Value


class Pressure(Value, frozen=True):
    total_us: int
    avg10: float
    avg60: float
    avg300: float


class Psi(Value, frozen=True):
    some: Pressure | None = None
    full: Pressure | None = None


NEVER_STALLED = Psi(Pressure(0, 0.0, 0.0, 0.0), Pressure(0, 0.0, 0.0, 0.0))


class Throttling(Value, frozen=True):
    periods: int
    throttled_periods: int
    throttled_ns: int


class Limits(Value, frozen=True):
    """The cgroup's own limits, never a parent's. None is unlimited."""

    cpu_shares: int | None = None  # a v2 weight is converted to v1 shares
    cpu_quota_us: int | None = None
    cpu_period_us: int | None = None
    memory_bytes: int | None = None
    swap_bytes: int | None = None  # on v1 this is memory plus swap, which the kubelet uses as is
    swap_alone_bytes: int | None = None
    kills_as_group: bool = False  # memory.oom.group: one OOM kills every process


class Memory(Value, frozen=True):
    usage_bytes: int
    working_set_bytes: int | None = None
    rss_bytes: int | None = None
    cache_bytes: int | None = None  # tmpfs included
    tmpfs_bytes: int | None = None
    mapped_file_bytes: int | None = None
    kernel_bytes: int | None = None
    swap_bytes: int | None = None
    page_faults: int | None = None
    major_page_faults: int | None = None
    active_file_bytes: int | None = None
    inactive_file_bytes: int | None = None
    refaults: int | None = None  # pages that were read again soon after they had been reclaimed


class DeviceIo(Value, frozen=True):
    major: int
    minor: int
    read_bytes: int
    write_bytes: int
    reads: int
    writes: int


class Activity(Value, frozen=True):
    """What can change only while a process of the cgroup runs."""

    cpu_user_ns: int | None = None
    cpu_system_ns: int | None = None
    pids: tuple[int, ...] | None = None  # cgroup.procs; read for containers and sandboxes only
    memory_peak_bytes: int | None = None
    oom_kills: int | None = None  # processes killed: descendants too on v2, this cgroup alone on v1
    oom_group_kills: int | None = None  # v2 only: OOMs that killed a whole cgroup
    run_queue_wait_ns: int | None = None  # v1 only: its tasks' time waiting for a CPU; v2 has pressure


class CgroupSample(Value, frozen=True):
    path: str  # from the root of the hierarchy: /kubepods/burstable/pod<uid>
    inode: int  # a path that is reused is a new cgroup, and has a new inode
    created_s: float
    time_s: float
    monotonic_s: float
    cpu_usage_ns: int | None = None
    cpu_nano_cores: int | None = None  # since the previous sample of the same cgroup
    throttling: Throttling | None = None  # only under a CPU quota
    memory: Memory | None = None
    io: tuple[DeviceIo, ...] = ()
    activity: Activity = Activity()
    limits: Limits = Limits()
    cpu_psi: Psi | None = None
    memory_psi: Psi | None = None
    io_psi: Psi | None = None

    @property
    def oom_events(self) -> int | None:
        """Returns the OOMs in a container's cgroup. One that kills all its processes counts once."""
        killed = self.activity.oom_kills
        return self.activity.oom_group_kills or (1 if killed and self.limits.kills_as_group else killed)
