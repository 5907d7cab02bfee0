"""Follows the Snapshots, and on demand says what each pod uses against its requests and limits."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from nodeagent.features.pods.load import with_load
from nodeagent.features.pods.model import NamedUse, OomCount, PodReport, PodUse, Use
from nodeagent.features.pods.oom import OomCounter
from nodeagent.model.cgroup import CgroupSample, Memory
from nodeagent.model.cluster import ApiPod, Workload
from nodeagent.model.network import Network
from nodeagent.model.resources import (
    Resources,
    container_limits,
    container_requests,
    pod_limits,
    pod_requests,
)
from nodeagent.model.snapshot import Container, Pod, Snapshot
from nodeagent.model.storage import CONTAINER_KINDS, PodStorage
from nodeagent.model.value import Value
from nodeagent.sources.oom_log import LoggedKill
from nodeagent.stats.outside_pods import OutsidePods

HISTORY_SAMPLES = 20
_NO_STORAGE = PodStorage()
_NO_MEMORY = Memory(0)  # the report doesn't use the usage, and all else in it is unknown


class _Declared(Value, frozen=True):
    """Requests and limits, in the report's units."""

    cpu_request_cores: float | None = None
    cpu_limit_cores: float | None = None
    memory_request_bytes: int | None = None
    memory_limit_bytes: int | None = None
    ephemeral_limit_bytes: int | None = None


class _Spec(Value, frozen=True):
    """What is worked out from a pod's manifest, once for each version of it."""

    api: ApiPod | None
    workload: Workload | None
    pod: _Declared
    containers: dict[str, _Declared]


class _Counters(NamedTuple):
    """What the next Snapshot's rates need of one, which is far less than all of it."""

    monotonic_s: float
    node_network: Network | None
    networks: Mapping[str, Network | None]  # by pod UID
    cgroups: Mapping[int, CgroupSample]  # the listed ones, by inode


class _Moment(NamedTuple):
    snapshot: Snapshot
    previous: _Counters
    ooms: Mapping[str, OomCount] = {}
    # For each Snapshot, nanocores by cgroup inode. As MessagePack they take an eighth of a dict's memory.
    packed_history: tuple[bytes, ...] = ()


_Rates = Mapping[int, int | None]
_NOTHING_DECLARED = _Declared()


class PodReporter:
    def __init__(self, first: Snapshot, cgroup_version: int | None) -> None:
        self._ooms = OomCounter(cgroup_version)
        self._outside_pods = OutsidePods()
        self._counters = _counters(first, self._outside_pods)  # of the latest Snapshot
        self._moment = _Moment(first, self._counters)
        # The moment before, for as long as its Snapshot may still be served.
        self._outgoing: tuple[weakref.ref[Snapshot], _Moment] | None = None
        self._specs: dict[str, _Spec] = {}

    def follow(self, snapshot: Snapshot, logged: Iterable[LoggedKill] = ()) -> None:
        last, previous = self._moment, self._counters
        self._counters = _counters(snapshot, self._outside_pods)
        rates = {inode: cgroup.cpu_nano_cores for inode, cgroup in self._counters.cgroups.items()}
        history = (*last.packed_history, msgspec.msgpack.encode(rates))[-HISTORY_SAMPLES:]
        ooms = self._ooms.update(snapshot, logged)
        # It holds a copy, because the Snapshot itself keeps every body that was rendered from it.
        outgoing = last._replace(snapshot=replace(last.snapshot))
        self._outgoing = weakref.ref(last.snapshot, self._forget_outgoing), outgoing
        self._moment = _Moment(snapshot, previous, ooms, history)

    @property
    def ooms(self) -> Mapping[str, OomCount]:
        return self._moment.ooms

    def _forget_outgoing(self, _: object) -> None:
        self._outgoing = None

    def report(self, *, with_trends: bool = True, served: Snapshot | None = None) -> PodReport:
        """Returns the report for the Snapshot that is `served`, or else for the last one followed.

        Trends are what Prometheus works out for itself: rates, history and sums.
        """
        moment, outgoing = self._moment, self._outgoing
        if served and outgoing and outgoing[0]() is served:
            moment = outgoing[1]
        known = self._specs
        self._specs = specs = {pod.uid: _spec(pod, known.get(pod.uid)) for pod in moment.snapshot.pods}
        history = (
            [msgspec.msgpack.decode(packed) for packed in moment.packed_history] if with_trends else None
        )
        return _report(moment, specs, history)


