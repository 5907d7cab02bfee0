"""Notices evictions in pods' statuses, and reads the kubelet's message for their cause."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from nodeagent.features.events import wording
from nodeagent.features.events.allotments import Allotment, Fill, StorageStory
from nodeagent.features.events.endings import PodName, endings_in_status, time_of
from nodeagent.features.events.incident import Incident, Lookback, Past
from nodeagent.features.events.memory import memory_trend
from nodeagent.features.events.model import EVICTED, Event, Evidence
from nodeagent.features.events.run_events import pod_event
from nodeagent.model.cluster import ApiPod, Manifest
from nodeagent.model.resources import parse_quantity
from nodeagent.model.snapshot import Snapshot

# The messages of pkg/kubelet/eviction/helpers.go.
_EMPTY_DIR = re.compile(r'Usage of EmptyDir volume "(?P<name>[^"]+)" exceeds the limit "(?P<limit>[^"]+)"')
_CONTAINER = re.compile(
    r'Container (?P<name>\S+) exceeded its local ephemeral storage limit "(?P<limit>[^"]+)"'
)
_POD = re.compile(r"exceeds the total limit of containers (?P<name>)(?P<limit>\S+)\.")
_NODE_LOW = re.compile(r"The node was low on resource: ([\w-]+)\.")
_CONSUMER = re.compile(r"Container (\S+) was using (\S+), request is (\S+),")
_REFUSED = re.compile(r"The node had condition: \[?([\w ]+)")
_DISRUPTIONS = {
    "EvictionByEvictionAPI": "through the Eviction API, as by a drain or an autoscaler",
    "DeletionByTaintManager": "it doesn't tolerate a NoExecute taint of the node",
    "PreemptionByScheduler": "the scheduler preempted it for a pod of higher priority",
}
_TIDY_FROM_PODS = 2000


class EvictionWatch:
    def __init__(self, past: Past, last_fill: Callable[[str, Allotment], Fill | None]) -> None:
        self._noted, self._horizon_s = past.noted, past.horizon_s
        self._last_fill = last_fill
        self._reported: dict[str, None] = {}  # the API's UIDs, oldest first
        self._tidy_from = _TIDY_FROM_PODS

    def update(self, snapshot: Snapshot, changed: Iterable[ApiPod]) -> Iterator[Incident]:
        self._horizon_s = min(self._horizon_s, snapshot.time_s)  # the clock may have been set back
        for pod in changed:
            key = f"{EVICTED}/{pod.uid}"
            if pod.uid in self._reported or not _is_evicted(pod):
                continue
            self._reported[pod.uid] = None
            time_s = min(_evicted_s(pod) or snapshot.time_s, snapshot.time_s)
            if key not in self._noted and time_s >= self._horizon_s:
                event = pod_event(PodName(pod.local_uid, pod.namespace, pod.name), EVICTED, time_s, "")
                yield self._incident(pod, replace(event, covers={key: 1}))
        if len(self._reported) > self._tidy_from:
            # An evicted pod stays in the API until someone deletes it, and every list brings it again.
            kept = {pod.uid for pod in snapshot.cluster.pods.values()}.union(list(self._reported)[-500:])
            self._reported = {uid: None for uid in self._reported if uid in kept}
            self._tidy_from = len(self._reported) + _TIDY_FROM_PODS

    def _incident(self, pod: ApiPod, event: Event) -> Incident:
        if pod.status.get("reason") != EVICTED:
            reason = _disruption(pod)["reason"]
            return Incident(replace(event, message=_DISRUPTIONS[reason], evidence=Evidence(reason=reason)))
        said = str(pod.status.get("message") or "the kubelet gave no cause")
        if over := _limit_exceeded(said):
            allotment, limit_bytes = over
            fill = self._last_fill(pod.local_uid, allotment)
            story = StorageStory(allotment, limit_bytes, pod, fill, has_ended=True)
            return Incident(story.tell(event), story.explain)
        if low := _NODE_LOW.search(said):
            return _for_node_pressure(pod, event, low[1], said)
        if refused := _REFUSED.search(said):
            # A controller replaces such a pod at once, and the next is refused too.
            message = f"the kubelet refused it, because the node had {wording.quoted(refused[1])}"
            return Incident(replace(event, message=message), alike=f"{pod.namespace}/{pod.workload}")
        return Incident(replace(event, message=wording.quoted(said)))


def _for_node_pressure(pod: ApiPod, event: Event, resource: str, said: str) -> Incident:
    cause = f"the node was low on {resource}"
    if resource == "ephemeral-storage":
        story = StorageStory(Allotment("pod"), None, pod, None, has_ended=True, preface=cause)
        return Incident(story.tell(event), story.explain)
    if resource != "memory":
        return Incident(replace(event, message=cause))
    consumers = [(_bytes(used) or 0, name, asked) for name, used, asked in _CONSUMER.findall(said)]
    if consumers:
        used_bytes, name, asked = max(consumers)
        cause += f"; it used {wording.size(used_bytes)} and requested {wording.quoted(asked)}"
        event = replace(event, container=wording.quoted(name))

    def explain(event: Event, lookback: Lookback) -> Event:
        trend, evidence = memory_trend(event, lookback, None)
        return replace(event, message=wording.clauses(cause, trend), evidence=evidence)

    return Incident(replace(event, message=cause), explain)


def _limit_exceeded(said: str) -> tuple[Allotment, int] | None:
    for allotment, pattern in (
        (Allotment("emptydir"), _EMPTY_DIR),
        (Allotment("container"), _CONTAINER),
        (Allotment("pod"), _POD),
    ):
        if (found := pattern.search(said)) and (limit_bytes := _bytes(found["limit"])):
            return allotment._replace(name=wording.quoted(found["name"])), limit_bytes
    return None


def _bytes(quantity: str) -> int | None:
    with suppress(ValueError):
        return int(parse_quantity(quantity))
    return None


def _disruption(pod: ApiPod) -> Manifest:
    conditions = pod.status.get("conditions") or ()
    targets = (each for each in conditions if each.get("type") == "DisruptionTarget")
    return next((each for each in targets if each.get("status") == "True"), {})


def _is_evicted(pod: ApiPod) -> bool:
    # The condition is set first, and the deletion may then not happen.
    is_disrupted = "deletionTimestamp" in pod.metadata and _disruption(pod).get("reason") in _DISRUPTIONS
    return is_disrupted or pod.status.get("reason") == EVICTED


def _evicted_s(pod: ApiPod) -> float | None:
    """Returns the best time that the status gives, or None for a pod that is being stopped right now."""
    if disrupted_s := time_of(_disruption(pod), "lastTransitionTime"):
        return disrupted_s
    if not pod.is_terminal:
        return None
    ends_s = [ending.ended_s for ending in endings_in_status(pod) if ending.restart_count is None]
    changes_s = [time_of(each, "lastTransitionTime") for each in pod.status.get("conditions") or ()]
    beginnings_s = [time_of(pod.status, "startTime"), time_of(pod.metadata, "creationTimestamp")]
    return max(filter(None, [*ends_s, *changes_s, *beginnings_s]), default=None)
