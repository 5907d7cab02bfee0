"""Events, and the body of /api/v1/events. The recording stores an Event by its fields' names."""

from collections.abc import Mapping, Sequence

from nodeagent.model.value import Value

OOM_KILLED = "OOMKilled"
EVICTED = "Evicted"
RESTARTED = "Restarted"
STORAGE_NEAR_LIMIT = "StorageNearLimit"
FILESYSTEM_NEAR_FULL = "FilesystemNearFull"
GAP = "Gap"
TYPES = (OOM_KILLED, EVICTED, RESTARTED, STORAGE_NEAR_LIMIT, FILESYSTEM_NEAR_FULL, GAP)

DEFAULT_SINCE = "24h"
DEFAULT_LIMIT = 1000
MAX_LIMIT = 10_000


def parse_types(text: str) -> list[str]:
    """Reads a list of types with commas, in any letter case. Raises ValueError."""
    known = {name.lower(): name for name in TYPES}
    try:
        return [known[name.strip().lower()] for name in text.split(",")]
    except KeyError as error:
        raise ValueError(f"{error.args[0][:80]!r} is not one of {', '.join(TYPES)}") from None


class Evidence(Value, frozen=True, array_like=False):
    """The figures behind an event's message."""

    used_bytes: int | None = None
    limit_bytes: int | None = None
    growth_bytes_per_s: int | None = None
    growth_s: float | None = None  # how long it grew
    process: str | None = None
    pid: int | None = None
    process_source: str | None = None  # kernel_log, or largest_seen
    volume: str | None = None
    path: str | None = None  # as the container saw it
    mount_point: str | None = None
    exit_code: int | None = None
    reason: str | None = None
    restart_count: int | None = None
    end_s: float | None = None  # of a gap


class Event(Value, frozen=True, array_like=False):
    time_s: float
    type: str  # one of TYPES, or one that a later version added
    message: str
    node: str = ""
    namespace: str = ""
    pod: str = ""
    container: str = ""
    uid: str | None = None
    count: int = 1  # the incidents that it stands for
    evidence: Evidence = Evidence()
    # What was reported of each container run, pod or filesystem, so that a restarted agent repeats nothing.
    covers: Mapping[str, int] = {}

    @property
    def subject(self) -> str:
        """Returns `shop/api app`, or less. A volume is the whole pod's, and the message names it."""
        pod = f"{self.namespace}/{self.pod}" if self.pod else ""
        return f"{pod} {self.container}" if self.container and not self.evidence.volume else pod

    @property
    def description(self) -> str:
        """Returns the event's line, after its time and its type."""
        return f"{self.subject}: {self.message}" if self.pod else self.message


class EventReport(Value, frozen=True):
    node: str
    since_s: float
    until_s: float
    events: Sequence[Event]  # oldest first
    omitted: int = 0  # older events of the range, beyond the limit
    warnings: Sequence[str] = ()  # why events may be missing
