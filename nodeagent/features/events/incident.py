"""Something that has just been noticed, before its evidence has been looked up."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from nodeagent.features.events.model import Event
from nodeagent.features.events.trend import Point
from nodeagent.model.snapshot import Snapshot

# Gives the recorded Snapshots of a pod, by its UID, from the hour before a moment.
Lookback = Callable[[str, float], Iterable[Snapshot]]


class Incident(NamedTuple):
    event: Event  # whole enough to be stored as it is
    # Adds what the recording knows. It is costly, so it is called only for an incident that is not folded.
    explain: Callable[[Event, Lookback], Event] | None = None
    alike: str | None = None  # repeats are folded by this, or else by their pod and container
    folded: tuple[float, str] | None = None  # the time of the first that it stands for, and where they were


class Noted(NamedTuple):
    number: int  # of a run's kills, or a latch's level
    time_s: float


class Past(NamedTuple):
    """What earlier runs of the agent have left in the recording."""

    horizon_s: float  # whatever happened before this is not caught up
    noted: Mapping[str, Noted] = {}  # by the keys of Event.covers
    last: Snapshot | None = None


def add_point(points: list[Point], time_s: float, size_bytes: int | None) -> None:
    """Adds a figure, unless it is unknown or was not measured again."""
    if size_bytes is None:
        return
    # The recording rounds a figure's age, so one measurement can come with times that differ a little.
    is_the_same = bool(points) and size_bytes == points[-1].size_bytes and time_s < points[-1].time_s + 1
    if not is_the_same and (not points or time_s > points[-1].time_s):
        points.append(Point(time_s, size_bytes))
