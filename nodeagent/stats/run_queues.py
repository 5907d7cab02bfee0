"""Adds up how long busy containers' tasks have waited for a CPU, since cgroup v1 has no pressure files."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nodeagent.model.snapshot import Container, Node, Pod
from nodeagent.sources.read_errors import UnreadableFiles
from nodeagent.sources.run_queue import task_waits_ns

BUSY_NANO_CORES = 20_000_000
# On a node with no CPU to spare, a container may use little just because it gets little.
STARVED_NANO_CORES = 1_000_000
SATURATED_RATIO = 0.8
MOST_READS_PER_PASS = 200  # a process's list of tasks is one read, and so is each task


class _Waits:
    """One container's counter. It keeps the waits of the tasks that have ended."""

    __slots__ = ("by_task_ns", "sweep", "total_ns", "unfinished_ns")

    def __init__(self) -> None:
        self.total_ns = 0
        self.by_task_ns: dict[str, int] = {}  # as of the last whole sweep
        self.sweep: Iterator[tuple[str, int | None]] | None = None  # the reads that are left of this one
        self.unfinished_ns: dict[str, int] = {}

    def end_sweep(self) -> int | None:
        """Returns the counter, or None if no task could be read."""
        found_ns, self.unfinished_ns, self.sweep = self.unfinished_ns, {}, None
        if not found_ns:
            return None
        for task_id, wait_ns in found_ns.items():
            last_ns = self.by_task_ns.get(task_id, 0)
            self.total_ns += wait_ns - last_ns if wait_ns >= last_ns else wait_ns  # else the id was reused
        self.by_task_ns = found_ns
        return self.total_ns


class RunQueues:
    """Reads a bounded number of tasks in each pass. The busy containers take turns."""

    def __init__(self, proc_dir: str, unreadable: UnreadableFiles) -> None:
        self._proc_dir = proc_dir
        self._unreadable = unreadable
        self._waits: dict[str, _Waits] = {}  # by container id; the one whose turn was longest ago is first

    def with_waits(self, pods: tuple[Pod, ...], node: Node) -> tuple[Pod, ...]:
        """Returns the pods, with the counter of each container whose tasks have just been read.

        Raises OSError if the agent is out of descriptors or memory.
        """
        least_nano_cores = STARVED_NANO_CORES if _is_saturated(node) else BUSY_NANO_CORES
        busy = {
            container.id: container
            for pod in pods
            for container in pod.containers
            if container.cgroup and (container.cgroup.cpu_nano_cores or 0) > least_nano_cores
        }
        if self._waits:
            running = {container.id for pod in pods for container in pod.containers}
            self._waits = {key: waits for key, waits in self._waits.items() if key in running}
        totals_ns = self._take_turns(busy) if busy else None
        return tuple([_with_totals(pod, totals_ns) for pod in pods]) if totals_ns else pods

    def _take_turns(self, busy: dict[str, Container]) -> dict[str, int]:
        for key in busy:
            if key not in self._waits:
                self._waits[key] = _Waits()
        totals_ns, reads_left = dict[str, int](), MOST_READS_PER_PASS
        for key in [key for key in self._waits if key in busy]:
            waits = self._waits[key] = self._waits.pop(key)
            # It is put back only if the reads don't fail, because a generator that has raised looks finished.
            sweep, waits.sweep = waits.sweep or self._sweep(busy[key].pids), None
            for task_id, wait_ns in sweep:
                if wait_ns is not None:
                    waits.unfinished_ns[task_id] = wait_ns
                if not (reads_left := reads_left - 1):
                    waits.sweep = sweep
                    return totals_ns
            if (total_ns := waits.end_sweep()) is not None:
                totals_ns[key] = total_ns
        return totals_ns

    def _sweep(self, pids: Sequence[int]) -> Iterator[tuple[str, int | None]]:
        # A process outside the agent's PID namespace is listed as 0.
        return task_waits_ns(self._proc_dir, filter(None, pids), self._unreadable)


def _is_saturated(node: Node) -> bool:
    used_nano_cores = node.cgroup.cpu_nano_cores if node.cgroup else None
    return bool(node.cpu_cores and (used_nano_cores or 0) > SATURATED_RATIO * node.cpu_cores * 1e9)


def _with_totals(pod: Pod, totals_ns: dict[str, int]) -> Pod:
    containers = pod.containers
    for index, container in enumerate(containers):
        if container.id in totals_ns and (cgroup := container.cgroup):
            activity = replace(cgroup.activity, run_queue_wait_ns=totals_ns[container.id])
            counted = replace(container, cgroup=replace(cgroup, activity=activity))
            containers = (*containers[:index], counted, *containers[index + 1 :])
    return pod if containers is pod.containers else replace(pod, containers=containers)
