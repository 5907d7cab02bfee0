"""What is known of one pod at one time. The checks read this, and never the node or the recording."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nodeagent.features.why.look import Look
from nodeagent.features.why.model import PodState, Process
from nodeagent.features.why.trend import per_s
from nodeagent.model.cgroup import CgroupSample, Psi
from nodeagent.model.cluster import ApiPod
from nodeagent.model.runtime import RuntimeContainer
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.model.storage import PodStorage
from nodeagent.sources.socket_counters import SocketCounters

WINDOW_S = 60  # for shares and rates
LOOKBACK_S = 1800  # for trends
LONGEST_STEP_S = 150  # old samples are a minute apart; across a longer gap no rate is taken


class PodSample(NamedTuple):
    """What is kept of a Snapshot for the pod."""

    time_s: float
    pod: Pod
    storage: PodStorage | None


class Run(NamedTuple):
    """The latest run of a container."""

    name: str
    samples: Sequence[CgroupSample]  # of the whole lookback, oldest first
    recent: Sequence[CgroupSample]  # of the window
    has_ended: bool


class SocketSpan(NamedTuple):
    moved: SocketCounters
    elapsed_s: float


def pod_in(snapshot: Snapshot, uid: str) -> Pod | None:
    return next((pod for pod in snapshot.pods if pod.uid == uid), None)


def pod_named(snapshot: Snapshot, namespace: str, name: str) -> Pod | None:
    return next((pod for pod in snapshot.pods if (pod.namespace, pod.name) == (namespace, name)), None)


def samples_of(snapshots: Iterable[Snapshot], uid: str) -> list[PodSample]:
    found = ((snapshot, pod_in(snapshot, uid)) for snapshot in snapshots)
    return [PodSample(each.time_s, pod, each.storage.pods.get(uid)) for each, pod in found if pod]


def stalled_ratio(
    samples: Sequence[CgroupSample], pressure: Callable[[CgroupSample], Psi | None]
) -> float | None:
    """Returns the share of the time in which some task waited, or None where the kernel doesn't say."""
    stalled_us = per_s(
        samples, lambda each: psi.some.total_us if (psi := pressure(each)) and psi.some else None
    )
    return None if stalled_us is None else min(1, stalled_us / 1e6)


def cores_used(samples: Sequence[CgroupSample]) -> float | None:
    used_ns = per_s(samples, lambda each: each.cpu_usage_ns)
    return None if used_ns is None else used_ns / 1e9


@dataclass(frozen=True)
class Case:
    namespace: str
    name: str
    uid: str
    state: PodState
    last: Snapshot  # for the node's figures; it may hold no other pod
    samples: Sequence[PodSample]  # oldest first; empty for a pod that only the API knows
    api: ApiPod | None
    # Gives Snapshots with every pod, from the given time and from the end. It is costly.
    whole_node_since: Callable[[float], Sequence[Snapshot]]
    why_no_history: str
    runtime_runs: Sequence[RuntimeContainer] = ()
    look: Look | None = None
    why_no_look: str = ""
    sockets: SocketSpan | None = None  # since an earlier question about this pod

    @cached_property
    def recent(self) -> Sequence[PodSample]:
        """The samples of the window, with the one before if the window alone gives no rate."""
        end_s = self.samples[-1].time_s if self.samples else 0
        within = [each for each in self.samples if each.time_s >= end_s - WINDOW_S]
        if len(within) < 2:
            return [each for each in self.samples[-2:] if each.time_s >= end_s - LONGEST_STEP_S]
        return within

    @property
    def window_s(self) -> float:
        return self.recent[-1].time_s - self.recent[0].time_s if self.recent else 0

    @cached_property
    def pod_cgroups(self) -> Sequence[CgroupSample]:
        return [each.pod.cgroup for each in self.recent]

    @cached_property
    def runs(self) -> Sequence[Run]:
        """The latest run of each container that ran during the window."""
        ids = {container.name: container.id for each in self.recent for container in each.pod.containers}
        running = {container.id for each in self.recent[-1:] for container in each.pod.containers}
        whole, recent = _cgroups_by_id(self.samples), _cgroups_by_id(self.recent)
        return [
            Run(name, whole[run_id], recent[run_id], run_id not in running)
            for name, run_id in ids.items()
            if run_id in recent
        ]

    @cached_property
    def whole_node(self) -> Sequence[Snapshot]:
        """The node with all its pods, at the start and at the end of the window."""
        return self.whole_node_since(self.recent[0].time_s)

    def neighbours(self) -> dict[str, list[CgroupSample]]:
        """Returns the other pods' samples in `whole_node`, by NAMESPACE/NAME."""
        found: dict[str, list[CgroupSample]] = {}
        for snapshot in self.whole_node:
            for pod in snapshot.pods:
                if pod.uid != self.uid:
                    found.setdefault(f"{pod.namespace}/{pod.name}", []).append(pod.cgroup)
        return found

    def processes_of(self, container: str) -> list[Process]:
        """Returns the container's processes, busiest first, or none if they were not looked at."""
        return [each for each in self.look.processes if each.container == container] if self.look else []


def _cgroups_by_id(samples: Iterable[PodSample]) -> dict[str, list[CgroupSample]]:
    found: dict[str, list[CgroupSample]] = {}
    for container in (container for each in samples for container in each.pod.containers):
        if container.cgroup:
            found.setdefault(container.id, []).append(container.cgroup)
    return found
