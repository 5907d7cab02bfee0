"""restarting."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from nodeagent.features.why.case import Case
from nodeagent.features.why.model import Finding, Unchecked
from nodeagent.features.why.trend import increase
from nodeagent.features.why.wording import duration
from nodeagent.model.cluster import ApiPod, Manifest
from nodeagent.model.resources import container_limits
from nodeagent.model.runtime import ContainerState
from nodeagent.model.times import format_time, parse_time_s
from nodeagent.model.units import count_of, format_bytes

RECENT_S = 600  # the kubelet, too, forgets a container's failures after ten minutes
_OOM = "OOMKilled"
_OOM_REMEDY = "Raise its memory limit and request, unless it leaks. `nodeagent events` names the process."
_SIGNAL_EXIT_CODE = 128
# Linux's numbers, which are not those of every system on which a recording may be read.
_SIGNALS = {6: "SIGABRT", 7: "SIGBUS", 9: "SIGKILL", 11: "SIGSEGV", 15: "SIGTERM"}


class _Exit(NamedTuple):
    container: str
    restarts: int | None
    time_s: float | None
    is_down: bool  # it has not run since
    code: int | None = None
    reason: str | None = None
    is_backing_off: bool = False


def check_restarts(case: Case) -> Iterator[Finding | Unchecked]:
    if case.api:
        exits = list(_exits_in_status(case.api))
    else:
        exits = list(
            {each.container: each for each in (*_exits_seen(case), *_exits_in_runtime(case))}.values()
        )
        yield Unchecked(["restarting"], "the API server has not described the pod, so exit codes are unknown")
    now_s, kills = case.last.time_s, _oom_kills(case)
    for each in exits:
        age_s = None if each.time_s is None else now_s - each.time_s
        if each.is_down or (age_s is not None and age_s <= RECENT_S):
            yield _exited(case, each, age_s, kills.pop(each.container, 0))
    for name, count in kills.items():
        summary = f"Container {name} lost a process to the OOM killer, and went on running."
        evidence = [f"It had {count_of(count, 'OOM kill')} in the last {duration(RECENT_S)}."]
        yield Finding("restarting", summary, evidence + _limit(case, name), _OOM_REMEDY, 0.6, name)


def _exits_in_status(api: ApiPod) -> Iterator[_Exit]:
    # The kubelet kills the containers of an evicted or a deleted pod, which is no fault of theirs.
    is_stopped = api.status.get("reason") == "Evicted" or "deletionTimestamp" in api.metadata
    debuggers = api.status.get("ephemeralContainerStatuses") or ()
    for status in (each for each in api.container_statuses if each not in debuggers):
        state, restarts = status.get("state") or {}, status.get("restartCount") or 0
        ended = state.get("terminated") or {}
        has_failed = bool(ended.get("exitCode")) and not is_stopped and api.status.get("phase") != "Succeeded"
        last = ended if has_failed else (status.get("lastState") or {}).get("terminated") or {}
        is_backing_off = (state.get("waiting") or {}).get("reason") == "CrashLoopBackOff"
        if has_failed or is_backing_off or (last and restarts):
            facts = last.get("exitCode"), last.get("reason"), is_backing_off
            yield _Exit(
                status.get("name", ""), restarts, _finished_s(last), has_failed or is_backing_off, *facts
            )


def _finished_s(terminated: Manifest) -> float | None:
    with suppress(ValueError):
        return parse_time_s(str(terminated.get("finishedAt")))
    return None


def _exits_in_runtime(case: Case) -> Iterator[_Exit]:
    """Yields the exits that the runtime remembers, oldest first. A clean first one is an init container's."""
    running = {run.name for run in case.runs if not run.has_ended}
    for run in sorted(case.runtime_runs, key=lambda each: each.created_ns):
        if run.state == ContainerState.EXITED and (run.reason != "Completed" or run.name in running):
            finished_s = run.finished_ns / 1e9 if run.finished_ns else None
            is_down = run.name not in running
            yield _Exit(run.name, run.attempt + (not is_down), finished_s, is_down, reason=run.reason)


def _exits_seen(case: Case) -> Iterator[_Exit]:
    """Yields an exit for each container that the samples show under a new id, oldest first."""
    last_seen: dict[str, tuple[str, float]] = {}
    for sample in case.samples:
        for container in sample.pod.containers:
            old_id, seen_s = last_seen.get(container.name, (container.id, 0))
            if old_id != container.id:
                yield _Exit(container.name, None, seen_s, False)
            last_seen[container.name] = container.id, sample.time_s


def _oom_kills(case: Case) -> dict[str, int]:
    """Returns the recent OOM kills in the latest run of each container that had any."""
    kills, since_s = {}, case.last.time_s - RECENT_S
    for run in case.runs:
        moved = increase(
            [each for each in run.samples if each.time_s >= since_s], lambda each: each.oom_events
        )
        is_young = run.samples[-1].created_s >= since_s
        if count := run.samples[-1].oom_events if is_young else moved and int(moved.amount):
            kills[run.name] = count
    return kills


def _exited(case: Case, ended: _Exit, age_s: float | None, kills: int) -> Finding:
    name, is_oom = ended.container, ended.reason == _OOM
    how = "was OOM-killed" if is_oom else "ended" if ended.code is None else f"exited with code {ended.code}"
    if not is_oom and (signal_name := _SIGNALS.get((ended.code or 0) - _SIGNAL_EXIT_CODE)):
        how += f" ({signal_name})"
    sequel = (
        "is in CrashLoopBackOff" if ended.is_backing_off else "is down" if ended.is_down else "was restarted"
    )
    facts = [f"exit code {ended.code}"] * (ended.code is not None) + [f"reason {ended.reason}"] * bool(
        ended.reason
    )
    when = "" if ended.time_s is None else f" at {format_time(ended.time_s)}"
    if age_s is not None and age_s >= 0 and case.state in ("running", "waiting"):
        when = f" {duration(age_s)} ago"
    evidence = [f"Its last run ended{when}{': ' * bool(facts)}{', '.join(facts)}."]
    if ended.restarts:
        evidence.append(f"It has had {count_of(ended.restarts, 'restart')}.")
    if kills and not is_oom:
        evidence.append(f"Its latest run had {count_of(kills, 'OOM kill')}.")
    if is_oom or kills:
        evidence += _limit(case, name)
    # One restart fades in ten minutes, and a loop doesn't.
    is_acute = ended.is_down or (ended.restarts or 0) > 1
    strength = 1 if is_acute else 0.95 - 0.75 * max(0, age_s or 0) / RECENT_S
    summary = f"Container {name} {how}, and {sequel}."
    return Finding("restarting", summary, evidence, _remedy(case, ended), strength, name)


def _limit(case: Case, name: str) -> list[str]:
    limits = (run.samples[-1].limits.memory_bytes for run in case.runs if run.name == name)
    limit_bytes = container_limits(case.api, name).memory_bytes if case.api else next(limits, None)
    return [f"Its memory limit is {format_bytes(limit_bytes)}."] if limit_bytes else []


def _remedy(case: Case, ended: _Exit) -> str:
    if ended.reason == _OOM:
        return _OOM_REMEDY
    pod = f"-n {case.namespace} {case.name}"
    if (ended.code or 0) - _SIGNAL_EXIT_CODE in (9, 15):
        return f"Something stopped it, such as a failing liveness probe. See `kubectl describe pod {pod}`."
    if ended.code == 0:
        return "Keep its main process in the foreground, or run it as a Job."
    previous = "" if case.state == "finished" else " --previous"
    return f"Read what it last wrote: `kubectl logs {pod} -c {ended.container}{previous}`."
