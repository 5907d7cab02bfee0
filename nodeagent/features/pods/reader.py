"""What the pods feature offers to the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodeagent.features.pods.model import OomCount
from nodeagent.sources.oom_log import LoggedKill


@dataclass
class OomCounts:
    """The OOM kills as of the Snapshot that a later feature's listener is being given."""

    latest: Mapping[str, OomCount] = field(default_factory=dict)  # by pod UID
    victims: Sequence[LoggedKill] = ()  # what the kernel logged since the Snapshot before
