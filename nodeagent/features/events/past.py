"""Reads what earlier runs of the agent recorded, so that this one catches up and repeats nothing."""

import math
from collections import deque
from contextlib import suppress

from nodeagent.features.events.folding import BURST_OF_TYPE, EVERY_S_OF_TYPE
from nodeagent.features.events.incident import Noted, Past
from nodeagent.features.events.model import Event
from nodeagent.features.events.reader import recorded_events
from nodeagent.features.history.reader import NoDataError, Recording

_FIRST_CATCH_UP_S = 86400
_MOST_KEYS = 20_000
_MOST_RECENT = 2000


def read_past(recording: Recording, started_s: float) -> tuple[Past, list[Event]]:
    """Returns the Past, and the events that still count against a burst. Raises RecordingError."""
    last_s, _ = recording.timeline.nearest(started_s, started_s)
    _, first_s = recording.timeline.nearest(0, 0)
    # Events outlast samples, so whatever was reported since the first sample is still there to compare with.
    horizon_s = first_s if first_s and last_s else started_s - _FIRST_CATCH_UP_S
    noted: dict[str, Noted] = {}
    recent: deque[Event] = deque(maxlen=_MOST_RECENT)
    for event in recorded_events(recording, 0, math.inf):
        for key, count in event.covers.items():
            noted.pop(key, None)
            noted[key] = Noted(count, event.time_s)
        if len(noted) > 2 * _MOST_KEYS:
            noted = dict(list(noted.items())[-_MOST_KEYS:])
        if started_s - BURST_OF_TYPE * EVERY_S_OF_TYPE <= event.time_s <= started_s:
            recent.append(event)
    last = None
    with suppress(NoDataError):  # its block is damaged
        last = recording.moment_at(last_s).snapshot if last_s else None
    return Past(horizon_s, noted, last), sorted(recent, key=lambda event: event.time_s)
