"""The short answers that let one page cover a whole cluster."""

from collections.abc import Sequence

from nodeagent.features.disk.model import FilesystemUse, OwnerUse
from nodeagent.features.events.model import Event
from nodeagent.features.pods.model import Use
from nodeagent.model.value import Value

MOST_EVENTS = 50
MOST_FILLING = 10
MOST_MATCHES = 50


class Overview(Value, frozen=True):
    """A node in a few figures, with what needs attention on it. A part that is None can't be read."""

    node: str
    problems: Sequence[str]  # the parts that failed, and the sources that fail
    use: Use | None = None
    pods: int | None = None
    filesystems: Sequence[FilesystemUse] | None = None
    filling: Sequence[OwnerUse] | None = None  # soonest at its limit first
    events: Sequence[Event] | None = None  # the newest, oldest first
    omitted_events: int | None = None
    notes: Sequence[str] = ()  # why parts or events are missing, where that is no fault


class Match(Value, frozen=True):
    namespace: str
    name: str
    is_present: bool  # at the end of the range


class Matches(Value, frozen=True):
    node: str
    pods: Sequence[Match]
    omitted: int
    problems: Sequence[str]  # why pods may be missing
