"""What is priced, and what pricing it gives."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import NamedTuple, Self, TypeVar

from nodeagent.features.cost.pricing.gpus import NodeGpus, node_gpus
from nodeagent.model.cluster import ApiPod, Manifest, Workload
from nodeagent.model.resources import (
    Resources,
    parse_accelerators,
    parse_resources,
    pod_requests_with_accelerators,
)
from nodeagent.model.value import Value

# Names and values, in the Mapper's order. A tuple, so that it can be a key.
Dimensions = tuple[tuple[str, str], ...]

STRATEGY_BY_KIND = {
    "gpu": "GPUPricingStrategy",
    "cpu": "CPUPricingStrategy",
    "memory": "MemoryPricingStrategy",
    "weighted": "WeightedPricingStrategy",
    "node": "NodePricingStrategy",
    "usage": "UsagePricingStrategy",
    "idle": "UsagePricingStrategy",
}

Number = TypeVar("Number", int, float)
PodFilter = Callable[[ApiPod], bool]


def holds_capacity(pod: ApiPod) -> bool:
    return bool(pod.spec.get("nodeName")) and not pod.is_terminal


def is_running(pod: ApiPod) -> bool:
    return pod.status.get("phase") == "Running"


_POD_FILTERS: Mapping[str, tuple[PodFilter, ...]] = {
    "scheduled": (holds_capacity,),
    "running": (holds_capacity, is_running),
}


def pod_filter(which: str) -> PodFilter:
    """Returns the filter for a value of --cost-pods."""
    filters = _POD_FILTERS[which]
    return lambda pod: all(passes(pod) for passes in filters)


def add_known(first: Number | None, second: Number | None) -> Number | None:
    """Adds the amounts that are known. The sum is None, not 0, if neither is."""
    return first if second is None else second + (first or 0)


class Amounts(NamedTuple):
    millicores: int = 0
    memory_bytes: int = 0
    gpus: int | Fraction = 0  # physical ones; a time slice or a MIG partition is part of one

    @classmethod
    def of(cls, resources: Resources) -> Self:
        return cls(resources.cpu_millicores or 0, resources.memory_bytes or 0, resources.gpus or 0)


class PricedPod(Value, frozen=True):
    uid: str
    namespace: str
    name: str
    workload: Workload
    node_name: str
    manifest: Manifest
    requests: Amounts | None  # None for a pod that the API server doesn't tell of
    cpu_used_ns: int | None = None  # during the interval
    memory_used_bytes: int | None = None  # the working set, at its end
    accelerators: Mapping[str, int] = {}  # the units requested, by resource name; its node gives their size
    labels: str | None = None  # as JSON; None if they are unknown

    @classmethod
    def from_api(cls, pod: ApiPod) -> Self:
        requests, accelerators = pod_requests_with_accelerators(pod)
        names = (pod.local_uid, pod.namespace, pod.name, pod.workload, pod.spec.get("nodeName", ""))
        return cls(*names, pod.manifest, Amounts.of(requests), accelerators=accelerators)


class PricedNode(Value, frozen=True):
    name: str
    labels: Mapping[str, str]
    capacity: Amounts
    manifest: Manifest
    gpus: NodeGpus = NodeGpus()

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        metadata = manifest["metadata"]
        labels, quantities = metadata.get("labels") or {}, (manifest.get("status") or {}).get("capacity")
        gpus = node_gpus(labels, parse_accelerators(quantities))
        capacity = Amounts.of(parse_resources(quantities))._replace(gpus=gpus.count or 0)
        return cls(metadata["name"], labels, capacity, manifest, gpus)


class CostItem(Value, frozen=True):
    """One strategy's price for a pod, or for a node, over one interval."""

    kind: str
    grains: int
    node: PricedNode
    pod: PricedPod | None = None
    waste_grains: int | None = None  # the part of it that was requested and not used

    @property
    def strategy(self) -> str:
        return STRATEGY_BY_KIND[self.kind]


class CostData(Value, frozen=True):
    """A cost as exporters get it: in whole microcents, with dimensions in place of objects."""

    kind: str
    strategy: str
    microcents: int
    dimensions: Dimensions
    start_s: float
    end_s: float
    node: str
    waste_microcents: int | None = None

    @property
    def dimensions_by_name(self) -> dict[str, str]:
        return dict(self.dimensions)


class Subject(Value, frozen=True, cache_hash=True):
    """Whom a row of the ledger is about. For the node itself, all but the dimensions are empty."""

    pod_uid: str
    namespace: str
    pod: str
    workload: str
    dimensions: Dimensions
    labels: str | None = None  # the pod's, as JSON; None if they are unknown

    @classmethod
    def of(cls, pod: PricedPod | None, dimensions: Dimensions) -> Self:
        if pod is None:
            return cls("", "", "", "", dimensions)
        return cls(pod.uid, pod.namespace, pod.name, pod.workload.name, dimensions, pod.labels)
