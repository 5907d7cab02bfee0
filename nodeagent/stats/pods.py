"""Turns pod cgroups into named pods. The kernel says what runs; CRI, the API and log names say what it is."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.cluster import ApiPod, ClusterView
from nodeagent.model.network import Network
from nodeagent.model.runtime import ContainerState, RuntimeSandbox, RuntimeView
from nodeagent.model.snapshot import Container, Pod
from nodeagent.model.value import Value
from nodeagent.sources.cgroup.layout import PodDir, container_dirs
from nodeagent.sources.cgroup.processes import container_pids
from nodeagent.sources.cgroup.strays import StrayFinder
from nodeagent.sources.log_names import LogNames
from nodeagent.sources.machine import MachineSource
from nodeagent.sources.network import NetworkSource
from nodeagent.stats.cgroups import CgroupSampler, PodSamples
from nodeagent.stats.pod_sum import PodSum
from nodeagent.stats.start_times import StartTimes, pod_started_s
from nodeagent.stats.unlisted import NO_NAME, REPLACED, UnlistedContainers

_NS_PER_S = 10**9  # an int, so that the nanoseconds are not rounded before the division
_PODS_READ_AHEAD = 32  # the texts of so many are still in the processor's cache when they are parsed


class _Known(Value, frozen=True):
    """What the sources that may be absent or out of date say of one pod."""

    runtime: RuntimeView
    sandbox: RuntimeSandbox | None
    api: ApiPod | None
    before: Pod | None  # the previous pass's, whose names outlive a deleted object or log directory


class PodCollector:
    def __init__(
        self,
        cgroups: CgroupSampler,
        log_names: LogNames,
        network: NetworkSource,
        machine: MachineSource | None = None,
    ) -> None:
        self._cgroups = cgroups
        self._log_names = log_names
        self._network = network
        self._previous: dict[str, Pod] = {}
        self._ordered: tuple[list[PodDir], list[PodDir]] | None = None  # directories as given, and sorted
        self._network_pids: dict[str, int] = {}  # by UID: the process through which its network is read
        self._runtime = RuntimeView()
        self._sandboxes: dict[str, RuntimeSandbox] = {}
        self._settled: set[str] = set()  # the UIDs of pods whose members were all identified in that view
        self._settling: set[str] = set()  # the same for this pass, which may yet fail
        self._strays = StrayFinder(cgroups.hierarchy)
        self._start_times = StartTimes(machine)
        self.sums: dict[str, PodSum] = {}  # by UID, for the pods with containers outside their cgroup
        self.unlisted = UnlistedContainers()

    def collect(
        self,
        directories: list[PodDir],
        runtime: RuntimeView,
        cluster: ClusterView,
        node_network: Network | None,
    ) -> tuple[Pod, ...]:
        """Returns the pods in the order of their names. `unlisted` then has the containers left out."""
        now_s = self._cgroups.clock.monotonic_s()
        self._log_names.begin_pass()
        self.unlisted.begin_pass(runtime, cluster)
        self._strays.begin_pass(self.unlisted.pod_uids, now_s)
        self._settling, self._settled = self._settled, set()
        if (runtime.containers, runtime.sandboxes) != (self._runtime.containers, self._runtime.sandboxes):
            self._sandboxes, self._settling = _current_sandboxes(runtime), set()
        self._runtime = runtime
        self._network_pids = {uid: pid for uid, pid in self._network_pids.items() if uid in self._previous}
        self._network.read_ahead(self._network_pids.values())
        found = []
        for directory in self._reading_ahead(self._in_order_of_name(directories, cluster)):
            pod = self._pod(directory, cluster.pods.get(directory.uid), node_network)
            if pod and (pod.containers or not _is_over(pod, cluster)):
                found.append(pod)
        if [pod.uid for pod in found] == list(self._previous):  # a pod never changes its name
            pods = tuple(found)
        else:
            pods, self._ordered = self._one_of_each_name(found), None
        self._previous = {pod.uid: pod for pod in pods}
        self._settled = self._settling.intersection(self._previous)
        self.sums = {uid: total for uid, total in self.sums.items() if uid in self._previous}
        self._start_times.end_pass()
        self.unlisted.end_pass(pods, now_s)
        return pods

    def _in_order_of_name(self, directories: list[PodDir], cluster: ClusterView) -> list[PodDir]:
        """Sorts the directories, so that the samples lie in memory in the order in which they are walked."""

        def names(directory: PodDir) -> tuple[str, ...]:
            pod = self._previous.get(directory.uid) or cluster.pods.get(directory.uid)
            return (pod.namespace, pod.name) if pod else ()

        if self._ordered is None or self._ordered[0] != directories:
            self._ordered = list(directories), sorted(directories, key=names)
        return self._ordered[1]

    def _reading_ahead(self, directories: list[PodDir]) -> Iterator[PodDir]:
        """Yields the directories, each after its batch has been read ahead."""
        for start in range(0, len(directories), _PODS_READ_AHEAD):
            batch = directories[start : start + _PODS_READ_AHEAD]
            self._cgroups.read_ahead([directory.cgroup for directory in batch])
            yield from batch

    def _one_of_each_name(self, pods: list[Pod]) -> tuple[Pod, ...]:
        by_name: dict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in pods:
            by_name[pod.namespace, pod.name].append(pod)
        return tuple(self._newest(namesakes) for _, namesakes in sorted(by_name.items()))

    def _newest(self, namesakes: list[Pod]) -> Pod:
        """Picks one of the pods of a name. One that was replaced can linger, and series are keyed by name."""
        if len(namesakes) == 1:
            return namesakes[0]
        newest = max(namesakes, key=lambda pod: (bool(pod.containers), pod.started_s))
        for pod in namesakes:
            for container in () if pod is newest else pod.containers:
                self.unlisted.note(container.id, f"{pod.namespace}/{pod.name}/{container.name}", REPLACED)
        return newest

    def _pod(self, directory: PodDir, api: ApiPod | None, node_network: Network | None) -> Pod | None:
        before = self._previous.get(directory.uid)
        names = (before.namespace, before.name) if before else self._pod_names(directory.uid, api)
        if names is None:
            self._note_unnamed_pod(directory)
            return None
        has_news = before is not None and before.api is not api
        sandbox_id = before.sandbox.id if before and before.sandbox else ""
        samples = self._cgroups.read_pod(directory.cgroup, maybe_resized=has_news, sandbox_id=sandbox_id)
        if samples is None:
            return None
        if before and samples.is_routine and not has_news and directory.uid in self._settling:
            return self._with_new_figures(before, samples, node_network)
        known = _Known(self._runtime, self._sandboxes.get(directory.uid), api, before)
        samples = self._with_strays(directory.uid, samples, maybe_resized=has_news)
        cgroup = samples.pod
        containers, sandbox = self._members(samples.members, known)
        members = (sandbox, *containers) if sandbox else containers
        self._settling.discard(directory.uid)
        is_whole = containers and {member.id for member in members} == samples.members.keys()
        if is_whole and directory.uid not in self.sums:
            self._settling.add(directory.uid)
        pids = list(_first_pids(members))
        host_network = (
            known.api.host_network if known.api else bool(pids) and self._network.is_in_node_network(pids[0])
        )
        network = node_network if host_network else self._network.of_processes(pids)
        self._network_pids.pop(directory.uid, None)
        if pids and not host_network:
            self._network_pids[directory.uid] = pids[0]
        started_s = _started_s(known, sandbox, containers, cgroup)
        return Pod(
            directory.uid,
            *names,
            directory.qos,
            started_s,
            cgroup,
            containers,
            sandbox,
            network,
            host_network,
            known.api,
        )

    def _with_new_figures(self, pod: Pod, samples: PodSamples, node_network: Network | None) -> Pod:
        """Returns the previous pass's pod with this pass's figures, without identifying anything again."""
        cgroups, sandbox, containers = samples.members, pod.sandbox, []
        for old in pod.containers:
            containers.append(Container(old.id, old.name, old.image, old.created_s, cgroups[old.id]))
        if sandbox:
            sandbox = Container(sandbox.id, "", sandbox.image, sandbox.created_s, cgroups[sandbox.id])
        pids = _first_pids([sandbox, *containers] if sandbox else containers)
        network = node_network if pod.host_network else self._network.of_processes(pids)
        return replace(
            pod, cgroup=samples.pod, containers=tuple(containers), sandbox=sandbox, network=network
        )

    def _with_strays(self, uid: str, samples: PodSamples, *, maybe_resized: bool) -> PodSamples:
        """Adds the pod's containers whose cgroups lie outside its own. On most nodes there are none."""
        known_strays = self._strays.of_pod(uid)
        if not samples.members and not known_strays:
            self._strays.search_for([uid])
        elif missing := self.unlisted.never_listed(uid).difference(samples.members, known_strays):
            self._strays.search_for(missing)
        strays = {
            container_id: sample
            for container_id, cgroup in self._strays.of_pod(uid).items()
            if container_id not in samples.members
            if (sample := self._cgroups.read_member(cgroup, maybe_resized=maybe_resized))
        }
        if not strays and uid not in self.sums:
            return samples
        total = self.sums.setdefault(uid, PodSum()).add_up(samples.pod, strays)
        return PodSamples(total, samples.members | strays)

    def _note_unnamed_pod(self, directory: PodDir) -> None:
        hierarchy = self._cgroups.hierarchy
        members = container_dirs(hierarchy, directory.cgroup.path) | dict(self._strays.of_pod(directory.uid))
        for container_id, cgroup in members.items():
            if container_pids(hierarchy, cgroup.path):
                self.unlisted.note(container_id, cgroup.path, NO_NAME)

    def _pod_names(self, uid: str, api: ApiPod | None) -> tuple[str, str] | None:
        if api:
            return api.namespace, api.name
        if sandbox := self._sandboxes.get(uid):
            return sandbox.namespace, sandbox.pod_name
        return self._log_names.pod(uid)

    def _members(
        self, cgroups: dict[str, CgroupSample], known: _Known
    ) -> tuple[tuple[Container, ...], Container | None]:
        """Returns the running containers, and the sandbox."""
        by_name: dict[str, Container] = {}
        unnamed = []
        for container_id, cgroup in cgroups.items():
            member = self._identify(container_id, cgroup, known)
            if not member.name:
                unnamed.append(member)
            elif member.pids and (
                member.name not in by_name or by_name[member.name].created_s < member.created_s
            ):
                by_name[member.name] = member
        if known.sandbox and known.sandbox.ready and known.sandbox.handler and not by_name:
            by_name = _containers_without_cgroups(known.sandbox, known.runtime)
        # A container is unnamed for a moment after it starts, but it is never older than its sandbox.
        sandbox = min(
            unnamed,
            key=lambda member: (not member.pids, member.id not in known.runtime.sandboxes, member.created_s),
            default=None,
        )
        for member in unnamed:
            if member is not sandbox and member.pids and member.id not in known.runtime.sandboxes:
                self.unlisted.note(member.id, cgroups[member.id].path, NO_NAME)
        return tuple(by_name[name] for name in sorted(by_name)), sandbox

    def _identify(self, container_id: str, cgroup: CgroupSample, known: _Known) -> Container:
        if listed := known.runtime.containers.get(container_id):
            return Container(container_id, listed.name, listed.image, listed.created_ns / _NS_PER_S, cgroup)
        if sandbox := known.runtime.sandboxes.get(container_id):
            return Container(container_id, "", sandbox.image, sandbox.created_ns / _NS_PER_S, cgroup)
        for status in known.api.container_statuses if known.api else ():
            if status.get("containerID", "").endswith(container_id):
                created_s = self._start_times.of_container(cgroup, status)
                return Container(container_id, status["name"], status.get("image"), created_s, cgroup)
        for old in known.before.containers if known.before else ():
            if old.id == container_id:
                return Container(container_id, old.name, old.image, old.created_s, cgroup)
        name = self._log_names.container(container_id) or ""
        return Container(container_id, name, None, self._start_times.of_container(cgroup), cgroup)


