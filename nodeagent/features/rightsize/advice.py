"""The rules that turn a container's use into the requests to set."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.cost.reader import HOURS_PER_MONTH
from nodeagent.features.history.model import Declared
from nodeagent.features.rightsize.cluster_usage import PricedUsage
from nodeagent.features.rightsize.histograms import merged, percentile_cores, total_s
from nodeagent.features.rightsize.model import (
    BATCH_KINDS,
    CpuAdvice,
    MemoryAdvice,
    Recommendation,
    TooShort,
    Usage,
)
from nodeagent.features.rightsize.quantities import (
    GIB,
    cpu_quantity,
    memory_quantity,
    tidy_bytes,
    tidy_millicores,
)
from nodeagent.model.units import count_of

_THROTTLED_FROM = 0.01  # of the CPU periods
_BURST_FROM, _SMALLEST_BURST_CORES = 2, 0.05  # times the advice
_GONE_AFTER_S = 3600
_MONTH_S = HOURS_PER_MONTH * 3600

Workload = tuple[str, str, str]  # namespace, kind, name


class Rules(NamedTuple):
    cpu_percentile: float = 95
    memory_margin_percent: float = 15
    oom_margin_percent: float = 25
    min_history_s: float = 3 * 3600


class Period(NamedTuple):
    first_s: float
    last_s: float


def advise(
    usages: Sequence[PricedUsage], period: Period, rules: Rules, autoscalers: Mapping[Workload, str]
) -> tuple[list[Recommendation], list[TooShort]]:
    """Returns the advice, with the largest saving or extra cost first, and what is too young for any."""

    def workload_of(priced: PricedUsage) -> Workload:
        return priced.usage.namespace, priced.usage.kind, priced.usage.name

    advice, too_short = [], []
    for workload, members in groupby(sorted(usages, key=workload_of), workload_of):
        ready = []
        for priced in (current := _still_in_its_pods(list(members))):
            usage, covered_s = priced.usage, _covered_s(priced.usage)
            if covered_s and covered_s >= rules.min_history_s and usage.working_set_peak_bytes is not None:
                ready.append((priced, _for_container(priced, period, rules, autoscalers.get(workload))))
            else:
                too_short.append(TooShort(*workload, usage.container, round(covered_s)))
        if ready and ready[0][0].usage.pod_level:
            advice += _with_pod_level(ready, period, rules) if len(ready) == len(current) else []
        else:
            advice += [each for _, each in ready]
    advice.sort(key=lambda each: -abs(each.monthly_saving_dollars or 0))
    return advice, too_short


def _still_in_its_pods(containers: list[PricedUsage]) -> list[PricedUsage]:
    """Leaves out the containers that a later revision has dropped, which a patch would add again."""
    newest_s = max(each.usage.newest_pod_s for each in containers)
    last_s = max(each.usage.last_s for each in containers)
    return [
        each for each in containers if each.usage.newest_pod_s == newest_s or each.usage.last_s >= last_s - 60
    ]


def _ran_s(usage: Usage) -> float:
    return total_s(usage.cpu) + total_s(usage.start_cpu)


def _covered_s(usage: Usage) -> float:
    """Returns how much history there is. Replicas don't multiply it, and a Job's runs span it."""
    ran_s, span_s = _ran_s(usage), usage.last_s - usage.first_s
    return span_s if ran_s and usage.kind in BATCH_KINDS else min(span_s, ran_s)


def _window_s(usage: Usage, period: Period) -> float:
    """Returns the time over which its pods are averaged. A Job's rests count, before its first run too."""
    return max(1, period.last_s - (period.first_s if usage.kind in BATCH_KINDS else usage.first_s))


def _for_container(
    priced: PricedUsage, period: Period, rules: Rules, autoscaler: str | None
) -> Recommendation:
    usage, now = priced.usage, priced.usage.declared or Declared()
    throttled = usage.throttled_periods / usage.periods if usage.periods else None
    is_throttled = (throttled or 0) >= _THROTTLED_FROM
    # A Job's first minutes are its work, and a young pod has little else.
    is_start_apart = usage.kind not in BATCH_KINDS and total_s(usage.cpu) >= max(1, rules.min_history_s)
    cpu = usage.cpu if is_start_apart else merged(usage.cpu, usage.start_cpu)
    cores, peak_bytes = percentile_cores(cpu, rules.cpu_percentile) or 0, usage.working_set_peak_bytes or 0
    wanted_bytes = peak_bytes * (1 + rules.memory_margin_percent / 100)
    if usage.oom_kills:
        killed_at_bytes = usage.oom_limit_bytes or peak_bytes
        wanted_bytes = max(wanted_bytes, killed_at_bytes * (1 + rules.oom_margin_percent / 100))
    millicores, size_bytes = tidy_millicores(cores), tidy_bytes(wanted_bytes)
    if is_throttled or usage.oom_kills:  # a container that is held back in one way does less of everything
        millicores = max(millicores, now.cpu_request_millicores or 0)
        size_bytes = max(size_bytes, now.memory_request_bytes or 0)
    cpu_advice, memory_advice = _against(now, millicores, size_bytes)
    cpu_advice = replace(
        cpu_advice,
        percentile_cores=_rounded(cores),
        peak_cores=_rounded(percentile_cores(cpu, 100)),
        start_peak_cores=_rounded(percentile_cores(usage.start_cpu, 100)) if is_start_apart else None,
        throttled_ratio=_rounded(throttled),
    )
    advice = Recommendation(
        usage.namespace,
        usage.kind,
        usage.name,
        usage.container,
        round(_covered_s(usage)),
        round(_ran_s(usage) / _window_s(usage, period), 2),
        cpu_advice,
        replace(memory_advice, peak_bytes=peak_bytes, oom_kills=usage.oom_kills),
        _saving_dollars(priced, period, now, millicores, size_bytes) if usage.declared else None,
        usage.is_sidecar or None,
    )
    return replace(advice, notes=_notes(advice, usage, period, autoscaler))