def report_of_samples(
    snapshot: Snapshot, previous: Snapshot | None, ooms: Mapping[str, OomCount], history: Sequence[_Rates]
) -> PodReport:
    """Returns the report of a Snapshot that no reporter followed. `history` ends with its own CPU rates."""
    counters = (
        _counters(previous, OutsidePods()) if previous else _Counters(snapshot.monotonic_s, None, {}, {})
    )
    return _report(
        _Moment(snapshot, counters, ooms), {pod.uid: _spec(pod, None) for pod in snapshot.pods}, history
    )


def _report(moment: _Moment, specs: Mapping[str, _Spec], history: Sequence[_Rates] | None) -> PodReport:
    snapshot = moment.snapshot
    pods = [_pod_use(pod, specs[pod.uid], moment) for pod in snapshot.pods]
    node = _use(snapshot.node.cgroup, _NOTHING_DECLARED, None)
    node = replace(
        node, cpu_limit_cores=snapshot.node.cpu_cores, memory_limit_bytes=snapshot.node.memory_bytes
    )
    cgroups: list[NamedUse] = []
    if history is not None:
        node = _with_traffic(node, snapshot.node.network, moment.previous.node_network, moment)
        node = _with_trends(node, snapshot.node.cgroup, moment, history)
        pairs = zip(pods, snapshot.pods, strict=True)
        pods = [_pod_with_trends(use, pod, moment, history) for use, pod in pairs]
        cgroups = [] if snapshot.pods else _other_cgroups(moment, history)
    return PodReport(snapshot.node.name, snapshot.time_s, node, pods + _finished(moment), cgroups)


def _counters(snapshot: Snapshot, outside_pods: OutsidePods) -> _Counters:
    # Sandboxes are left out, and containers that have no name yet. The recording has neither.
    cgroups = [snapshot.cgroups[path] for path in outside_pods.paths(snapshot)]
    for pod in snapshot.pods:
        cgroups.append(pod.cgroup)
        for container in pod.containers:
            if container.cgroup:
                cgroups.append(container.cgroup)
    networks = {pod.uid: pod.network for pod in snapshot.pods}
    by_inode = {cgroup.inode: cgroup for cgroup in cgroups}
    return _Counters(snapshot.monotonic_s, snapshot.node.network, networks, by_inode)


def _spec(pod: Pod, known: _Spec | None) -> _Spec:
    if known and known.api is pod.api:
        return known
    if (api := pod.api) is None:
        return _Spec(None, None, _NOTHING_DECLARED, {})
    return _Spec(api, api.workload, _declared(pod_requests(api), pod_limits(api)), {})


def _declared(requests: Resources, limits: Resources) -> _Declared:
    cores = _cores(requests.cpu_millicores), _cores(limits.cpu_millicores)
    return _Declared(*cores, requests.memory_bytes, limits.memory_bytes, limits.ephemeral_storage_bytes)


def _pod_use(pod: Pod, spec: _Spec, moment: _Moment) -> PodUse:
    storage = moment.snapshot.storage.pods.get(pod.uid, _NO_STORAGE)
    ooms = moment.ooms.get(pod.uid)
    ephemeral_bytes = storage.ephemeral.used_bytes if storage.ephemeral else None
    workload = spec.workload
    return PodUse(
        pod.namespace,
        pod.name,
        pod.uid,
        _use(pod.cgroup, spec.pod, ephemeral_bytes, ooms.kills if ooms else 0),
        [_container_use(container, spec, storage, ooms) for container in pod.containers],
        pod.qos,
        workload.kind if workload else None,
        workload.name if workload else None,
    )