def _first_pids(members: Sequence[Container]) -> Iterator[int]:
    """Yields a process of each member that has one, through which the pod's network can be read."""
    # CRI-O runs no process in the sandbox. A pid is 0 outside the reader's PID namespace.
    for member in members:
        if member.cgroup and (pids := member.cgroup.activity.pids) and pids[0]:
            yield pids[0]


def _current_sandboxes(runtime: RuntimeView) -> dict[str, RuntimeSandbox]:
    """Returns each pod's ready sandbox, or else its newest, by the pod's UID."""
    ordered = sorted(runtime.sandboxes.values(), key=lambda sandbox: (sandbox.ready, sandbox.created_ns))
    return {sandbox.pod_uid: sandbox for sandbox in ordered}


def _containers_without_cgroups(sandbox: RuntimeSandbox, runtime: RuntimeView) -> dict[str, Container]:
    """Lists the containers that run inside a gVisor or Kata sandbox, where the host can't count them."""
    return {
        listed.name: Container(listed.id, listed.name, listed.image, listed.created_ns / _NS_PER_S, None)
        for listed in runtime.containers.values()
        if listed.sandbox_id == sandbox.id and listed.state == ContainerState.RUNNING
    }


def _started_s(
    known: _Known, sandbox: Container | None, containers: tuple[Container, ...], cgroup: CgroupSample
) -> float:
    # The kubelet has the time from CRI's sandbox, but under CRI-O from the pod's status.
    if known.runtime.name == "cri-o" and known.api and known.api.accepted_s:
        return known.api.accepted_s
    if known.sandbox:
        return known.sandbox.created_ns / _NS_PER_S
    return pod_started_s(sandbox.created_s if sandbox else cgroup.created_s, containers, known.api)


def _is_over(pod: Pod, cluster: ClusterView) -> bool:
    """Returns whether a pod without containers is finished or deleted, with only its cgroup left."""
    if pod.api:
        return pod.api.is_terminal
    return cluster.pods_listed and not (pod.sandbox and pod.sandbox.pids)
