"""Adds up what the pods requested and used, and splits each cost by resource when it is written."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from nodeagent.features.cost.items import PricedNode, PricedPod
from nodeagent.features.cost.pricing.table import US_PER_S, CostTableEntry

# The ledger's columns, in the order of `Breakdown`'s fields. Each has its units in one of the field's.
_US_PER_HOUR, _KIB_S_PER_GIB_HOUR = 3600e6, 3600.0 * 2**20
DETAIL_COLUMNS = {
    "cpu_microcents": 1,
    "memory_microcents": 1,
    "gpu_microcents": 1,
    "cpu_requested_us": _US_PER_HOUR,
    "cpu_used_us": _US_PER_HOUR,
    "cpu_charged_us": _US_PER_HOUR,
    "memory_requested_kib_s": _KIB_S_PER_GIB_HOUR,
    "memory_used_kib_s": _KIB_S_PER_GIB_HOUR,
    "memory_charged_kib_s": _KIB_S_PER_GIB_HOUR,
    "gpu_charged_us": _US_PER_HOUR,
}
Detail = tuple[int | None, ...]
NO_DETAIL: Detail = (None,) * len(DETAIL_COLUMNS)

_NS_PER_US = 1000
_BYTE_US_PER_KIB_S = 1024 * US_PER_S
# CPU in nanoseconds, memory in byte-microseconds, and GPUs in microseconds: the units of a `Rate`.
_Charged = tuple[float, float, float]


class _Use(Struct, gc=False):
    has_requests: bool = False
    cpu_requested_ns: float = 0.0
    cpu_used_ns: float = 0.0
    cpu_excess_ns: float = 0.0  # used beyond the request
    memory_requested_byte_us: float = 0.0
    memory_used_byte_us: float = 0.0
    memory_excess_byte_us: float = 0.0
    gpu_us: float = 0.0

    def requested(self) -> _Charged:
        return self.cpu_requested_ns, self.memory_requested_byte_us, self.gpu_us

    def larger(self) -> _Charged:
        """Returns the larger of request and use, which the usage strategy charges."""
        memory_byte_us = self.memory_requested_byte_us + self.memory_excess_byte_us
        return self.cpu_requested_ns + self.cpu_excess_ns, memory_byte_us, self.gpu_us


class Tally:
    """The quantities of one hour's unwritten costs."""

    def __init__(self) -> None:
        self.uses: dict[str, _Use] = {}
        self.capacity = [0.0, 0.0, 0.0]
        self.entry = CostTableEntry()

    def add(
        self,
        pods: Sequence[PricedPod],
        node: PricedNode,
        entry: CostTableEntry,
        billed_us: int,
        share: float,
    ) -> None:
        """Adds `billed_us`, which is that `share` of the interval over which the pods were metered."""
        duration_us, uses, self.entry = float(billed_us), self.uses, entry
        for index, amount in enumerate(node.capacity):
            self.capacity[index] += amount * duration_us
        for pod in pods:
            if (use := uses.get(pod.uid)) is None:
                use = uses[pod.uid] = _Use()
            requested_ns = requested_byte_us = 0.0
            if pod.requests:
                millicores, memory_bytes, gpus = pod.requests
                requested_ns, requested_byte_us = millicores * duration_us, memory_bytes * duration_us
                use.has_requests = True
                use.cpu_requested_ns += requested_ns
                use.memory_requested_byte_us += requested_byte_us
                if gpus or pod.accelerators:
                    physical = node.gpus.in_requests(pod.accelerators) if pod.accelerators else gpus
                    use.gpu_us += physical * duration_us
            # As in the usage strategy, use that is unknown counts as the request.
            used_ns = requested_ns if pod.cpu_used_ns is None else pod.cpu_used_ns * share
            use.cpu_used_ns += used_ns
            if used_ns > requested_ns:
                use.cpu_excess_ns += used_ns - requested_ns
            used_bytes = pod.memory_used_bytes
            used_byte_us = requested_byte_us if used_bytes is None else used_bytes * duration_us
            use.memory_used_byte_us += used_byte_us
            if used_byte_us > requested_byte_us:
                use.memory_excess_byte_us += used_byte_us - requested_byte_us


class Splitter:
    """Gives the details of an hour's rows, from its tally as it stands."""

    def __init__(self, tally: Tally) -> None:
        self._uses, self._capacity = tally.uses, tally.capacity
        entry = tally.entry
        self._prices = [rate.numerator / rate.denominator for rate in (entry.cpu, entry.memory, entry.gpu)]

    def detail(self, pod_uid: str, kind: str, microcents: int, share: float) -> Detail:
        """Returns the columns of a row that is that `share` of the pod's cost of this kind."""
        per_ns, per_byte_us = share / _NS_PER_US, share / _BYTE_US_PER_KIB_S
        cpu_pair: Detail = (None, None)
        memory_pair = cpu_pair
        if kind in ("node", "idle"):
            cpu, memory, gpu = self._capacity if kind == "node" else self._idle()
        else:
            use = self._uses[pod_uid]
            cpu, memory, gpu = use.larger() if kind == "usage" else use.requested()
            if kind == "gpu":
                return (0, 0, microcents, *NO_DETAIL[:6], round(gpu * share))
            if kind != "memory":
                requested = round(use.cpu_requested_ns * per_ns) if use.has_requests else None
                cpu_pair = requested, round(use.cpu_used_ns * per_ns)
                if kind == "cpu":
                    return (microcents, 0, 0, *cpu_pair, requested, None, None, None, None)
            requested = round(use.memory_requested_byte_us * per_byte_us) if use.has_requests else None
            memory_pair = requested, round(use.memory_used_byte_us * per_byte_us)
            if kind == "memory":
                return (0, microcents, 0, None, None, None, *memory_pair, requested, None)
            if kind == "weighted":
                for_cpu, for_memory, for_gpu = self._capacity_per_request
                cpu, memory, gpu = cpu * for_cpu, memory * for_memory, gpu * for_gpu
        return (
            *self._split(microcents, cpu, memory, gpu),
            *cpu_pair,
            round(cpu * per_ns),
            *memory_pair,
            round(memory * per_byte_us),
            round(gpu * share),
        )

    def _split(self, microcents: int, cpu: float, memory: float, gpu: float) -> tuple[int, int, int]:
        """Divides a cost by the worth of its resources, into parts that add up exactly."""
        cpu_price, memory_price, gpu_price = self._prices
        memory_worth, gpu_worth = memory * memory_price, gpu * gpu_price
        worth = cpu * cpu_price + (memory_worth + gpu_worth)
        if not worth:
            return microcents, 0, 0
        beyond_cpu = round((memory_worth + gpu_worth) / worth * microcents)
        for_gpu = round(gpu_worth / worth * microcents)
        return microcents - beyond_cpu, beyond_cpu - for_gpu, for_gpu

    def _idle(self) -> list[float]:
        charged = _sums([use.larger() for use in self._uses.values()])
        return [max(whole - part, 0) for whole, part in zip(self._capacity, charged, strict=True)]

    @cached_property
    def _capacity_per_request(self) -> list[float]:
        requested = _sums([use.requested() for use in self._uses.values()])
        return [part and whole / part for whole, part in zip(self._capacity, requested, strict=True)]


def _sums(amounts: Sequence[_Charged]) -> list[float]:
    return [sum(column) for column in zip((0, 0, 0), *amounts, strict=True)]
