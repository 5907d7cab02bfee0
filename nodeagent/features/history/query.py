"""Answers a request for a history, for the route and for a copied recording alike."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from nodeagent.errors import InputError
from nodeagent.features.events.model import GAP, Event
from nodeagent.features.events.reader import recorded_events
from nodeagent.features.history.blocks import Accept
from nodeagent.features.history.layouts import NODE_KEY
from nodeagent.features.history.model import History, Point
from nodeagent.features.history.reader import NoDataError, Recording, named
from nodeagent.features.history.series import points
from nodeagent.model.times import format_time

MOST_POINTS = 20_000  # a day of 5 s samples fits
MOST_EVENTS = 200
_DAY_S = 86400
LONGEST_RANGE_S = 400 * _DAY_S
_STEPS_S = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, _DAY_S)


class HistoryQuery(NamedTuple):
    since_s: float
    until_s: float
    step_s: float | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None


def check_range(since_s: float, until_s: float) -> None:
    """Raises InputError for a range that is backwards or too long."""
    if since_s > until_s:
        raise InputError("since: it is after the end")
    if until_s - since_s > LONGEST_RANGE_S:
        raise InputError(f"since: the range may be at most {LONGEST_RANGE_S // _DAY_S} days")


def checked_step_s(query: HistoryQuery, usual_points: int = 1500) -> float:
    """Returns the step, by default the first that gives at most `usual_points`. Raises InputError."""
    check_range(query.since_s, query.until_s)
    range_s = query.until_s - query.since_s
    if query.step_s is None:
        return next((step_s for step_s in _STEPS_S if range_s / step_s <= usual_points), _DAY_S)
    if range_s / query.step_s > MOST_POINTS:
        raise InputError(
            f"step: the range has more than {MOST_POINTS} steps of {query.step_s:g}s; "
            f"give a step of at least {math.ceil(range_s / MOST_POINTS)}s, or a shorter range"
        )
    return query.step_s


def read_history(recording: Recording, query: HistoryQuery) -> tuple[History, Iterator[Point | None]]:
    """Returns the history without points, and its points with a None wherever the work can pause.

    Raises InputError, NoDataError and RecordingError.
    """
    step_s, (since_s, until_s, _, namespace, pod, container) = checked_step_s(query), query
    accept: Accept = named(namespace, pod) if namespace and pod else lambda subject: subject.key == NODE_KEY
    # It starts a little early, so that the first point has rates.
    blocks = recording.timeline.blocks(since_s - 60, until_s, accept, prefers_minutes=step_s % 60 == 0)
    series = points(blocks, since_s, until_s, step_s, container)
    if (first := next(filter(None, series), None)) is None:
        raise _no_data(recording, query, accept)
    gaps, (events, omitted) = recording.gaps(since_s, until_s), _newest_events(recording, query)
    head = History(
        recording.node, since_s, until_s, step_s, gaps, namespace, pod, container, events, omitted or None
    )
    return head, chain([first], series)


def _newest_events(recording: Recording, query: HistoryQuery) -> tuple[list[Event], int]:
    """Returns the newest events of what is asked about, and how many more there are."""
    newest: deque[Event] = deque(maxlen=MOST_EVENTS)
    count = 0
    for event in recorded_events(recording, query.since_s, query.until_s):
        is_of_pod = (event.namespace, event.pod) == (query.namespace, query.pod)
        is_of_container = not query.container or event.container in ("", query.container)
        if event.type != GAP and (not query.pod or (is_of_pod and is_of_container)):
            newest.append(event)
            count += 1
    return sorted(newest, key=lambda event: event.time_s), count - len(newest)


def _no_data(recording: Recording, query: HistoryQuery, accept: Accept) -> NoDataError:
    if not query.pod:
        return recording.no_data(query.since_s, query.until_s)
    pod, containers = f"{query.namespace}/{query.pod}", set()
    before_s, after_s = -math.inf, math.inf
    for block in recording.timeline.blocks(0, math.inf, accept, prefers_minutes=True):
        for run in block.runs:
            containers |= {each.name for each in run.subject.layout.containers}
            for time_s in block.times_s[run.first : run.first + run.count]:
                before_s = max(before_s, time_s) if time_s < query.since_s else before_s
                after_s = min(after_s, time_s) if time_s > query.until_s else after_s
    if containers and query.container and query.container not in containers:
        return NoDataError(
            f"{pod} has no container {query.container}; it has {', '.join(sorted(containers))}"
        )
    nearest = [format_time(time_s) for time_s in (before_s, after_s) if math.isfinite(time_s)]
    if not (nearest or containers):
        return NoDataError(f"the pod {pod} is not in the recording")
    what = f"{pod} has no samples from {format_time(query.since_s)} to {format_time(query.until_s)}"
    return NoDataError(f"{what}; the nearest data is at {' and '.join(nearest)}" if nearest else what)
