"""Notices running containers that a sample leaves out, and says why."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nodeagent.model.cluster import ApiPod, ClusterView
from nodeagent.model.runtime import ContainerState, RuntimeView
from nodeagent.model.snapshot import Pod

# The runtime, the API and the log links each learn of a start or an exit some seconds late.
GRACE_S = 30


class Reason(NamedTuple):
    cause: str
    remedy: str


NO_CGROUP = Reason(
    "no cgroup with its processes was found",
    "give the kubelet and the runtime the same cgroup driver, and keep the kubelet's cgroupsPerQOS on; "
    "under gVisor or Kata, give --cri-endpoint",
)
NO_NAME = Reason(
    "neither the runtime, the API nor the log directories name it",
    "give --cri-endpoint, --kubeconfig or --pod-logs-dir",
)
REPLACED = Reason(
    "a newer pod has taken its pod's name", "see why the kubelet can't stop the old pod, if this lasts"
)


class Unlisted(NamedTuple):
    container: str  # namespace/pod/container, or else its cgroup's path
    reason: Reason


class UnlistedContainers:
    """Holds each pass's pods against what the runtime, the API and the cgroups say is running."""

    def __init__(self) -> None:
        self.found: list[Unlisted] = []  # as of the last whole pass
        self.pod_uids: dict[str, str] = {}  # by the id of each running container and ready sandbox
        self._running: dict[str, dict[str, str]] = {}  # full names by pod UID and container id
        self._sources: tuple[object, ...] = ()
        self._once_listed: set[str] = set()
        self._awaited: dict[str, str] = {}  # the full names of the running containers that are not in it
        self._noted: dict[str, Unlisted] = {}
        self._due_s: dict[str, float] | None = None

    def begin_pass(self, runtime: RuntimeView, cluster: ClusterView) -> None:
        self._noted = {}
        sources = runtime.containers, runtime.sandboxes, cluster.pods
        if sources == self._sources:
            return
        self._sources = sources
        self._running = _running_containers(runtime, cluster.pods)
        self.pod_uids = {key: uid for uid, containers in self._running.items() for key in containers}
        self.pod_uids |= {box.id: box.pod_uid for box in runtime.sandboxes.values() if box.ready}
        self._once_listed.intersection_update(self.pod_uids)
        self._awaited = {
            key: name
            for containers in self._running.values()
            for key, name in containers.items()
            if key not in self._once_listed
        }

    def never_listed(self, uid: str) -> set[str]:
        """Returns the ids of the pod's containers that are said to run, and that no pass has listed.

        One that was listed and is gone has exited, whatever a source that lags or is down still says.
        """
        return {key for key in self._running.get(uid, ()) if key not in self._once_listed}

    def note(self, container_id: str, container: str, reason: Reason) -> None:
        """Records a container that has processes and is left out of this pass."""
        self._noted[container_id] = Unlisted(container, reason)

    def end_pass(self, pods: Iterable[Pod], now_s: float) -> None:
        if self._awaited:
            listed = self._awaited.keys() & (container.id for pod in pods for container in pod.containers)
            self._once_listed |= listed
            self._awaited = {key: name for key, name in self._awaited.items() if key not in listed}
        missing = {key: Unlisted(name, NO_CGROUP) for key, name in self._awaited.items()} | self._noted
        # The first pass has no grace, because `nodeagent check` can't wait for it.
        due_s, grace_s = ({}, 0) if self._due_s is None else (self._due_s, GRACE_S)
        self._due_s = {key: due_s.get(key, now_s + grace_s) for key in missing}
        self.found = sorted(missing[key] for key, at_s in self._due_s.items() if at_s <= now_s)


def _running_containers(runtime: RuntimeView, api_pods: Mapping[str, ApiPod]) -> dict[str, dict[str, str]]:
    """Returns `namespace/pod/container` by pod UID and container id. The runtime overrules the API."""
    running: dict[str, dict[str, str]] = {}
    for listed in runtime.containers.values():
        if listed.state == ContainerState.RUNNING and (box := runtime.sandboxes.get(listed.sandbox_id)):
            running.setdefault(box.pod_uid, {})[listed.id] = f"{box.namespace}/{box.pod_name}/{listed.name}"
    for uid, pod in api_pods.items():
        for status in () if pod.is_terminal else pod.container_statuses:
            key = (status.get("containerID") or "").rpartition("/")[2]
            if key and "running" in (status.get("state") or {}) and key not in runtime.containers:
                running.setdefault(uid, {})[key] = f"{pod.namespace}/{pod.name}/{status.get('name')}"
    return running
