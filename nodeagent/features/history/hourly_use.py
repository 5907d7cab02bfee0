"""Sums a segment of samples up into each container's use, with a histogram of its CPU rate."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from nodeagent.features.history.blocks import Block, Run, Subject
from nodeagent.features.history.layouts import CGROUP_COLUMNS, NANOCORES_PER_UNIT, ContainerLayout
from nodeagent.features.history.model import ContainerUse, cpu_bucket
from nodeagent.features.history.storage.records import RecordType, encode_record
from nodeagent.model.resources import Resources, container_limits, container_requests

_START_S = 120
_RATE, _PERIODS, _THROTTLED, _WORKING_SET = map(
    CGROUP_COLUMNS.index, ("cpu_rate", "periods", "throttled_periods", "working_set_bytes")
)
decode_use = msgspec.msgpack.Decoder(list[ContainerUse]).decode


@dataclass
class _Sums:
    rates: Counter[int] = field(default_factory=Counter)  # by bucket
    start_rates: Counter[int] = field(default_factory=Counter)
    peak_bytes: int | None = None
    periods: int = 0
    throttled_periods: int = 0
    counters: tuple[str, int, int] | None = None  # the last, after the id of the container that had them
    subject: Subject | None = None  # whose facts are in `facts`
    facts: ContainerUse | None = None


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
                    for container, _, column in run.subject.layout.cgroups():
                        if container:
                            self._count(block, run, container, column)
            present = {run.subject for run in block.runs}
            for sums in self._sums.values():
                if sums.subject not in present:  # so that a pod that has gone doesn't keep its manifest
                    sums.subject = None
            yield block

    def encode(self) -> bytes:
        """Returns one record, or nothing if no container ran."""
        uses = [
            msgspec.structs.replace(
                sums.facts,
                cpu_samples=dict(sums.rates),
                start_cpu_samples=dict(sums.start_rates),
                working_set_peak_bytes=sums.peak_bytes,
                periods=sums.periods,
                throttled_periods=sums.throttled_periods,
                oom_kills=self._kills.get(uid, {}).get(name, 0),
            )
            for (uid, name), sums in self._sums.items()
            if sums.facts
        ]
        payload = msgspec.msgpack.encode(uses)
        return encode_record(RecordType.NOTE, payload, self._times_s[0], self._times_s[-1]) if uses else b""

    def _count(self, block: Block, run: Run, container: ContainerLayout, column: int) -> None:
        subject = run.subject
        sums = self._sums.get((subject.key, container.name)) or self._sums.setdefault(
            (subject.key, container.name), _Sums()
        )
        if sums.subject is not subject:
            sums.subject, sums.facts = subject, _facts(subject, container.name, block.interval_s)
        times_s = block.times_s[run.first : run.first + run.count]
        for time_s, rate in zip(times_s, run.column(column + _RATE), strict=True):
            if rate is not None:
                rates = sums.start_rates if time_s - container.created_s < _START_S else sums.rates
                rates[cpu_bucket(rate * NANOCORES_PER_UNIT / 1e9)] += 1
        sizes = (sums.peak_bytes, *run.column(column + _WORKING_SET))
        sums.peak_bytes = max((size for size in sizes if size is not None), default=None)
        periods, throttled = run.column(column + _PERIODS), run.column(column + _THROTTLED)
        if periods[-1] is not None and throttled[-1] is not None:
            if not sums.counters or sums.counters[0] != container.id:
                sums.counters = container.id, periods[0] or periods[-1], throttled[0] or 0
            sums.periods += max(0, periods[-1] - sums.counters[1])
            sums.throttled_periods += max(0, throttled[-1] - sums.counters[2])
            sums.counters = container.id, periods[-1], throttled[-1]


def _facts(subject: Subject, name: str, interval_s: float) -> ContainerUse:
    api = subject.api
    requests, limits = (
        (container_requests(api, name), container_limits(api, name)) if api else (Resources(),) * 2
    )
    kind, workload = (api.workload.kind, api.workload.name) if api else (None, None)
    return ContainerUse(
        subject.key, subject.namespace, subject.name, name, kind, workload, interval_s, {}, {}, None, 0, 0, 0,
        requests.cpu_millicores, limits.cpu_millicores, requests.memory_bytes, limits.memory_bytes,
    )  # fmt: skip
