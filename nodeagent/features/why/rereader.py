"""Reads a Snapshot's counters again, so that there are rates without an earlier Snapshot."""

from msgspec.structs import replace

from nodeagent.clock import Clock
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.model.storage import Storage
from nodeagent.sources.cgroup.hierarchy import CgroupDir, Hierarchy
from nodeagent.sources.host import HostRoot
from nodeagent.sources.machine import MachineSource


class Rereader:
    def __init__(self, host: HostRoot, hierarchy: Hierarchy, clock: Clock) -> None:
        self._hierarchy, self._clock = hierarchy, clock
        self._machine = MachineSource(host)

    def pod(self, snapshot: Snapshot, pod: Pod) -> Snapshot:
        """Returns the Snapshot with this pod alone, whose cgroup and containers are read now."""
        containers = tuple(replace(each, cgroup=self._cgroup(each.cgroup)) for each in pod.containers)
        cgroup = self._cgroup(pod.cgroup)
        # Its network counters and its disk use are left out, or they would seem to have stood still.
        pods = (replace(pod, cgroup=cgroup, containers=containers, network=None),) if cgroup else ()
        return replace(snapshot, time_s=self._clock.wall_s(), pods=pods, storage=Storage())

    def node(self, snapshot: Snapshot) -> Snapshot:
        """Returns the Snapshot with the node's cgroup and disks, and each pod's own cgroup, read now."""
        node = replace(snapshot.node, cgroup=self._cgroup(snapshot.node.cgroup), disks=self._machine.disks())
        time_s, cgroups = self._clock.wall_s(), ((pod, self._cgroup(pod.cgroup)) for pod in snapshot.pods)
        pods = tuple(replace(pod, cgroup=cgroup) for pod, cgroup in cgroups if cgroup)
        return replace(snapshot, time_s=time_s, node=node, pods=pods)

    def _cgroup(self, old: CgroupSample | None) -> CgroupSample | None:
        files = self._hierarchy
        if old is None or files.find(old.path) != CgroupDir(old.path, old.inode):
            return None
        cpu_psi, memory_psi, io_psi = files.pressure(old.path)
        return replace(
            old,
            time_s=self._clock.wall_s(),
            cpu_usage_ns=files.cpu_usage_ns(old.path),
            throttling=files.throttling(old.path) if old.throttling else None,
            memory=files.memory(old.path, files.memory_files(old.path)),
            io=files.io(old.path),
            # Only the sampler can add up the waits of tasks that come and go.
            activity=replace(old.activity, run_queue_wait_ns=None),
            cpu_psi=cpu_psi,
            memory_psi=memory_psi,
            io_psi=io_psi,
        )
