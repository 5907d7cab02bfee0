"""Counts each pod's OOM kills once, from sources that each miss some and that overlap."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from nodeagent.features.pods.model import OomCount
from nodeagent.model.cluster import ApiPod
from nodeagent.model.runtime import RuntimeView
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.sources.oom_log import LoggedKill

# After the last trace of a pod has gone: several scrapes, even at a slow interval.
KEPT_FOR_S = 600
_REASON = "OOMKilled"


class _Tally:
    """Counts one pod's kills. Each source gives a lower bound, so it takes the highest, never the sum."""

    def __init__(self) -> None:
        self.names: tuple[str, str] | None = None
        self.api: ApiPod | None = None
        self.seen_s = 0.0
        self.in_pod_cgroup = 0
        self.processes_killed = 0
        self.by_container: dict[str, int] = {}
        self.container_names: dict[str, str] = {}  # by id
        self.logged: dict[str, int] = {}

    def at_least(self, container_id: str, kills: int, name: str | None = None) -> None:
        if name:
            self.container_names[container_id] = name
        self.by_container[container_id] = max(kills, self.by_container.get(container_id, 0))

    def kills(self) -> int:
        return max(self.in_pod_cgroup, sum(self.by_container.values()))

    def kills_by_name(self) -> dict[str, int]:
        """Returns each container's kills over all its runs."""
        kills: Counter[str] = Counter()
        for container_id, name in self.container_names.items():
            kills[name] += self.by_container[container_id]
        return kills

    def learn_names(self, named_ids: Iterable[tuple[str, str | None]]) -> None:
        """Names the victims that the kernel's log gave only by their ids."""
        for container_id, name in named_ids:
            if name and container_id in self.by_container:
                self.container_names[container_id] = name


class OomCounter:
    """Follows the Snapshots and counts kills. Only pods with a kill have any state."""

    def __init__(self, cgroup_version: int | None) -> None:
        self._pod_cgroup_counts = cgroup_version == 2
        self._tallies: dict[str, _Tally] = {}
        self._api_pods: Mapping[str, ApiPod] = {}
        self._runtime = RuntimeView()
        self._now_s = 0.0

    def update(self, snapshot: Snapshot, logged: Iterable[LoggedKill] = ()) -> dict[str, OomCount]:
        """Returns the pods that have had a kill, by UID, finished ones included."""
        self._now_s = snapshot.monotonic_s
        for pod in snapshot.pods:
            self._count_in_containers(pod)
            if self._pod_cgroup_counts:
                self._count_in_pod_cgroup(pod)
        self._count_in_runtime(snapshot.runtime)
        self._count_in_statuses(snapshot.cluster.pods)
        for uid, container_id in logged:
            tally = self._tally(uid)
            tally.logged[container_id] = tally.logged.get(container_id, 0) + 1
            tally.at_least(container_id, tally.logged[container_id])
        if self._tallies:
            self._name_and_expire(snapshot)
        return {
            uid: OomCount(*tally.names, tally.kills(), tally.api, tally.kills_by_name())
            for uid, tally in self._tallies.items()
            if tally.names
        }

    def _tally(self, uid: str) -> _Tally:
        if uid not in self._tallies:
            self._tallies[uid] = _Tally()
            self._tallies[uid].seen_s = self._now_s
        return self._tallies[uid]

    def _count_in_containers(self, pod: Pod) -> None:
        """Counts the kills in each running container's own cgroup, which goes with the container."""
        for container in pod.containers:
            if container.cgroup and (kills := container.cgroup.oom_events):
                self._tally(pod.uid).at_least(container.id, kills, container.name)

    def _count_in_pod_cgroup(self, pod: Pod) -> None:
        """Counts the kills in the pod's cgroup, which on v2 covers all its containers, past and present."""
        activity = pod.cgroup.activity
        if not activity.oom_kills:
            return
        tally = self._tally(pod.uid)
        limits = [container.cgroup.limits for container in pod.containers if container.cgroup]
        if activity.oom_group_kills:
            kills = activity.oom_group_kills  # oom_kills has every process of the group
        elif activity.oom_group_kills is None and (not limits or any(own.kills_as_group for own in limits)):
            # Before Linux 5.17 nothing counts groups, so a rise is taken as one.
            kills = tally.in_pod_cgroup + (activity.oom_kills > tally.processes_killed)
        else:
            kills = activity.oom_kills
        tally.processes_killed = activity.oom_kills
        tally.in_pod_cgroup = max(tally.in_pod_cgroup, kills)

    def _count_in_runtime(self, runtime: RuntimeView) -> None:
        if runtime is not self._runtime:
            self._runtime = runtime
            for container in runtime.containers.values():
                if container.reason == _REASON and (sandbox := runtime.sandboxes.get(container.sandbox_id)):
                    self._tally(sandbox.pod_uid).at_least(container.id, 1, container.name)

    def _count_in_statuses(self, pods: Mapping[str, ApiPod]) -> None:
        old, self._api_pods = self._api_pods, pods
        for uid, pod in () if pods is old else pods.items():
            for status in () if pod is old.get(uid) else pod.container_statuses:
                for state in ("state", "lastState"):
                    ended = (status.get(state) or {}).get("terminated") or {}
                    if ended.get("reason") == _REASON and ended.get("containerID"):
                        self._tally(uid).at_least(_bare_id(ended["containerID"]), 1, status.get("name"))

    def _name_and_expire(self, snapshot: Snapshot) -> None:
        live = {pod.uid: pod for pod in snapshot.pods}
        in_runtime = {
            box.pod_uid: (box.namespace, box.pod_name) for box in snapshot.runtime.sandboxes.values()
        }
        for uid, tally in list(self._tallies.items()):
            api = snapshot.cluster.pods.get(uid)
            pod = live.get(uid)
            if len(tally.container_names) < len(tally.by_container):
                tally.learn_names(_named_ids(tally.by_container, pod, api, snapshot.runtime))
            if (
                names := (pod and (pod.namespace, pod.name))
                or in_runtime.get(uid)
                or (api and (api.namespace, api.name))
            ):
                tally.names, tally.api, tally.seen_s = names, api or tally.api, snapshot.monotonic_s
            elif snapshot.monotonic_s - tally.seen_s > KEPT_FOR_S:
                del self._tallies[uid]


def _named_ids(
    wanted: Iterable[str], pod: Pod | None, api: ApiPod | None, runtime: RuntimeView
) -> Iterator[tuple[str, str | None]]:
    """Yields the id and name of the containers that a source knows, ended ones included."""
    yield from ((container.id, container.name) for container in (pod.containers if pod else ()))
    yield from ((id, runtime.containers[id].name) for id in wanted if id in runtime.containers)
    for status in api.container_statuses if api else ():
        for run in (status, (status.get("lastState") or {}).get("terminated") or {}):
            yield _bare_id(run.get("containerID") or ""), status.get("name")


def _bare_id(container_id: str) -> str:
    """Returns `<id>` for `containerd://<id>`."""
    return container_id.rpartition("/")[2]
