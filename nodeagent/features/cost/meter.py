"""Turns snapshots into the pods and the node to price, with what each pod used since the last one."""

from dataclasses import dataclass

from msgspec.structs import replace

from nodeagent.features.cost.items import Amounts, PodFilter, PricedNode, PricedPod
from nodeagent.features.cost.labels import encode_labels
from nodeagent.features.cost.pricing.table import MILLICORES_PER_CORE
from nodeagent.model.cluster import ApiPod, Workload
from nodeagent.model.snapshot import Node, Pod, PodTotals, Snapshot
from nodeagent.stats.pod_cpu import PodCpu

# The API server takes any request, and the kubelet runs a pod that asks for GPUs on a node that has none.
# The price of one far beyond every machine would overflow the ledger's integers.
_LARGEST_REQUEST = Amounts(millicores=10_000 * MILLICORES_PER_CORE, memory_bytes=2**50, gpus=10_000)


@dataclass(slots=True)
class _Tracked:
    api: ApiPod | None = None
    priced: PricedPod | None = None  # None if the pod filter refuses it
    has_had_cgroup: bool = False


class Meter:
    def __init__(self, is_charged: PodFilter) -> None:
        self._is_charged = is_charged
        self._tracked: dict[str, _Tracked] = {}
        self._node: PricedNode | None = None
        self._machine: PricedNode | None = None
        self._cpu = PodCpu()

    def node(self, snapshot: Snapshot) -> PricedNode | None:
        """Returns the Node object, or else the machine as the kernel describes it."""
        manifest = snapshot.cluster.node
        if manifest is not None:
            if self._node is None or self._node.manifest is not manifest:
                self._node = PricedNode.from_manifest(manifest)
            return self._node
        if (machine := _machine(snapshot.node)) != self._machine:
            self._machine = machine
        return self._machine

    def pods(self, snapshot: Snapshot, node: PricedNode) -> list[PricedPod]:
        """Returns the pods to charge, with their use. Call it once for each snapshot, in order."""
        sampled, listed = {pod.uid: pod for pod in snapshot.pods}, snapshot.cluster.pods
        passing, cpu_used_ns = {pod.uid: pod for pod in snapshot.passing_pods}, self._cpu.used_ns(snapshot)
        self._tracked = {uid: self._tracked.get(uid) or _Tracked() for uid in (*listed, *sampled, *passing)}
        pods = []
        for uid, tracked in self._tracked.items():
            pod, api, used_ns = sampled.get(uid), listed.get(uid), cpu_used_ns.get(uid)
            # A pod that leaves the API while it still runs keeps its last spec.
            if api is not None and api is not tracked.api:
                tracked.api = api
                tracked.priced = _listed(api) if self._is_charged(api) else None
            if pod and tracked.api is None and tracked.priced is None:
                tracked.priced = _unlisted(pod, node.name)
            totals = passing.get(uid)
            if pod and tracked.priced:
                used_bytes = pod.cgroup.memory.working_set_bytes if pod.cgroup.memory else None
                pods.append(replace(tracked.priced, cpu_used_ns=used_ns, memory_used_bytes=used_bytes))
            # One whose cgroup has come and gone has ended, whatever an unreachable API server last said.
            elif tracked.priced and not tracked.has_had_cgroup:
                pods.append(replace(tracked.priced, cpu_used_ns=used_ns or 0, memory_used_bytes=0))
            elif used_ns and (named := totals or pod) and (totals or (api and api.is_terminal)):
                pods.append(_last_use(named, tracked.api or named.api, used_ns, node.name))
            if (pod and pod.cgroup.cpu_usage_ns is not None) or (totals and totals.has_ended):
                tracked.has_had_cgroup = True
        return pods


def _machine(node: Node) -> PricedNode | None:
    if not node.cpu_cores or not node.memory_bytes:
        return None
    labels = {"kubernetes.io/hostname": node.name}
    capacity = Amounts(node.cpu_cores * MILLICORES_PER_CORE, node.memory_bytes)
    return PricedNode(node.name, labels, capacity, {"metadata": {"name": node.name, "labels": labels}})


def _listed(api: ApiPod) -> PricedPod:
    """Returns the pod to price, without any request that is beyond every machine."""
    pod = PricedPod.from_api(api)
    requests = pod.requests or Amounts()
    beyond = [name for name in Amounts._fields if getattr(requests, name) > getattr(_LARGEST_REQUEST, name)]
    accelerators = {name: units for name, units in pod.accelerators.items() if units <= _LARGEST_REQUEST.gpus}
    requests = requests._replace(**dict.fromkeys(beyond, 0))
    return replace(pod, requests=requests, accelerators=accelerators, labels=encode_labels(api.labels))


def _last_use(pod: Pod | PodTotals, api: ApiPod | None, used_ns: int, node_name: str) -> PricedPod:
    """Returns a pod that has finished, and so holds no requests, with the CPU time that is still unbilled."""
    priced = _listed(api) if api else _unlisted(pod, node_name)
    return replace(priced, node_name=node_name, requests=None, cpu_used_ns=used_ns, memory_used_bytes=0)


def _unlisted(pod: Pod | PodTotals, node_name: str) -> PricedPod:
    manifest = {"metadata": {"uid": pod.uid, "namespace": pod.namespace, "name": pod.name}}
    return PricedPod(pod.uid, pod.namespace, pod.name, Workload("Pod", pod.name), node_name, manifest, None)
