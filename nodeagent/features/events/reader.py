"""The events in a recording. Other features may import this module."""

from collections.abc import Iterator

import msgspec

from nodeagent.features.events.model import Event
from nodeagent.features.history.reader import Recording

_decode = msgspec.json.Decoder(Event).decode


def store_event(recording: Recording, event: Event) -> None:
    recording.add_note("events", event.time_s, msgspec.json.encode(event))


def stored_events(recording: Recording, since_s: float, until_s: float) -> Iterator[Event | None]:
    """Yields the events of a range in the order in which they were stored, and None for an unreadable one."""
    for _, payload in recording.notes("events", since_s, until_s):
        try:
            yield _decode(payload)
        except (msgspec.DecodeError, UnicodeError):
            yield None


def recorded_events(recording: Recording, since_s: float, until_s: float) -> Iterator[Event]:
    """Yields the readable events of a range. One that was caught up comes later than its time."""
    return (event for event in stored_events(recording, since_s, until_s) if event)