def _container_use(container: Container, spec: _Spec, storage: PodStorage, ooms: OomCount | None) -> NamedUse:
    name, api = container.name, spec.api
    if api and name not in spec.containers:
        spec.containers[name] = _declared(container_requests(api, name), container_limits(api, name))
    # What the kubelet holds against a container's limit.
    rootfs, logs = storage.rootfs.get(container.id), storage.logs.get(container.id)
    ephemeral_bytes = (rootfs.used_bytes or 0) + (logs.used_bytes or 0 if logs else 0) if rootfs else None
    declared, kills = spec.containers.get(name, _NOTHING_DECLARED), _oom_kills_of(name, ooms, api)
    return NamedUse(name, _use(container.cgroup, declared, ephemeral_bytes, kills))


def _oom_kills_of(name: str, ooms: OomCount | None, api: ApiPod | None) -> int | None:
    """Returns the container's kills, or None if it has no known kill but may be an unknown victim."""
    if ooms is None:
        return 0
    if name in ooms.by_container or ooms.kills == sum(ooms.by_container.values()):
        return ooms.by_container.get(name, 0)
    statuses = api.container_statuses if api else ()
    # In its first run, its own cgroup would show any kill.
    is_first_run = any(status.get("name") == name and status.get("restartCount") == 0 for status in statuses)
    return 0 if is_first_run else None


def _use(
    cgroup: CgroupSample | None,
    declared: _Declared,
    ephemeral_bytes: int | None,
    oom_kills: int | None = None,
) -> Use:
    """Returns a cgroup's use. The limits are the spec's, or else the cgroup's, which need no API server."""
    if cgroup is None:
        return Use(**asdict(declared), ephemeral_bytes=ephemeral_bytes, oom_kills=oom_kills)
    limits, memory, throttling = cgroup.limits, cgroup.memory or _NO_MEMORY, cgroup.throttling
    quota_us, period_us, cache_bytes = limits.cpu_quota_us, limits.cpu_period_us, memory.cache_bytes
    use = Use(
        None if cgroup.cpu_nano_cores is None else cgroup.cpu_nano_cores / 1e9,
        declared.cpu_request_cores,
        declared.cpu_limit_cores or (quota_us / period_us if quota_us and period_us else None),
        memory.working_set_bytes,
        cgroup.activity.memory_peak_bytes,
        declared.memory_request_bytes,
        declared.memory_limit_bytes or limits.memory_bytes,
        memory.rss_bytes,
        None if cache_bytes is None else max(0, cache_bytes - (memory.tmpfs_bytes or 0)),
        memory.tmpfs_bytes,
        memory.kernel_bytes,
        ephemeral_bytes,
        declared.ephemeral_limit_bytes,
        oom_kills=oom_kills,
        cpu_usage_s=None if cgroup.cpu_usage_ns is None else cgroup.cpu_usage_ns / 1e9,
    )
    if throttling is None:
        return use
    return replace(
        use,
        cpu_periods=throttling.periods,
        cpu_throttled_periods=throttling.throttled_periods,
        cpu_throttled_s=throttling.throttled_ns / 1e9,
    )


def _cores(millicores: int | None) -> float | None:
    return None if millicores is None else millicores / 1000


