"""Notices, explains, logs, counts and stores events, on a thread of its own so that no sample waits."""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace
from prometheus_client import Counter

from nodeagent.agent.frame import Frame
from nodeagent.errors import describe, one_line
from nodeagent.features.events import wording
from nodeagent.features.events.detector import Detector, News
from nodeagent.features.events.folding import Folding
from nodeagent.features.events.gaps import GapWatch
from nodeagent.features.events.incident import Incident, Past
from nodeagent.features.events.model import TYPES, Event
from nodeagent.features.events.past import read_past
from nodeagent.features.events.processes import ProcessReader
from nodeagent.features.events.reader import store_event
from nodeagent.features.events.trend import LOOKBACK_S
from nodeagent.features.history.reader import Recording, RecordingError
from nodeagent.features.pods.reader import OomCounts
from nodeagent.model.cluster import ApiPod
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.times import format_time
from nodeagent.sources.host import HostRoot
from nodeagent.sources.oom_log import LoggedKill, OomLog

log = logging.getLogger(__name__)

T = TypeVar("T")

_MOST_SNAPSHOTS_WAITING = 3
_MOST_NEWS_WAITING = 10_000
_STOP_WAIT_S = 2
_HURRY_AFTER_S = 30  # of looking up trends in one pass; the rest of its events go without


class EventMonitor:
    """A Service, a PodListener and a Snapshot listener. The listeners only hand their news over."""

    def __init__(self, frame: Frame, own_log: OomLog | None) -> None:
        self.source = frame.health.source("events")
        self._frame, self._clock, self._own_log = frame, frame.clock, own_log
        self._node = frame.sampler.latest_or_empty().node.name
        self._started_s = frame.clock.wall_s()
        self._ooms = frame.offered(OomCounts) or OomCounts()
        self._recording = frame.offered(Recording)
        self._counter = Counter(
            "nodeagent_events_total", "Incidents that the agent noticed.", ["type"], registry=frame.registry
        )
        for event_type in TYPES:
            self._counter.labels(event_type)
        self._samples: deque[News] = deque(maxlen=_MOST_SNAPSHOTS_WAITING)
        self._changed_pods: deque[ApiPod] = deque(maxlen=_MOST_NEWS_WAITING)
        self._logged_kills: deque[LoggedKill] = deque(maxlen=_MOST_NEWS_WAITING)
        self._folding = Folding()
        self._detector: Detector | None = None
        self._working = threading.Lock()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="events", daemon=True)

    def pods_listed(self, pods: Sequence[ApiPod]) -> None:
        self._changed_pods.extend(pods)

    def pod_changed(self, pod: ApiPod) -> None:
        self._changed_pods.append(pod)

    def pod_deleted(self, pod: ApiPod) -> None:
        self._changed_pods.append(pod)

    def snapshot_taken(self, snapshot: Snapshot) -> None:
        self._logged_kills.extend(self._own_log.take() if self._own_log else self._ooms.victims)
        self._samples.append(News(snapshot, oom_counts=self._ooms.latest))
        self._wake.set()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(_STOP_WAIT_S)

    def step(self) -> None:
        """Deals with the Snapshots that are waiting. A failure marks the source."""
        with self._working, self.source.guarded():
            self._detector = detector = self._detector or self._resume()
            while self._samples:
                news = self._samples.popleft()._replace(
                    changed_pods=_drained(self._changed_pods), logged_kills=_drained(self._logged_kills)
                )
                self._report(detector.update(news))
                self.source.ok("logged, counted and recorded" if self._recording else "logged and counted")

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            self.step()
            if not self._stopping.is_set():
                self._wake.wait()
        self.step()
        with self._working, self.source.guarded():
            self._report(self._detector.finish() if self._detector else (), is_last=True)

    def _resume(self) -> Detector:
        # With nothing to compare with, what happened earlier may have been reported already.
        past, gaps, node = Past(horizon_s=self._started_s), None, self._frame.settings.node
        if self._recording:
            try:
                past, recent = read_past(self._recording, self._started_s)
            except RecordingError as error:
                log.warning("events from before the agent started are not caught up: %s", describe(error))
            else:
                boot_s = self._clock.wall_s() - self._clock.monotonic_s()
                for event in recent:
                    self._folding.remember(event, event.time_s - boot_s)
            gaps = GapWatch(past, self._recording, node.interval_s)
        return Detector(past, ProcessReader(HostRoot(node.host_root), self._frame.collector.hierarchy), gaps)

    def _report(self, noticed: Iterable[Incident], is_last: bool = False) -> None:
        incidents: list[Incident] = []
        try:
            incidents.extend(noticed)
        finally:  # if one watch fails, what the others have noticed is still reported
            began_s = self._clock.monotonic_s()
            incidents.sort(key=lambda incident: incident.event.time_s)
            for incident in incidents:
                self._counter.labels(incident.event.type).inc(incident.event.count)
            for incident in self._folding.pass_on(incidents, began_s, is_last):
                self._publish(self._finished(incident, self._clock.monotonic_s() - began_s))

    def _finished(self, incident: Incident, busy_s: float) -> Event:
        event = incident.event
        has_time = busy_s < (_STOP_WAIT_S / 2 if self._stopping.is_set() else _HURRY_AFTER_S)
        if incident.explain and self._recording and has_time:
            try:
                event = incident.explain(event, self._lookback)
            except RecordingError as error:
                log.warning("an event has no trend: %s", describe(error))
        repeats = None
        if event.count > 1:
            first_s, where = incident.folded or (event.time_s, "")
            during = f" in {wording.span(event.time_s - first_s)}" if event.time_s >= first_s + 1 else ""
            repeats = f"the last of {event.count}{where}{during}"
        return replace(event, node=self._node, message=wording.clauses(event.message, repeats))

    def _lookback(self, uid: str, until_s: float) -> Iterable[Snapshot]:
        return self._recording.snapshots(until_s - LOOKBACK_S, until_s, uid) if self._recording else ()

    def _publish(self, event: Event) -> None:
        # It is no warning, because those are the agent's own problems, which `nodeagent check` lists.
        log.info("event %s %s %s", format_time(event.time_s), event.type, one_line(event.description))
        if self._recording:
            store_event(self._recording, event)


def _drained(waiting: deque[T]) -> list[T]:
    return [waiting.popleft() for _ in range(len(waiting))]
