"""Answers StatsRequests from the history, and from a fresh read for cgroups that aren't in it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from nodeagent.clock import Clock
from nodeagent.model.container_info import (
    BadCgroupError,
    BusyError,
    ContainerInfo,
    Sample,
    StatsRequest,
    UnknownContainerError,
)
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.sources.cgroup.hierarchy import CgroupDir, Hierarchy
from nodeagent.stats.cgroups import CgroupSampler
from nodeagent.stats.history import History, select
from nodeagent.stats.owners import OwnedCgroup, owned_cgroups

MAX_CGROUPS = 4096  # in one answer
# Each holds one of the listener's four workers, and the other routes need one.
_MAX_WAITING_READS = 3
_PLACE_WAIT_S = 0.25  # so that a burst of quick reads is not refused
_READ_TIMEOUT_S = 10


class _Found(NamedTuple):
    samples: list[Sample]
    children: list[str]


class NodeStatsProvider:
    """The StatsProvider of a running agent."""

    def __init__(
        self, latest: Callable[[], Snapshot], history: History, hierarchy: Hierarchy | None, clock: Clock
    ) -> None:
        self._latest = latest
        self._history = history
        self._hierarchy = hierarchy
        self._clock = clock
        self._worker = ThreadPoolExecutor(1, "cgroup-reader")
        self._waiting = threading.BoundedSemaphore(_MAX_WAITING_READS)

    def get_pod_by_name(self, namespace: str, name: str) -> Pod:
        for pod in self._latest().pods:
            if (pod.namespace, pod.name) == (namespace, name):
                return pod
        raise UnknownContainerError(f"there is no pod {name!r} in the namespace {namespace!r}")

    def get_container_info(
        self, pod_full_name: str, uid: str | None, container_name: str, request: StatsRequest
    ) -> ContainerInfo:
        name, _, namespace = pod_full_name.partition("_")
        pod = self.get_pod_by_name(namespace, name)
        # A static pod has two: its own, and its mirror pod's.
        if uid and uid != pod.uid and not (pod.api and uid == pod.api.uid):
            raise UnknownContainerError(f"the pod {namespace}/{name} has the UID {pod.uid}, not {uid!r}")
        member = next((container for container in pod.containers if container.name == container_name), None)
        path = member.cgroup.path if member and member.cgroup else ""
        samples = self._history.samples([path]).get(path)
        if not samples:
            raise UnknownContainerError(
                f"the pod {namespace}/{name} has no running container {container_name!r} with a cgroup"
            )
        return _info(samples, (), OwnedCgroup(samples[-1].cgroup, pod, member), self._latest(), request)

    def get_raw_container_info(
        self, container_name: str, request: StatsRequest, subcontainers: bool
    ) -> dict[str, ContainerInfo]:
        top = cgroup_path(container_name)
        if not self._waiting.acquire(timeout=_PLACE_WAIT_S):
            raise BusyError(f"{_MAX_WAITING_READS} requests are waiting to read cgroups; try again")
        reading = self._worker.submit(self._find, top, subcontainers)
        reading.add_done_callback(lambda _: self._waiting.release())
        try:
            found = reading.result(_READ_TIMEOUT_S)
        except TimeoutError:
            reading.cancel()
            raise BusyError(f"the cgroups weren't read within {_READ_TIMEOUT_S} s; try again") from None
        if top not in found:
            raise UnknownContainerError(f"there is no cgroup {top!r}")
        snapshot = self._latest()
        owners = {owned.cgroup.path: owned for owned in owned_cgroups(snapshot)}
        return {
            path: _info(samples, children, owners.get(path), snapshot, request)
            for path, (samples, children) in found.items()
        }

    def _find(self, top: str, with_descendants: bool) -> dict[str, _Found]:
        hierarchy = self._hierarchy
        if hierarchy is None or (start := hierarchy.find(top)) is None:
            return {}
        children: dict[str, list[CgroupDir]] = {}
        wanted = [start]
        for cgroup in wanted:
            children[cgroup.path] = sorted(hierarchy.children(cgroup.path))
            wanted += children[cgroup.path] if with_descendants else ()
            if len(wanted) > MAX_CGROUPS:
                raise BadCgroupError(f"{top!r} has more than {MAX_CGROUPS} cgroups below it; ask for a part")
        followed, reader, found = self._history.samples(children), CgroupSampler(hierarchy, self._clock), {}
        for cgroup in wanted:
            samples = followed.get(cgroup.path)
            if not samples or samples[-1].cgroup.inode != cgroup.inode:
                if (fresh := reader.read(cgroup)) is None:
                    continue
                samples = [Sample(fresh)]
            found[cgroup.path] = _Found(samples, [child.path for child in children[cgroup.path]])
        return found


def cgroup_path(name: str) -> str:
    """`a//b/` as `/a/b`."""
    if not name.isprintable():
        raise BadCgroupError(f"containerName: {name!r} is not a path")
    parts: list[str] = []
    for part in name.split("/"):
        if part == "..":
            if not parts:
                raise BadCgroupError(f"containerName: {name!r} leaves the cgroup tree")
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def _info(
    samples: list[Sample],
    children: Sequence[str],
    owned: OwnedCgroup | None,
    snapshot: Snapshot,
    request: StatsRequest,
) -> ContainerInfo:
    pod, member = (owned.pod, owned.member) if owned else (None, None)
    return ContainerInfo(
        samples[-1],
        select(samples, request),
        children,
        pod,
        member,
        snapshot.runtime.name,
        snapshot.node.disks,
    )
