"""Adds to an event how the memory of its container, or else of its pod, had grown."""

from msgspec.structs import replace

from nodeagent.features.events import wording
from nodeagent.features.events.incident import Lookback, add_point
from nodeagent.features.events.model import Event, Evidence
from nodeagent.features.events.trend import LOOKBACK_S, Point, final_rise, until_peak
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import Snapshot

# A counter shows a kill only afterwards, when the memory has been freed.
_PEAK_WITHIN_S = 15


def memory_trend(event: Event, lookback: Lookback, container_id: str | None) -> tuple[str | None, Evidence]:
    """Returns a clause for the message, and the event's evidence with the figures."""
    points: list[Point] = []
    for snapshot in lookback(event.uid or "", event.time_s):
        if (cgroup := _cgroup(snapshot, event, container_id)) and (memory := cgroup.memory):
            # The kernel takes the page cache back before it kills, so that is no part of the growth.
            held = None if memory.rss_bytes is None else memory.rss_bytes + (memory.tmpfs_bytes or 0)
            add_point(points, cgroup.time_s, held)
    if not (series := until_peak(points, _PEAK_WITHIN_S)):
        return None, event.evidence
    evidence = replace(event.evidence, used_bytes=series[-1].size_bytes)
    age_s = event.time_s - points[-1].time_s
    last_seen = f"was at {wording.size(series[-1].size_bytes)} {wording.span(max(age_s, 1))} before"
    if not (rise := final_rise(series)):
        return last_seen, evidence
    # A slow rise that was far from the limit is not the cause: a spike is, or the agent was down.
    reach_bytes = series[-1].size_bytes + rise.bytes_per_s * min(age_s + _PEAK_WITHIN_S, LOOKBACK_S)
    is_far = age_s > 60 or reach_bytes < 0.7 * (evidence.limit_bytes or 0)
    return wording.clauses(str(rise), last_seen if is_far else None), rise.added_to(evidence)


def _cgroup(snapshot: Snapshot, event: Event, container_id: str | None) -> CgroupSample | None:
    for pod in snapshot.pods:
        if pod.uid == event.uid:
            if not (container_id or event.container):
                return pod.cgroup
            for container in pod.containers:
                if container.id == container_id if container_id else container.name == event.container:
                    return container.cgroup
    return None