def _against(now: Declared, millicores: int, size_bytes: int) -> tuple[CpuAdvice, MemoryAdvice]:
    """Returns the advice beside what is declared. A limit is raised if the API would refuse the request."""
    request, limit = (each and each / 1000 for each in (now.cpu_request_millicores, now.cpu_limit_millicores))
    cores, limit_bytes = millicores / 1000, now.memory_limit_bytes
    return (
        CpuAdvice(cores, request, limit, cores if limit and cores > limit else None),
        MemoryAdvice(
            size_bytes,
            now.memory_request_bytes,
            limit_bytes,
            size_bytes if limit_bytes and size_bytes > limit_bytes else None,
        ),
    )


def _saving_dollars(
    priced: PricedUsage, period: Period, now: Declared, millicores: int, size_bytes: int
) -> float | None:
    if priced.core_dollars is None:
        return None
    cores, gib = (
        ((now.cpu_request_millicores or 0) - millicores) / 1000,
        ((now.memory_request_bytes or 0) - size_bytes) / GIB,
    )
    return round(
        (cores * priced.core_dollars + gib * priced.gib_dollars) * _MONTH_S / _window_s(priced.usage, period),
        2,
    )


def _with_pod_level(
    containers: list[tuple[PricedUsage, Recommendation]], period: Period, rules: Rules
) -> list[Recommendation]:
    """Adds advice for the pod's `spec.resources`. The scheduler goes by those, so they get the saving."""
    priced, first = max(containers, key=lambda each: _ran_s(each[0].usage))
    pod, rows = priced.usage.pod_level or Declared(), [each for _, each in containers]
    now = replace(
        pod,
        cpu_request_millicores=pod.cpu_request_millicores
        or round(sum(row.cpu.request_cores or 0 for row in rows) * 1000),
        memory_request_bytes=pod.memory_request_bytes or sum(row.memory.request_bytes or 0 for row in rows),
    )
    millicores = tidy_millicores(sum(row.cpu.recommended_cores for row in rows))
    size_bytes = tidy_bytes(sum(row.memory.recommended_bytes for row in rows))
    if is_killed := any(row.memory.oom_kills for row in rows):
        size_bytes = max(
            size_bytes, tidy_bytes((pod.memory_limit_bytes or 0) * (1 + rules.oom_margin_percent / 100))
        )
    if is_killed or any((row.cpu.throttled_ratio or 0) >= _THROTTLED_FROM for row in rows):
        millicores = max(millicores, now.cpu_request_millicores or 0)
        size_bytes = max(size_bytes, now.memory_request_bytes or 0)
    cpu, memory = _against(now, millicores, size_bytes)
    saving = _saving_dollars(priced, period, now, millicores, size_bytes)
    note = "The pod has resources of its own. They get the sum of its containers' advice."
    whole = replace(
        first,
        container="",
        cpu=cpu,
        memory=memory,
        monthly_saving_dollars=saving,
        is_sidecar=None,
        notes=[note],
    )
    return [whole, *(replace(row, monthly_saving_dollars=None) for row in rows)]


def _rounded(value: float | None) -> float | None:
    return value and round(value, 5)


def _notes(advice: Recommendation, usage: Usage, period: Period, autoscaler: str | None) -> list[str]:
    cpu, memory, notes = advice.cpu, advice.memory, []
    if (cpu.throttled_ratio or 0) >= _THROTTLED_FROM:
        notes.append(
            f"It was throttled in {cpu.throttled_ratio:.0%} of its CPU periods, so its use is only "
            "a lower bound, and no request is lowered. Raise or remove the CPU limit, and measure again."
        )
    if usage.oom_kills:
        limit = f" at a limit of {memory_quantity(usage.oom_limit_bytes)}" if usage.oom_limit_bytes else ""
        notes.append(
            f"It had {count_of(usage.oom_kills, 'OOM kill')}{limit}, so its use is only a lower bound, "
            "and no request is lowered."
        )
    if cpu.recommended_limit_cores:
        notes.append(f"The CPU limit must rise to {cpu_quantity(cpu.recommended_limit_cores)} as well.")
    if memory.recommended_limit_bytes:
        notes.append(
            f"The memory limit must rise to {memory_quantity(memory.recommended_limit_bytes)} as well."
        )
    if (burst := cpu.start_peak_cores or 0) > max(_BURST_FROM * cpu.recommended_cores, _SMALLEST_BURST_CORES):
        highest = cpu_quantity(tidy_millicores(burst) / 1000)
        notes.append(f"In its first two minutes its CPU use reached {highest}, which the advice leaves out.")
    if autoscaler:
        notes.append(
            f"{autoscaler} targets a share of its requests, so new requests change its number of replicas."
        )
    was_guaranteed = cpu.limit_cores and (cpu.request_cores, memory.request_bytes) == (
        cpu.limit_cores,
        memory.limit_bytes,
    )
    is_lower = cpu.recommended_cores < (cpu.limit_cores or 0) or memory.recommended_bytes < (
        memory.limit_bytes or 0
    )
    if was_guaranteed and memory.limit_bytes and is_lower:
        notes.append("Its requests equal its limits. Lower the limits too if the pod must stay Guaranteed.")
    if usage.declared is None:
        notes.append("Its requests and its workload are unknown, because its agent has no API server.")
    if usage.kind not in BATCH_KINDS and period.last_s - usage.last_s > _GONE_AFTER_S:
        notes.append(f"No pod of it has run in the last {(period.last_s - usage.last_s) / 3600:.0f} hours.")
    return notes
