"""Reads the slow-moving figures of /metrics/cadvisor, for a few cgroups in each pass."""

from msgspec.structs import replace

from nodeagent.clock import Clock
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.details import CgroupDetails, Details, MachineFacts
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.value import Value
from nodeagent.sources.cgroup import parse
from nodeagent.sources.cgroup.hierarchy import Hierarchy
from nodeagent.sources.descriptors import parse_open_files_limit
from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.machine_facts import read_machine_facts
from nodeagent.sources.read_errors import UnreadableFiles
from nodeagent.stats.descriptors import DescriptorCounter
from nodeagent.stats.turns import ACTIVITY_EVERY_S, first_share
from nodeagent.telemetry.health import Source

BUSY_EVERY_S = ACTIVITY_EVERY_S
# A cgroup that used no CPU started no thread and opened no file. Only its limits can have changed.
IDLE_EVERY_S = 120
MACHINE_EVERY_S = 300  # as the kubelet does


class _Followed(Value, frozen=True):
    details: CgroupDetails
    inode: int
    cpu_usage_ns: int | None
    busy_due_s: float
    idle_due_s: float


class DetailsCollector:
    """The part of each Snapshot that holds the Details. It reads on the sampler's thread."""

    def __init__(
        self, host: HostRoot, hierarchy: Hierarchy | None, source: Source, clock: Clock, *, in_full: bool
    ) -> None:
        """With `in_full` it also reads descriptors, and the limits that no other route needs."""
        self._host = host
        self._hierarchy = hierarchy
        self._source = source
        self._in_full = in_full
        self._followed: dict[str, _Followed] = {}
        self._descriptors = DescriptorCounter(host.path("/proc"), clock)
        self._unreadable = UnreadableFiles()
        self._machine = MachineFacts()
        self._machine_due_s = float("-inf")

    def figures_for(self, snapshot: Snapshot) -> Details:
        """Reads what is due, and returns the latest figures. Raises OSError in a shortage."""
        if snapshot.monotonic_s >= self._machine_due_s:
            self._machine = read_machine_facts(self._host)
            self._machine_due_s = snapshot.monotonic_s + MACHINE_EVERY_S
        if self._hierarchy is None:
            self._source.absent("the node has no cgroups")
            return Details(machine=self._machine)
        cgroups = {}
        for path, cgroup in snapshot.cgroups.items():
            known = self._followed.get(path)
            if (
                known is None
                or cgroup.inode != known.inode
                or (
                    cgroup.monotonic_s >= known.busy_due_s
                    and (cgroup.cpu_usage_ns != known.cpu_usage_ns or cgroup.monotonic_s >= known.idle_due_s)
                )
            ):
                known = self._followed[path] = self._follow(self._hierarchy, cgroup, known)
            cgroups[path] = known.details
        if len(self._followed) > len(cgroups):
            self._followed = {path: self._followed[path] for path in cgroups}
        descriptors = self._descriptors.advance(self._followed)
        self._report_health()
        return Details(self._hierarchy.version, self._machine, cgroups, descriptors)

    def wait_until_measured(self, timeout_s: float) -> bool:
        """Returns at once, because the first pass reads everything."""
        return True

    def _follow(self, hierarchy: Hierarchy, cgroup: CgroupSample, known: _Followed | None) -> _Followed:
        now_s, share = cgroup.monotonic_s, 1 if known else first_share(cgroup.path)
        last = known.details if known and known.inode == cgroup.inode else None
        return _Followed(
            self._read(hierarchy, cgroup, last),
            cgroup.inode,
            cgroup.cpu_usage_ns,
            now_s + share * BUSY_EVERY_S,
            now_s + share * IDLE_EVERY_S,
        )

    def _read(self, hierarchy: Hierarchy, cgroup: CgroupSample, last: CgroupDetails | None) -> CgroupDetails:
        path, member_pids = cgroup.path, cgroup.activity.pids
        threads = hierarchy.threads(path)
        own_pids: tuple[int, ...] | None = None
        if member_pids is None:
            # A pod's cgroup has no process of its own, and one that joined it would add a thread.
            is_still_empty = last and last.processes == 0 and threads is not None and threads == last.threads
            own_pids = () if is_still_empty else _own_pids(hierarchy, path)
        limit_hits = last.memory_limit_hits if last else None
        if limit_hits is None or cgroup.limits.memory_bytes:  # it counts only the hits of its own limit
            limit_hits = hierarchy.memory_limit_hits(path)
        details = CgroupDetails(
            cgroup.time_s,
            processes=None if own_pids is None else len(own_pids),
            threads=threads,
            memory_limit_hits=limit_hits,
        )
        if not self._in_full:
            return details
        self._descriptors.ask(path, own_pids if member_pids is None else member_pids)
        first_pid = member_pids[0] if member_pids else 1 if path == "/" else None
        return replace(
            details,
            max_threads=hierarchy.max_threads(path),
            memory_reservation_bytes=hierarchy.memory_reservation_bytes(path),
            max_open_files=self._max_open_files(first_pid) if first_pid else None,
        )

    def _max_open_files(self, pid: int) -> int | None:
        limits = self._unreadable.read(read_bytes, self._host.path(f"/proc/{pid}/limits"))
        return parse_open_files_limit(limits or b"")

    def _report_health(self) -> None:
        if problem := self._descriptors.problem() or self._unreadable.problem():
            self._source.failing(
                f"figures of open descriptors are missing: {problem}",
                "run as root with CAP_SYS_PTRACE, or use --cadvisor-metrics common",
            )
        else:
            self._source.ok("all families" if self._in_full else "the common families")


def _own_pids(hierarchy: Hierarchy, path: str) -> tuple[int, ...] | None:
    """Returns the cgroup's own processes, or None if its list can't be read."""
    listed = hierarchy.process_list(path)
    return None if listed is None else parse.pids(listed)
