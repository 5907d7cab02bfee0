"""Words the gaps in the recording, and notices each as it ends."""

from collections.abc import Iterator

from nodeagent.features.events import wording
from nodeagent.features.events.incident import Incident, Past
from nodeagent.features.events.model import GAP, Event, Evidence
from nodeagent.features.history.model import Gap
from nodeagent.features.history.reader import Recording
from nodeagent.model.snapshot import Snapshot


def gap_event(gap: Gap, cause: str | None = None, key: str | None = None) -> Event:
    message = wording.clauses(f"no samples for {wording.span(gap.end_s - gap.start_s)}", cause)
    return Event(
        gap.start_s, GAP, message, evidence=Evidence(end_s=gap.end_s), covers={key: 1} if key else {}
    )


class GapWatch:
    def __init__(self, past: Past, recording: Recording, interval_s: float) -> None:
        self._recording, self._interval_s = recording, interval_s
        self._last_s = past.last.time_s if past.last else None
        self._last_monotonic_s: float | None = None  # of this run
        self._noted = past.noted

    def update(self, snapshot: Snapshot) -> Iterator[Incident]:
        last_s, last_monotonic_s = self._last_s, self._last_monotonic_s
        self._last_s, self._last_monotonic_s = snapshot.time_s, snapshot.monotonic_s
        if last_s is None or snapshot.time_s - last_s <= 2 * self._interval_s:
            return
        for gap in self._recording.gaps(last_s, snapshot.time_s):
            # An agent that is killed before its first write leaves the same gap open.
            if (key := f"{GAP}/{gap.start_s:.0f}") not in self._noted:
                # No two are alike: a query finds each gap in the samples, so folding would hide none.
                yield Incident(gap_event(gap, _cause(gap, snapshot, last_monotonic_s), key), alike=key)


def _cause(gap: Gap, snapshot: Snapshot, last_monotonic_s: float | None) -> str:
    if last_monotonic_s is None:
        has_rebooted = (snapshot.node.boot_s or 0) > gap.start_s
        return "the node restarted" if has_rebooted else "the agent was not running"
    if snapshot.monotonic_s - last_monotonic_s < (gap.end_s - gap.start_s) / 2:
        return "the clock was set forward, or the node was suspended"
    return "the agent was stalled, or could not read the node"
