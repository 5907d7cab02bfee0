"""Runs every check on a Case, and orders what they find."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from nodeagent.features.why.case import Case
from nodeagent.features.why.causes import cpu, disk, io, memory, network, restarts
from nodeagent.features.why.model import CAUSES, Finding, Unchecked, Verdict
from nodeagent.model.times import format_time

_CHECKS_OF_RATES = (
    cpu.check_throttling,
    cpu.check_contention,
    memory.check_growth,
    memory.check_thrashing,
    io.check_waiting,
    network.check_loss,
)
_CAUSES_OF_RATES = [cause for cause in CAUSES if cause not in ("disk_growth", "restarting")]


def judge(case: Case) -> Verdict:
    results = list(_results(case))
    findings = [
        replace(each, strength=round(each.strength, 2)) for each in results if isinstance(each, Finding)
    ]
    return Verdict(
        case.last.node.name,
        case.namespace,
        case.name,
        case.uid,
        case.samples[-1].time_s if case.samples else case.last.time_s,
        case.state,
        round(case.window_s, 1),
        sorted(findings, key=lambda each: -each.strength),
        _by_reason(each for each in results if isinstance(each, Unchecked)),
        list(_notes(case)),
        case.look.processes if case.look and case.look.processes else None,
    )


def _results(case: Case) -> Iterator[Finding | Unchecked]:
    yield from restarts.check_restarts(case)
    yield from disk.check_growth(case)
    if not case.runs:
        has_containers = case.recent and case.recent[-1].pod.containers
        hidden = "its containers run in a sandbox of their own, where the node can't see them"
        yield Unchecked(_CAUSES_OF_RATES, hidden if has_containers else "no container was seen running")
    elif not case.window_s:
        yield Unchecked(_CAUSES_OF_RATES, "there is only one sample of it, which gives no rate")
    else:
        for check in _CHECKS_OF_RATES:
            yield from check(case)
    if reason := case.look.omission if case.look else case.why_no_look:
        yield Unchecked(["processes"], reason)


def _by_reason(unchecked: Iterable[Unchecked]) -> list[Unchecked]:
    subjects: dict[str, dict[str, None]] = {}
    for each in unchecked:
        subjects.setdefault(each.reason, {}).update(dict.fromkeys(each.subjects))
    return [Unchecked(list(names), reason) for reason, names in subjects.items()]


def _notes(case: Case) -> Iterator[str]:
    """Yields what keeps a pod without findings from passing for a healthy one."""
    status = case.api.status if case.api else {}
    if case.state == "finished":
        reason = f" ({status['reason']})" if status.get("reason") else ""
        yield f"The pod has finished, in the phase {status.get('phase')}{reason}."
    elif case.state == "gone":
        yield "The pod is gone."
    if case.state in ("finished", "gone") and case.samples:
        yield f"It is judged by its last samples, up to {format_time(case.samples[-1].time_s)}."
    for each in case.api.container_statuses if case.api and case.state != "gone" else ():
        cause = ((each.get("state") or {}).get("waiting") or {}).get("reason")
        if cause and cause != "CrashLoopBackOff":
            yield f"Container {each.get('name')} is waiting: {cause}. `nodeagent startup` follows its start."
