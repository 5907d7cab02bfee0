"""Words the events of a container's run: an OOM kill, and a restart."""

import signal
from contextlib import suppress

from msgspec.structs import replace

from nodeagent.features.events import wording
from nodeagent.features.events.endings import PodName
from nodeagent.features.events.incident import Incident, Lookback
from nodeagent.features.events.memory import memory_trend
from nodeagent.features.events.model import OOM_KILLED, RESTARTED, Event, Evidence
from nodeagent.features.events.processes import SeenProcess
from nodeagent.features.events.runs import PodRuns, Run
from nodeagent.model.resources import container_limits
from nodeagent.sources.oom_log import Victim

_SIGNALLED_FROM = 128  # a shell's and a runtime's exit code for a signal is this plus its number
_STOPPED_BY_KUBELET = (_SIGNALLED_FROM + 9, _SIGNALLED_FROM + 15)


def pod_event(names: PodName, event_type: str, time_s: float, message: str) -> Event:
    return Event(time_s, event_type, message, namespace=names.namespace, pod=names.name, uid=names.uid)


def kill(
    pod: PodRuns, run: Run, time_s: float, process: Victim | SeenProcess | None, count: int = 1
) -> Incident:
    assert pod.names
    cause, limit_bytes = _limit(pod, run)
    evidence, named = Evidence(limit_bytes=limit_bytes), None
    if isinstance(process, Victim) and process.is_node_wide:
        cause = "the node ran out of memory"
    if process and process.name:
        is_certain, name = isinstance(process, Victim), wording.quoted(process.name)
        named = f"{'killed' if is_certain else 'largest process'} {name} (pid {process.pid})"
        source = "kernel_log" if is_certain else "largest_seen"
        evidence = replace(evidence, process=process.name, pid=process.pid, process_source=source)
    was_unseen = run.is_caught_up and not isinstance(process, Victim)
    rest = wording.clauses(named, "at some time while the agent was down" if was_unseen else None)

    def explain(event: Event, lookback: Lookback) -> Event:
        trend, evidence = memory_trend(event, lookback, run.id)
        return replace(event, message=wording.clauses(cause, trend, rest), evidence=evidence)

    event = pod_event(pod.names, OOM_KILLED, time_s, wording.clauses(cause, rest))
    covers = {run.key(OOM_KILLED): run.kills}
    event = replace(event, container=run.name, count=count, evidence=evidence, covers=covers)
    return Incident(event, None if was_unseen else explain)


def untraced_kill(names: PodName, time_s: float, count: int) -> Incident:
    message = "the pod's cgroup counted a kill, in a container that ended before it was seen"
    return Incident(replace(pod_event(names, OOM_KILLED, time_s, message), count=count))


def _limit(pod: PodRuns, run: Run) -> tuple[str, int | None]:
    declared_bytes = container_limits(pod.api, run.name).memory_bytes if pod.api else None
    # The kernel rounds a limit down to whole pages.
    if limit_bytes := declared_bytes or run.limit_bytes:
        return f"{wording.quantity(limit_bytes)} limit", limit_bytes
    if pod.limit_bytes and run.seen_s is not None:
        return f"the pod's {wording.quantity(pod.limit_bytes)} limit", pod.limit_bytes
    if run.seen_s is not None or (pod.api and run.name):
        return "no limit, so the node or its pods as a whole ran out of memory", None
    return "it ended before its limit was read", None


def restart(pod: PodRuns, run: Run, time_s: float) -> Incident:
    assert pod.names
    ending = run.ending
    evidence = Evidence()
    if ending:
        evidence = Evidence(
            exit_code=ending.exit_code, reason=ending.reason, restart_count=ending.restart_count
        )
    started_s = ending.started_s if ending else run.created_s
    message = wording.clauses(
        _exit(evidence) + (f" after {wording.span(time_s - started_s)}" if started_s else ""),
        f"restart {evidence.restart_count}" if evidence.restart_count else None,
        "check its probes" if evidence.exit_code in _STOPPED_BY_KUBELET and _is_probed(pod, run) else None,
    )
    event = pod_event(pod.names, RESTARTED, time_s, message)
    return Incident(replace(event, container=run.name, evidence=evidence, covers={run.key(RESTARTED): 1}))


def _exit(evidence: Evidence) -> str:
    reason = wording.quoted(evidence.reason or "")
    if evidence.exit_code is None:
        return f"exited ({reason})" if reason else "exited"
    if reason in ("", "Error"):
        with suppress(ValueError):
            reason = signal.Signals(evidence.exit_code - _SIGNALLED_FROM).name
    return f"exit code {evidence.exit_code}" + (f" ({reason})" if reason else "")


def _is_probed(pod: PodRuns, run: Run) -> bool:
    """Tells whether the container has a probe for whose failure the kubelet kills it."""
    spec = pod.api.spec if pod.api else {}
    containers = [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]
    own = [each for each in containers if each.get("name") == run.name]
    return any("livenessProbe" in each or "startupProbe" in each for each in own)
