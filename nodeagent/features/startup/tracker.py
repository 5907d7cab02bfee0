"""The kubelet's PodStartupLatencyTracker, for a watcher outside the kubelet. Thread-safe, with no I/O.

The kubelet records a pod as it sees it run. We learn of pulls only afterwards, so a pod that has
started waits in `unrecorded` until `record` is called for it, even if it is deleted meanwhile.
"""

import pickle
import threading
from collections.abc import Container, Iterable
from typing import TypeVar

from nodeagent.clock import Clock
from nodeagent.features.startup.measure import exclusion, measure
from nodeagent.features.startup.model import StartedPod
from nodeagent.features.startup.timeline import Timeline
from nodeagent.model.cluster import ApiPod
from nodeagent.model.runtime import RuntimeView
from nodeagent.model.snapshot import Pod
from nodeagent.model.value import Value

KEPT_PODS = 1000
REMEMBERED_UIDS = 2000

T = TypeVar("T")


class Unrecorded(Value, frozen=True):
    pod: ApiPod
    cached_images: frozenset[str]
    running_s: float
    measurable: bool  # if not, pull times would be of no use
    exact: bool  # the runtime has given the times of every container


class StartupTracker:
    def __init__(self, clock: Clock, rule: str = "classic") -> None:
        self.rule = rule
        self._clock = clock
        self._lock = threading.Lock()
        self._timelines: dict[str, Timeline] = {}
        self._seen: dict[str, None] = {}  # so that a replayed event can't begin a pod's start again
        # Pickled, because a record's many small objects would lie scattered over memory that is else free.
        self._history: dict[str, bytes] = {}
        self._unsaved: dict[str, None] = {}  # the records that are new, or have become complete
        self._first_network_pod_seen = False
        self._last_observed: tuple[object, set[str]] = None, set()  # the runtime's containers, and for whom

    def restore(self, pods: Iterable[StartedPod]) -> None:
        """Lists the records of an earlier run, oldest first, before those of this one."""
        with self._lock:
            history = {pod.pod_ref.uid: pickle.dumps(pod) for pod in pods} | self._history
            self._history = dict(list(history.items())[-KEPT_PODS:])

    def take_unsaved(self, running_before_s: float) -> list[StartedPod]:
        """Returns each record once it is complete, and once before that if its pod has run for a while."""
        with self._lock:
            pods = [
                self._latest(uid)
                for uid in self._unsaved
                if uid in self._history
                if uid not in self._timelines or _unpacked(self._history[uid]).running_s < running_before_s
            ]
            for pod in pods:
                del self._unsaved[pod.pod_ref.uid]
            return pods

    def observed_pod_on_watch(
        self, pod: ApiPod, *, listed: bool = False, cached_images: frozenset[str] = frozenset()
    ) -> None:
        """Records a version of the pod. Call it as soon as that arrives.

        `listed` means that it came from a list, which doesn't say when it changed.
        """
        with self._lock:
            is_new = pod.uid not in self._seen and pod.uid not in self._timelines
            if is_new:
                _put(self._seen, pod.uid, None, REMEMBERED_UIDS)
            if pod.is_terminal:
                self._forget(pod.uid)
            elif is_new and not pod.status.get("startTime") and not pod.is_static:
                self._timelines[pod.uid] = Timeline.begin(pod, self._clock, listed, cached_images)
        # Here the watch is also the only word of the kubelet's status.
        self.record_status_updated(pod, listed=listed)

    def record_status_updated(self, pod: ApiPod, *, listed: bool = False) -> None:
        with self._lock:
            timeline = self._timelines.get(pod.uid)
            if timeline is None or timeline.gone:
                return
            was_running = timeline.running_s is not None
            timeline.update(pod, self._clock, listed)
            just_started = timeline.running_s is not None and not was_running
            if just_started and not pod.host_network and exclusion(timeline, self.rule) is None:
                timeline.first_with_network = not self._first_network_pod_seen
                self._first_network_pod_seen = True

    def record_image_started_pulling(self, uid: str, at_s: float) -> None:
        with self._lock:
            if (timeline := self._timelines.get(uid)) and not timeline.recorded:
                timeline.pull_starts_s.add(at_s)

    def record_image_finished_pulling(self, uid: str, at_s: float) -> None:
        with self._lock:
            if (timeline := self._timelines.get(uid)) and not timeline.recorded:
                timeline.pull_finishes_s.add(at_s)

    def delete_pod_startup_state(self, uid: str) -> None:
        with self._lock:
            self._forget(uid)

    def retain(self, uids: Container[str]) -> None:
        """Forgets the pods that a list no longer has."""
        with self._lock:
            for uid in [uid for uid in self._timelines if uid not in uids]:
                self._forget(uid)

    def observed_runtime(self, runtime: RuntimeView) -> None:
        with self._lock:
            waiting = {uid: timeline for uid, timeline in self._timelines.items() if not timeline.recorded}
            last_containers, last_waiting = self._last_observed
            self._last_observed = runtime.containers, set(waiting)
            if not waiting or (runtime.containers is last_containers and waiting.keys() <= last_waiting):
                return
            for container in runtime.containers.values():
                sandbox = runtime.sandboxes.get(container.sandbox_id)
                if sandbox and sandbox.pod_uid in waiting:
                    waiting[sandbox.pod_uid].add_container(container)

    def observed_samples(self, pods: Iterable[Pod]) -> None:
        with self._lock:
            for pod in pods if self._timelines else ():
                if timeline := self._timelines.get(pod.uid):
                    timeline.add_sample(pod)
                    self._close_if_done(timeline)

    def unrecorded(self) -> list[Unrecorded]:
        """Returns the pods that have started and are waiting for `record`."""
        with self._lock:
            return [
                Unrecorded(
                    timeline.pod,
                    timeline.cached_images,
                    timeline.running_s,
                    measurable=exclusion(timeline, self.rule) not in ("skewed", "missed"),
                    exact=all(run.exact for run in timeline.runs.values()),
                )
                for timeline in self._timelines.values()
                if timeline.running_s is not None and not timeline.recorded
            ]

    def record(self, uid: str, *, pulls_known: bool) -> StartedPod | None:
        """Records a started pod and returns its figures, or None if it hasn't started or is recorded."""
        with self._lock:
            timeline = self._timelines.get(uid)
            if timeline is None or timeline.running_s is None or timeline.recorded:
                return None
            timeline.pulls_known, timeline.recorded = pulls_known, True
            started = measure(timeline, self.rule)
            _put(self._history, uid, pickle.dumps(started), KEPT_PODS)
            _put(self._unsaved, uid, None, KEPT_PODS)
            self._close_if_done(timeline)
            return started

    def take_newly_ready(self) -> list[StartedPod]:
        """Returns the recorded pods that have first become Ready since the last call."""
        with self._lock:
            ready = [timeline for timeline in self._timelines.values() if timeline.ready_is_due]
            for timeline in ready:
                timeline.ready_recorded = True
                self._close_if_done(timeline)
            return [measure(timeline, self.rule) for timeline in ready]

    def started_pods(self) -> list[StartedPod]:
        """Returns the recorded pods, newest first. A pod that is not yet Ready has its figures as of now."""
        with self._lock:
            pods = list(map(self._latest, self._history))
        return sorted(pods, key=lambda pod: -pod.running_s)

    def __len__(self) -> int:
        """Returns the number of pods that are being followed."""
        return len(self._timelines)

    def _latest(self, uid: str) -> StartedPod:
        timeline = self._timelines.get(uid)
        return _unpacked(self._history[uid]) if timeline is None else measure(timeline, self.rule)

    def _forget(self, uid: str) -> None:
        if timeline := self._timelines.get(uid):
            timeline.gone = True
            self._close_if_done(timeline)

    def _close_if_done(self, timeline: Timeline) -> None:
        if timeline.is_done:
            uid = timeline.pod.uid
            del self._timelines[uid]
            if uid in self._history:
                self._history[uid] = pickle.dumps(measure(timeline, self.rule))
                _put(self._unsaved, uid, None, KEPT_PODS)


def _unpacked(pickled: bytes) -> StartedPod:
    started: StartedPod = pickle.loads(pickled)  # these bytes never left the agent's memory
    return started


def _put(latest: dict[str, T], key: str, value: T, capacity: int) -> None:
    latest[key] = value
    if len(latest) > capacity:
        del latest[next(iter(latest))]