def _finished(moment: _Moment) -> list[PodUse]:
    """Lists the finished pods that had an OOM kill.

    Series are keyed by name, so a running namesake hides such a pod, and so does a later one.
    """
    if not moment.ooms:
        return []
    running = {(pod.namespace, pod.name) for pod in moment.snapshot.pods}
    by_name = {}
    for uid, count in moment.ooms.items():
        if (count.namespace, count.name) not in running:
            pod = PodUse(count.namespace, count.name, uid, Use(oom_kills=count.kills), finished=True)
            if api := count.api:
                qos_class, workload = api.status.get("qosClass"), api.workload
                pod = replace(
                    pod, qos_class=qos_class, workload_kind=workload.kind, workload_name=workload.name
                )
            by_name[count.namespace, count.name] = pod
    return [by_name[name] for name in sorted(by_name)]


def _other_cgroups(moment: _Moment, history: Sequence[_Rates]) -> list[NamedUse]:
    found = []
    for path, cgroup in sorted(moment.snapshot.cgroups.items()):
        if path != "/":
            use = _use(cgroup, _NOTHING_DECLARED, None, _own_oom_kills(cgroup))
            found.append(NamedUse(path, _with_trends(use, cgroup, moment, history)))
    return found


def _own_oom_kills(cgroup: CgroupSample) -> int | None:
    return cgroup.activity.oom_group_kills or cgroup.activity.oom_kills


def _pod_with_trends(found: PodUse, pod: Pod, moment: _Moment, history: Sequence[_Rates]) -> PodUse:
    owners = [
        owner
        for owner in moment.snapshot.storage.pods.get(pod.uid, _NO_STORAGE).owners
        if not owner.in_memory
    ]
    containers = []
    for named, container in zip(found.containers, pod.containers, strict=True):
        own = [
            owner.used_bytes for owner in owners if owner.name == named.name and owner.kind in CONTAINER_KINDS
        ]
        use = replace(_with_trends(named.use, container.cgroup, moment, history), disk_bytes=_sum(own))
        containers.append(NamedUse(named.name, use))
    use = _with_trends(found.use, pod.cgroup, moment, history)
    # A container's quota runs out before the pod's does.
    ratios = [
        ratio for part in (use, *(c.use for c in containers)) if (ratio := part.throttled_ratio) is not None
    ]
    use = replace(
        use,
        disk_bytes=_sum([owner.used_bytes for owner in owners]),
        throttled_ratio=max(ratios, default=None),
    )
    if not pod.host_network:
        use = _with_traffic(use, pod.network, moment.previous.networks.get(pod.uid), moment)
    return replace(found, use=use, containers=containers)


def _sum(values: Sequence[int]) -> int | None:
    return sum(values) if values else None


def _with_trends(use: Use, cgroup: CgroupSample | None, moment: _Moment, history: Sequence[_Rates]) -> Use:
    if cgroup is None:
        return use
    cores = [round(rate / 1e9, 4) for rates in history if (rate := rates.get(cgroup.inode)) is not None]
    use, earlier = replace(use, cpu_history_cores=cores), moment.previous.cgroups.get(cgroup.inode)
    if earlier is None or earlier.path != cgroup.path:
        return use
    if (old := earlier.throttling) and cgroup.throttling:
        periods = cgroup.throttling.periods - old.periods
        throttled = cgroup.throttling.throttled_periods - old.throttled_periods
        use = replace(use, throttled_ratio=min(1.0, throttled / periods) if periods > 0 else 0.0)
    return with_load(use, cgroup, earlier, moment.snapshot.monotonic_s - moment.previous.monotonic_s)


def _with_traffic(use: Use, now: Network | None, earlier: Network | None, moment: _Moment) -> Use:
    elapsed_s = moment.snapshot.monotonic_s - moment.previous.monotonic_s
    if not (now and earlier and now.primary and earlier.primary and elapsed_s > 0):
        return use
    received = now.primary.rx_bytes - earlier.primary.rx_bytes
    sent = now.primary.tx_bytes - earlier.primary.tx_bytes
    if min(received, sent) < 0 or now.primary.name != earlier.primary.name:
        return use
    return replace(use, receive_bytes_per_s=received / elapsed_s, transmit_bytes_per_s=sent / elapsed_s)
