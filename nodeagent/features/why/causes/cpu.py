"""cpu_throttled and cpu_contention."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeagent.features.why.case import Case, Run, cores_used, stalled_ratio
from nodeagent.features.why.model import Finding, Unchecked
from nodeagent.features.why.trend import increase
from nodeagent.features.why.wording import duration, millicores, named, percent
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.resources import container_requests

_THROTTLED_PERIODS_RATIO = 0.25
_THROTTLED_TIME_RATIO = 0.05
_SPENT_RATIO = 0.8  # throttled in so many periods, it gets all that its limit allows
_WAITING_RATIO = 0.1  # of the time
_SLOWED_RATIO = 0.3  # of the time in which it wanted a CPU
_OTHERS_RATIO = 0.25  # of the CPU time that the node used
_NEIGHBOURS_NAMED = 3
_NEIGHBOUR_CORES = 0.02


class _Throttled(NamedTuple):
    periods_ratio: float
    lost_s: float  # added up over the CPUs, so it can exceed the time that passed
    elapsed_s: float
    limit_cores: float | None

    @property
    def lost_cores(self) -> float:
        return self.lost_s / self.elapsed_s


class _Waiting(NamedTuple):
    waiting_cores: float
    running_cores: float
    elapsed_s: float
    samples: Sequence[CgroupSample]  # those that cover the same time most closely


def check_throttling(case: Case) -> Iterator[Finding]:
    for run in case.runs:
        worst = max(_throttles(case, run), key=lambda each: each.lost_s, default=None)
        if not worst or worst.periods_ratio < _THROTTLED_PERIODS_RATIO:
            continue
        if worst.lost_cores < _THROTTLED_TIME_RATIO:
            continue
        limit = f"CPU limit of {millicores(worst.limit_cores)}" if worst.limit_cores else "CPU limit"
        evidence = [
            f"It was throttled in {percent(worst.periods_ratio)} of its CPU periods, "
            f"and lost {duration(worst.lost_s)} in {duration(worst.elapsed_s)}."
        ]
        if (cores := cores_used(run.recent)) is not None:
            evidence.append(f"It used {millicores(cores)}, against a {limit}.")
        if (processes := case.processes_of(run.name)) and processes[0].cpu_cores:
            evidence.append(f"Its busiest process is {named(processes[0])}.")
        yield Finding(
            "cpu_throttled",
            f"Container {run.name} is held back by the {limit}.",
            evidence,
            "Raise or remove the CPU limit. If the mean use is far below it, run fewer threads at once.",
            0.7 * min(worst.periods_ratio, worst.lost_cores),
            run.name,
        )


def check_contention(case: Case) -> Iterator[Finding | Unchecked]:
    for run in case.runs:
        waiting = _waiting(case, run)
        if waiting is None:
            if (cores_used(run.recent) or 0) > 0 and not run.has_ended:
                reason = "this node has no pressure figures, and the time waiting to run was not read"
                yield Unchecked(["cpu_contention"], reason)
            continue
        # The kernel counts a throttled task as one that waits, and no neighbour is to blame for that.
        since_s, until_s = waiting.samples[0].time_s, waiting.samples[-1].time_s
        of_pod = [each for each in case.pod_cgroups if since_s - 1 <= each.time_s <= until_s + 1]
        throttles = list(filter(None, map(_throttled, (waiting.samples, of_pod))))
        waiting_cores = waiting.waiting_cores - sum(each.lost_cores for each in throttles)
        if waiting_cores < _WAITING_RATIO or any(each.periods_ratio >= _SPENT_RATIO for each in throttles):
            continue
        slowed_ratio = waiting_cores / (waiting.waiting_cores + waiting.running_cores)
        if slowed_ratio >= _SLOWED_RATIO:
            yield from _blame(case, run, waiting_cores * waiting.elapsed_s, waiting.elapsed_s, slowed_ratio)


def _throttles(case: Case, run: Run) -> list[_Throttled]:
    """Returns the throttling by the container's own quota and by the pod's, of which either may run out."""
    busiest = max(case.runs, key=lambda each: cores_used(each.recent) or 0)
    found = [_throttled(run.recent), _throttled(case.pod_cgroups) if run is busiest else None]
    return [each for each in found if each]


def _throttled(samples: Sequence[CgroupSample]) -> _Throttled | None:
    periods = increase(samples, lambda each: each.throttling.periods if each.throttling else None)
    hit = increase(samples, lambda each: each.throttling.throttled_periods if each.throttling else None)
    lost_ns = increase(samples, lambda each: each.throttling.throttled_ns if each.throttling else None)
    if not (periods and hit and lost_ns and periods.amount):
        return None
    quota_us, period_us = samples[-1].limits.cpu_quota_us, samples[-1].limits.cpu_period_us
    limit_cores = quota_us / period_us if quota_us and period_us else None
    return _Throttled(hit.amount / periods.amount, lost_ns.amount / 1e9, lost_ns.elapsed_s, limit_cores)


def _waiting(case: Case, run: Run) -> _Waiting | None:
    """Returns the wait for a CPU: by pressure, else by the sampled scheduler times, else by the look."""
    cores = cores_used(run.recent) or 0
    if (ratio := stalled_ratio(run.recent, lambda each: each.cpu_psi)) is not None:
        # Pressure is a share of the time, however many threads wait or run.
        return _Waiting(
            ratio, min(cores, 1 - ratio), run.recent[-1].time_s - run.recent[0].time_s, run.recent
        )
    counted = [each for each in run.recent if each.activity.run_queue_wait_ns is not None]
    if waited_ns := increase(counted, lambda each: each.activity.run_queue_wait_ns):
        return _Waiting(waited_ns.per_s / 1e9, cores_used(counted) or 0, waited_ns.elapsed_s, counted)
    if case.look and (seen := case.look.cpu_waits.get(run.name)):
        return _Waiting(seen.waiting_cores, seen.running_cores, case.look.elapsed_s, run.recent[-2:])
    return None


def _blame(
    case: Case, run: Run, waited_s: float, elapsed_s: float, slowed_ratio: float
) -> Iterator[Finding | Unchecked]:
    """Yields a finding unless the pod's threads wait only for each other."""
    node_cores = cores_used([each.node.cgroup for each in case.whole_node if each.node.cgroup])
    if not node_cores:
        yield Unchecked(["cpu_contention"], "it waits for a CPU, but the node's own CPU use is unknown")
        return
    own_cores = cores_used(case.pod_cgroups) or 0
    if node_cores - own_cores < _OTHERS_RATIO * node_cores:
        return
    users = {name: cores_used(samples) or 0 for name, samples in case.neighbours().items()}
    users["processes outside pods"] = node_cores - own_cores - sum(users.values())
    largest = sorted(users.items(), key=lambda user: -user[1])[:_NEIGHBOURS_NAMED]
    size = f" of its {case.last.node.cpu_cores} cores" if case.last.node.cpu_cores else " cores"
    evidence = [
        f"It waited {duration(waited_s)} for a CPU in {duration(elapsed_s)}, throttling aside.",
        f"The node used {node_cores:.1f}{size}, and this pod {millicores(own_cores)}.",
    ]
    if names := [f"{name} ({millicores(cores)})" for name, cores in largest if cores >= _NEIGHBOUR_CORES]:
        evidence.append(f"The CPU went to {', '.join(names)}.")
    if case.api:
        request = container_requests(case.api, run.name).cpu_millicores
        evidence.append(f"It requests {request}m." if request else "It requests no CPU.")
    yield Finding(
        "cpu_contention",
        f"Container {run.name} waits for {percent(slowed_ratio)} of the time in which it wants a CPU.",
        evidence,
        "Raise its CPU request, which is its weight on a busy node, or limit or move the neighbours.",
        0.4 * slowed_ratio,
        run.name,
    )
