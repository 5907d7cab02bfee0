"""Sums a segment of samples up into each container's use, with a histogram of its CPU rate."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

import msgspec

from nodeagent.features.history.blocks import Block, Run, Subject
from nodeagent.features.history.layouts import CGROUP_COLUMNS, NANOCORES_PER_UNIT, ContainerLayout
from nodeagent.features.history.model import ContainerFacts, ContainerUse, Declared, cpu_bucket
from nodeagent.features.history.storage.records import RecordType, encode_record
from nodeagent.model.cluster import ApiPod
from nodeagent.model.resources import Resources, container_limits, container_requests, parse_resources

_START_S = 120
_RATE, _PERIODS, _THROTTLED, _WORKING_SET = map(
    CGROUP_COLUMNS.index, ("cpu_rate", "periods", "throttled_periods", "working_set_bytes")
)
decode_use = msgspec.msgpack.Decoder(list[ContainerUse]).decode


@dataclass
class _Sums:
    facts: ContainerFacts
    subject: Subject | None  # that gave the facts
    interval_s: float
    first_s: float
    last_s: float = 0
    rates: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))  # by bucket
    start_rates: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    peak_bytes: int | None = None
    periods: int = 0
    throttled_periods: int = 0
    counters: tuple[str, int, int] | None = None  # the last, after the id of the container that had them


class HourlyUse:
    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], _Sums] = {}
        self._kills: dict[str, dict[str, int]] = {}
        self._times_s: list[float] = []

    def counting(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Counts the blocks as they pass."""
        for block in blocks:
            self._times_s += (block.times_s[0], block.times_s[-1])
            for run in block.runs:
                if facts := run.subject.layout.pod:
                    if facts.oom_kills:
                        self._kills[run.subject.key] = facts.oom_kills_by_container
                    for container, _, column in run.subject.cgroups:
                        if container:
                            self._count(block, run, container, column)
            present = {run.subject for run in block.runs}
            for sums in self._sums.values():
                if sums.subject not in present:  # so that a pod that has gone doesn't keep its manifest
                    sums.subject = None
            yield block

    def uses(self) -> list[ContainerUse]:
        return [
            ContainerUse(
                sums.facts,
                sums.first_s,
                sums.last_s,
                sums.interval_s,
                dict(sums.rates),
                dict(sums.start_rates),
                sums.peak_bytes,
                sums.periods,
                sums.throttled_periods,
                self._kills.get(uid, {}).get(name, 0),
            )
            for (uid, name), sums in self._sums.items()
        ]

    def encode(self) -> bytes:
        """Returns one record, or nothing if no container ran."""
        payload = msgspec.msgpack.encode(uses := self.uses())
        return encode_record(RecordType.NOTE, payload, self._times_s[0], self._times_s[-1]) if uses else b""

    def _count(self, block: Block, run: Run, container: ContainerLayout, column: int) -> None:
        subject, times_s = run.subject, block.times_s[run.first : run.first + run.count]
        if (sums := self._sums.get(key := (subject.key, container.name))) is None:
            sums = self._sums[key] = _Sums(
                _facts(subject, container.name), subject, block.interval_s, times_s[0]
            )
        elif sums.subject is not subject:
            sums.subject, sums.facts = subject, _facts(subject, container.name)
        sums.last_s = times_s[-1]
        rates, starting = run.column(column + _RATE), bisect_left(times_s, container.created_s + _START_S)
        if block.sequence == run.first == 0:
            # An agent's first rate covers a fraction of a second, in which a short burst looks like a peak.
            rates = [None, *rates[1:]]
        for counter, part in ((sums.start_rates, rates[:starting]), (sums.rates, rates[starting:])):
            for rate in part:
                if rate is not None:
                    counter[_bucket_of(rate)] += 1
        if sizes := set(run.column(column + _WORKING_SET)).union([sums.peak_bytes]) - {None}:
            sums.peak_bytes = max(cast(set[int], sizes))
        periods, throttled = run.column(column + _PERIODS), run.column(column + _THROTTLED)
        if periods[-1] is not None and throttled[-1] is not None:
            if not sums.counters or sums.counters[0] != container.id:
                sums.counters = container.id, periods[0] or periods[-1], throttled[0] or 0
            sums.periods += max(0, periods[-1] - sums.counters[1])
            sums.throttled_periods += max(0, throttled[-1] - sums.counters[2])
            sums.counters = container.id, periods[-1], throttled[-1]


@lru_cache(maxsize=256)  # quiet containers have few different rates
def _bucket_of(rate: int) -> int:
    return cpu_bucket(rate * NANOCORES_PER_UNIT / 1e9)


def _facts(subject: Subject, name: str) -> ContainerFacts:
    pod, api = subject.layout.pod, subject.decode_api()
    names = subject.key, subject.namespace, subject.name, name, (pod and pod.started_s) or 0
    if api is None:
        return ContainerFacts(*names)
    own = _declared(container_requests(api, name), container_limits(api, name))
    pod_level = _declared(
        *(parse_resources((api.spec.get("resources") or {}).get(side)) for side in ("requests", "limits"))
    )
    return ContainerFacts(*names, api.workload.kind, api.workload.name, _role(api, name), own, pod_level)


def _declared(requests: Resources, limits: Resources) -> Declared:
    return Declared(
        requests.cpu_millicores, limits.cpu_millicores, requests.memory_bytes, limits.memory_bytes
    )


def _role(api: ApiPod, name: str) -> str:
    for container in api.spec.get("initContainers") or ():
        if container.get("name") == name:
            return "sidecar" if container.get("restartPolicy") == "Always" else "init"
    return (
        "app" if any(each.get("name") == name for each in api.spec.get("containers") or ()) else "ephemeral"
    )
