"""Answers a question about the events in a recording, in bounded memory."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.events import wording
from nodeagent.features.events.gaps import gap_event
from nodeagent.features.events.model import DEFAULT_LIMIT, GAP, Event, EventReport
from nodeagent.features.events.reader import stored_events
from nodeagent.features.history.model import Gap
from nodeagent.features.history.reader import NoDataError, Recording, named
from nodeagent.model.times import format_time

_NOTES_BETWEEN_PAUSES = 100
_SEARCHED_AT_ONCE_S = 4 * 3600
_UNRECORDED_FROM_S = 120


class EventQuery(NamedTuple):
    since_s: float
    until_s: float
    namespace: str | None = None
    pod: str | None = None
    types: Sequence[str] = ()  # all, if it is empty
    limit: int = DEFAULT_LIMIT

    def includes(self, event: Event) -> bool:
        is_of_pod = self.namespace in (None, event.namespace) and self.pod in (None, event.pod)
        return is_of_pod and (not self.types or event.type in self.types)


class EventSearch:
    """Keeps the newest events that a query includes. It raises NoDataError and RecordingError."""

    def __init__(self, recording: Recording, query: EventQuery) -> None:
        self._recording, self._query = recording, query
        self._newest: list[tuple[float, int, Event]] = []  # a heap
        self._found = self._unreadable = self._left_out_gaps = 0
        self._left_out_s = 0.0
        self._has_pod = False
        self._edge_warnings: list[str] = []

    def steps(self) -> Iterator[None]:
        """Does the work, and yields whenever it could pause."""
        query, stored_gaps = self._query, {}
        for number, event in enumerate(stored_events(self._recording, query.since_s, query.until_s), 1):
            if event is None:
                self._unreadable += 1
            elif event.type == GAP:
                stored_gaps[round(event.time_s)] = event
            else:
                self._add(event)
            if number % _NOTES_BETWEEN_PAUSES == 0:
                yield
        # No agent saw the gaps that a full disk or a damaged block left. Others began before the range.
        for gap in self._gaps():
            if gap:
                stored = stored_gaps.pop(round(gap.start_s), None) or self._stored_gap(gap)
                self._add_gap(self._as_found(gap, stored))
            yield
        for event in stored_gaps.values():  # the samples around these have been deleted
            self._add_gap(event)
        self._check_edges()
        if query.pod and not self._has_pod:
            yield from self._require_pod(query.namespace or "", query.pod)

    def report(self, warnings: Sequence[str] = ()) -> EventReport:
        """Returns what `steps` found."""
        own = [*self._edge_warnings]
        if self._left_out_gaps:
            missing = wording.span(self._left_out_s)
            own.append(f"{missing} of this range were not recorded; `events --type Gap` says when")
        if self._unreadable:
            own.append(f"{self._unreadable} of the stored events can't be read by this version")
        query, events = self._query, [event for *_, event in sorted(self._newest)]
        omitted = self._found - len(events)
        return EventReport(
            self._recording.node, query.since_s, query.until_s, events, omitted, [*own, *warnings]
        )

    def _add(self, event: Event) -> None:
        self._has_pod |= (event.namespace, event.pod) == (self._query.namespace, self._query.pod)
        if self._query.includes(event):
            self._found += 1
            push = heapq.heappush if self._found <= self._query.limit else heapq.heappushpop
            push(self._newest, (event.time_s, self._found, replace(event, covers={})))

    def _add_gap(self, event: Event) -> None:
        self._add(event)
        if not self._query.includes(event):
            end_s = min(event.evidence.end_s or event.time_s, self._query.until_s)
            self._left_out_gaps += 1
            self._left_out_s += end_s - max(event.time_s, self._query.since_s)

    def _as_found(self, gap: Gap, stored: Event | None) -> Event:
        """Gives a gap its stored cause. It is longer than stored if the agent died before it next wrote."""
        cause = stored.message.partition("; ")[2] if stored else None
        return replace(gap_event(gap, cause), node=self._recording.node)

    def _stored_gap(self, gap: Gap) -> Event | None:
        if gap.start_s >= self._query.since_s:
            return None
        stored = stored_events(self._recording, gap.start_s - 0.001, gap.start_s + 0.001)
        return next((event for event in stored if event and event.type == GAP), None)

    def _gaps(self) -> Iterator[Gap | None]:
        """Yields each gap once, and None after each stretch that was searched."""
        recording, last_start_s = self._recording, None
        since_s: float | None = self._query.since_s
        while since_s is not None and since_s < self._query.until_s:
            until_s = min(since_s + _SEARCHED_AT_ONCE_S, self._query.until_s)
            for gap in recording.gaps(since_s, until_s):
                if last_start_s is None or gap.start_s > last_start_s:
                    last_start_s = gap.start_s
                    yield gap
            yield None
            _, next_block_s = recording.timeline.nearest(until_s, until_s)
            since_s = next_block_s and max(until_s, next_block_s - 1)

    def _check_edges(self) -> None:
        """Says so if a part of the range, or all of it, lies outside the recording."""
        recording, query = self._recording, self._query
        first_s, last_s = recording.timeline.nearest(0, 0)[1], recording.last_s()
        is_outside = not first_s or not last_s or query.until_s < first_s
        if last_s and query.since_s > last_s + _UNRECORDED_FROM_S:  # unless the clock was set back
            is_outside = is_outside or not any(recording.timeline.spans(query.since_s, query.until_s))
        if is_outside and not (self._found or self._left_out_gaps):
            raise recording.no_data(query.since_s, query.until_s)
        if first_s and query.since_s < first_s - _UNRECORDED_FROM_S:
            self._edge_warnings.append(f"the recording's samples begin at {format_time(first_s)}")

    def _require_pod(self, namespace: str, name: str) -> Iterator[None]:
        """Tells a pod without events from one that was never here."""
        for pod in self._recording.pods(self._query.since_s, self._query.until_s, named(namespace, name)):
            if pod:
                return
            yield
        since, until = format_time(self._query.since_s), format_time(self._query.until_s)
        raise NoDataError(
            f"{self._recording.node} recorded no pod {namespace}/{name} from {since} to {until}"
        )
