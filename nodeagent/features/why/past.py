"""Makes a Case from the recording."""

from collections.abc import Iterator

from nodeagent.features.history.reader import NoDataError, Recording, named
from nodeagent.features.why.case import LONGEST_STEP_S, LOOKBACK_S, Case, PodSample, pod_named, samples_of
from nodeagent.features.why.model import PodState, UnknownPodError
from nodeagent.features.why.trend import SHORTEST_TREND_S
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.model.times import format_time

TOO_SHORT = f"a trend takes four samples and {SHORTEST_TREND_S} s"
SEARCHED_S = 86400  # how far back a pod that is gone is looked for
_NO_TASKS = "the recording holds no processes or sockets"
_HOUR_S = 3600
_SLICE_S = 300


def case_at(recording: Recording, namespace: str, name: str, at_s: float) -> Case:
    """Returns the pod as it was at that time. Raises NoDataError or UnknownPodError."""
    snapshot = recording.moment_at(at_s).snapshot
    if pod := pod_named(snapshot, namespace, name):
        return _case(recording, pod, snapshot, snapshot.time_s)
    problem = f"{recording.node} had no running pod {namespace}/{name} at {format_time(at_s)}"
    case = last_case(recording, namespace, name, snapshot.time_s)
    if case is None:
        raise UnknownPodError(f"{problem}, or in the day before")
    # An eviction or an OOM kill is often asked about by the time of its event, when the pod had just ended.
    if at_s - case.last.time_s > LONGEST_STEP_S:
        raise UnknownPodError(f"{problem}; the last sample before that is of {format_time(case.last.time_s)}")
    return case


def last_case(recording: Recording, namespace: str, name: str, until_s: float) -> Case | None:
    """Returns the pod as it was last recorded in the day up to `until_s`, or None if it was not."""
    accept = named(namespace, name)
    for hour in _backwards(until_s, SEARCHED_S, _HOUR_S):
        if not any(recording.pods(*hour, accept)):  # that takes only the hour's index
            continue
        for part in _backwards(hour[1], _HOUR_S, _SLICE_S):
            if seen := [each for each in recording.snapshots_of(*part, accept) if each.pods]:
                last = recording.moment_at(seen[-1].time_s).snapshot
                return _case(recording, seen[-1].pods[-1], last, until_s)
    return None


def recorded_samples(recording: Recording, uid: str, until_s: float) -> list[PodSample]:
    return samples_of(recording.snapshots(until_s - LOOKBACK_S, until_s, uid), uid)


def whole_snapshot(recording: Recording, time_s: float) -> Snapshot | None:
    try:
        return recording.moment_at(time_s).snapshot
    except NoDataError:  # it has expired meanwhile
        return None


def _backwards(end_s: float, span_s: int, step_s: int) -> Iterator[tuple[float, float]]:
    return ((end_s - back_s - step_s, end_s - back_s) for back_s in range(0, span_s, step_s))


def _case(recording: Recording, pod: Pod, last: Snapshot, until_s: float) -> Case:
    """Returns the pod at its sample in `last`, with what had become of it by `until_s`."""
    state: PodState = "running" if pod.containers else "waiting"
    api = pod.api
    if until_s > last.time_s:
        # The API tells how a pod ended only after its last sample.
        for later in recording.snapshots(last.time_s, min(until_s, last.time_s + LONGEST_STEP_S), pod.uid):
            api = later.cluster.pods.get(pod.uid, api)
        state = "finished" if api and api.is_terminal else "gone"
    return Case(
        pod.namespace,
        pod.name,
        pod.uid,
        state,
        last,
        recorded_samples(recording, pod.uid, last.time_s),
        api,
        lambda since_s: [each for each in (whole_snapshot(recording, since_s), last) if each],
        TOO_SHORT,
        why_no_look=_NO_TASKS,
    )
