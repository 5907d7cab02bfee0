"""Feeds the tracker from the pod watch, events, the runtime and samples, and reports what it records."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nodeagent.clock import Clock
from nodeagent.features.startup.images import cached_images
from nodeagent.features.startup.lookup import PullLookup
from nodeagent.features.startup.metrics import StartupMetrics
from nodeagent.features.startup.model import SliSummary, StartedPod, StartingPod, StartupReport
from nodeagent.features.startup.starting import starting_pods
from nodeagent.features.startup.stored import StoredStarts
from nodeagent.features.startup.tracker import StartupTracker, Unrecorded
from nodeagent.model.cluster import ApiPod, ClusterView
from nodeagent.model.runtime import RuntimeView
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.times import format_precise_time, format_time
from nodeagent.sources.kube.events import PodEvents
from nodeagent.telemetry.health import HealthBoard

log = logging.getLogger(__name__)

RUNTIME_WAIT_S = 15.0
_BUSY_TICK_S = 0.5
_IDLE_TICK_S = 30.0
_SAVE_UNREADY_AFTER_S = 30.0


class StartupMonitor:
    """Times pods' starts, as a PodListener. Whatever can block happens in `step`, on a thread of its own."""

    def __init__(
        self,
        rule: str,
        events: PodEvents | None,
        cluster: Callable[[], ClusterView],
        runtime: Callable[[], RuntimeView],
        clock: Clock,
        health: HealthBoard,
    ) -> None:
        self.tracker = StartupTracker(clock, rule)
        self.metrics = StartupMetrics(clock)
        self.stored: StoredStarts | None = None  # may be set before `start`
        self._events = events
        self._cluster = cluster
        self._runtime = runtime
        self._clock = clock
        self._health = health
        self._source = health.source("startup")
        self._lookups: dict[str, PullLookup] = {}
        self._expired_s = clock.monotonic_s()
        self._wake = threading.Event()
        self._stopping = threading.Event()

    def pods_listed(self, pods: Sequence[ApiPod]) -> None:
        for pod in pods:
            self._observe(pod, listed=True)
        self.tracker.retain({pod.uid for pod in pods})

    def pod_changed(self, pod: ApiPod) -> None:
        self._observe(pod, listed=False)

    def pod_deleted(self, pod: ApiPod) -> None:
        self.tracker.delete_pod_startup_state(pod.uid)

    def snapshot_taken(self, snapshot: Snapshot) -> None:
        self.tracker.observed_runtime(snapshot.runtime)
        self.tracker.observed_samples(snapshot.pods)
        self._save(snapshot.time_s - _SAVE_UNREADY_AFTER_S)

    def restore(self) -> None:
        """Lists the starts that earlier runs stored. The metrics leave them out, having counted them then."""
        if self.stored:
            self.tracker.restore(self.stored.load())

    def starting(self) -> list[StartingPod]:
        """Returns the pods that have never been Ready.

        Their ages stop while the API server is down, because a pod may have started since it last answered.
        """
        api = self._health.source("api").report()
        unheard_s = (api.age_s or 0) if api.state == "failing" else 0
        return starting_pods(self._cluster().pods.values(), self._clock.wall_s() - unheard_s)

    def report(self) -> StartupReport:
        pods, starting = self.tracker.started_pods(), self.starting()
        warnings = [
            f"{source.name}: {source.detail}" + (f"; {source.remedy}" if source.remedy else "")
            for source in self._health.reports()
            if (source.name in ("startup", "api_events") and source.state in ("absent", "failing"))
            or (source.name in ("api", "api_node") and source.state == "failing")
        ]
        stuck, not_stuck = [p for p in starting if p.stuck], [p for p in starting if not p.stuck]
        return StartupReport(pods, stuck, not_stuck, SliSummary.of(self.tracker.rule, pods), warnings)

    def start(self) -> None:
        self._source.ok(f"timing pods by the {self.tracker.rule} rule")
        threading.Thread(target=self._run, name="startup", daemon=True).start()

    def stop(self) -> None:
        """Tells the thread to stop, without waiting.

        A request can't be interrupted, and the thread is a daemon.
        """
        self._stopping.set()
        self._wake.set()
        self._save(math.inf)

    def step(self) -> None:
        """Records each started pod that has nothing left to wait for."""
        runtime = self._runtime()
        self.tracker.observed_runtime(runtime)
        for started in self.tracker.unrecorded():
            with self._guarded():
                self._settle(started, runtime)
        for pod in self.tracker.take_newly_ready():
            self.metrics.observe_ready(pod)
        if self._clock.monotonic_s() - self._expired_s >= _IDLE_TICK_S:
            self._expired_s = self._clock.monotonic_s()
            self.metrics.expire_workloads(self._cluster().pods.values())

    def _save(self, running_before_s: float) -> None:
        if self.stored:
            self.stored.save(self.tracker.take_unsaved(running_before_s))

    def _run(self) -> None:
        with self._guarded():
            self.restore()
        while not self._stopping.is_set():
            self._wake.clear()
            with self._guarded():
                self.step()
            if self._lookups:
                self._stopping.wait(_BUSY_TICK_S)  # not woken, so that a rollout's changes share a step
            else:
                self._wake.wait(_IDLE_TICK_S)

    def _observe(self, pod: ApiPod, listed: bool) -> None:
        with self._guarded():
            accepted = "startTime" in pod.status
            cached = frozenset() if accepted else cached_images(pod, self._runtime(), self._clock.wall_s())
            self.tracker.observed_pod_on_watch(pod, listed=listed, cached_images=cached)
        self._wake.set()

    def _settle(self, started: Unrecorded, runtime: RuntimeView) -> None:
        uid = started.pod.uid
        if uid not in self._lookups:
            self._lookups[uid] = PullLookup(self._clock, self._events, started)
        lookup = self._lookups[uid]
        runtime_is_behind = runtime.listed_s is not None and runtime.listed_s < started.running_s
        if not lookup.advance() or (
            runtime_is_behind and not started.exact and lookup.waited_s < RUNTIME_WAIT_S
        ):
            return
        del self._lookups[uid]
        for at_s in lookup.found.starts_s:
            self.tracker.record_image_started_pulling(uid, at_s)
        for at_s in lookup.found.finishes_s:
            self.tracker.record_image_finished_pulling(uid, at_s)
        if pod := self.tracker.record(uid, pulls_known=lookup.known):
            self.metrics.observe_started(pod)
            log.info("Observed pod startup duration %s", _log_fields(pod))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Reports an error in the block to the source, so that one pod can't stop the watch or the others."""
        try:
            yield
        except Exception as error:
            log.debug("startup failed", exc_info=True)
            self._source.failing(f"unexpected {error!r}")
        else:
            self._source.ok()


def _log_fields(pod: StartedPod) -> str:
    """Formats a pod's start with the keys of the kubelet's log line.

    Names of pods and namespaces can hold nothing that needs quoting.
    """
    fields = {
        "pod": f"{pod.pod_ref.namespace}/{pod.pod_ref.name}",
        "uid": pod.pod_ref.uid,
        "outcome": pod.outcome,
        "podStartSLOduration": pod.sli_s,
        "podStartE2EDuration": pod.total_s,
        "podCreationTimestamp": format_time(pod.created_s),
        "firstStartedPulling": pod.first_pull_started_s and format_precise_time(pod.first_pull_started_s),
        "lastFinishedPulling": pod.last_pull_finished_s and format_precise_time(pod.last_pull_finished_s),
        "observedRunningTime": format_precise_time(pod.running_s),
    }
    return " ".join(f"{key}={value}" for key, value in fields.items() if value is not None)
