"""The one thread that reads the node. It swaps each Snapshot in whole."""

import logging
import math
import threading
from collections.abc import Callable

from nodeagent.clock import Clock
from nodeagent.errors import NodeAgentError, describe
from nodeagent.model.snapshot import Snapshot
from nodeagent.sources.read_errors import shortage_remedy
from nodeagent.telemetry.health import Source

log = logging.getLogger(__name__)

SnapshotListener = Callable[[Snapshot], None]

# A pass may be this late before the agent calls itself unhealthy. The floor spares short intervals.
_LATE_AFTER_INTERVALS = 3
_LATE_AFTER_AT_LEAST_S = 5


class NoSampleError(NodeAgentError):
    """Every pass so far has failed, so there is nothing to answer with."""


class Sampler:
    def __init__(
        self,
        collect: Callable[[], Snapshot],
        first: Snapshot,
        interval_s: float,
        source: Source,
        clock: Clock,
    ) -> None:
        """Takes an empty Snapshot as `first`, which stands in until the first pass has been tried."""
        self._collect = collect
        self._latest = first
        self._has_sampled = False
        self._failure: str | None = None  # why there has been no sample yet
        self._interval_s = interval_s
        self._source = source
        self._clock = clock
        self._listeners: list[tuple[SnapshotListener, Source]] = []
        self._stopping = threading.Event()

    def latest(self) -> Snapshot:
        """Returns the last Snapshot. Raises NoSampleError if every pass so far has failed."""
        if self._failure:
            raise NoSampleError(self._failure)
        return self._latest

    def latest_or_empty(self) -> Snapshot:
        """Returns the last Snapshot or else the empty one, for a view that shows the sampler's health too."""
        return self._latest

    def subscribe(self, listener: SnapshotListener, source: Source) -> None:
        """Calls `listener` with each Snapshot, on the sampler's thread. Its errors mark `source`.

        It is called before the Snapshot is served, so that what it derives is ready by then. A route must
        therefore pick, from what a listener keeps, that which belongs to `latest()`.
        """
        self._listeners.append((listener, source))

    def is_on_time(self) -> bool:
        allowed_s = max(self._interval_s * _LATE_AFTER_INTERVALS, _LATE_AFTER_AT_LEAST_S)
        return self._clock.monotonic_s() - self._latest.monotonic_s <= allowed_s

    def has_rates(self) -> bool:
        root = self._latest.node.cgroup
        return root is not None and root.cpu_nano_cores is not None

    def sample(self) -> None:
        """Makes one pass. If it fails, the last Snapshot stays and the source says why."""
        try:
            with self._source.timed():
                snapshot = self._collect()
                for listener, source in self._listeners:
                    with source.guarded():
                        listener(snapshot)
        except Exception as error:  # the loop's boundary
            log.debug("a pass failed", exc_info=True)
            self._report_failure(error)
        else:
            self._latest, self._has_sampled, self._failure = snapshot, True, None
            self._source.ok(f"every {self._interval_s:g} s")

    def _report_failure(self, error: Exception) -> None:
        cause, remedy = describe(error), shortage_remedy(error)
        if self._has_sampled:
            remedy = "; ".join(filter(None, [remedy, "the last snapshot is served meanwhile"]))
        else:
            self._failure = "; ".join(filter(None, [f"the node can't be sampled: {cause}", remedy]))
        self._source.failing(cause, remedy or "")

    def run(self) -> None:
        """Samples until `stop`. Passes keep to a fixed beat, and those that were missed are not made up."""
        # The Summary's times are cut to whole seconds, which loses least if a pass begins on one.
        # The nearest is taken, so that the next rate covers at least half an interval.
        past_the_second_s = math.remainder(self._clock.wall_s(), min(self._interval_s, 1))
        due_s = self._clock.monotonic_s() - past_the_second_s
        while True:
            now_s = self._clock.monotonic_s()
            due_s += self._interval_s * (1 + max(0, now_s - due_s) // self._interval_s)
            if self._stopping.wait(due_s - now_s):
                return
            self.sample()

    def stop(self) -> None:
        self._stopping.set()
