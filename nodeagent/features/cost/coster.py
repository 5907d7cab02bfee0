"""One cycle for each snapshot: price the interval since the last, and hand the costs on."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge

from nodeagent.errors import describe
from nodeagent.features.cost.accounts import Accounts
from nodeagent.features.cost.claims import ClaimMeter, Claims
from nodeagent.features.cost.exporters import LiveCostExporter
from nodeagent.features.cost.items import PricedNode, PricedPod, pod_filter
from nodeagent.features.cost.ledger.batch import Basis
from nodeagent.features.cost.ledger.books import Books
from nodeagent.features.cost.meter import Meter
from nodeagent.features.cost.pricing.doubts import node_warnings
from nodeagent.features.cost.pricing.file import PricingFile
from nodeagent.features.cost.pricing.strategies import ALL_STRATEGIES
from nodeagent.features.cost.pricing.table import US_PER_S
from nodeagent.features.cost.settings import CostSettings
from nodeagent.features.cost.timeline import Timeline, to_us
from nodeagent.model.snapshot import Snapshot
from nodeagent.telemetry.health import Source

log = logging.getLogger(__name__)

_API_PATIENCE_S = 30  # at the start, before waiting for the API server is called a fault
_FLUSH_AFTER_PODS = 250  # so that the rows of pods that have ended don't pile up in memory


class SenselessIntervalError(Exception):
    """The time since the last calculation is zero or negative."""


class _UnbillableError(Exception):
    """The node can't be priced now, so this time becomes a gap."""


class Lookups(NamedTuple):
    """The API server's objects that no Snapshot has. Neither call waits."""

    claims: Callable[[], Claims] = dict
    namespace_labels: Callable[[], Mapping[str, Mapping[str, str]]] = dict


def longest_billed_interval_s(interval_s: float) -> float:
    """Returns the longest interval that is billed. Over a longer one the agent was frozen."""
    return max(60, 5 * interval_s)


class Coster:
    """Prices each snapshot for the ledger and the exporter. Call its methods from one thread only."""

    def __init__(
        self,
        settings: CostSettings,
        interval_s: float,
        has_api: bool,
        pricing: PricingFile,
        books: Books,
        exporter: LiveCostExporter,
        source: Source,
        registry: CollectorRegistry,
    ) -> None:
        self.lookups = Lookups()
        self._interval_s = interval_s
        # A flush comes at the last cycle that keeps it within the interval.
        self._flush_after_s = settings.flush_interval_s - 0.9 * interval_s
        self._has_api = has_api
        self._pricing = pricing
        self._books = books
        self._exporter = exporter
        self._source = source
        self._metrics = _Metrics(registry)
        self._meter = Meter(pod_filter(settings.pods))
        self._claim_meter = ClaimMeter()
        self._accounts = Accounts()
        self._timeline = Timeline()
        self._warnings: list[str] = []
        # With no sign of Kubernetes and no flag about cost, the agent writes nothing to the machine.
        self._is_wanted = (
            bool(settings.state_dir or settings.pricing_file or settings.pubsub_topic) or books.exists()
        )
        # By the monotonic clock.
        self._first_s = math.inf
        self._flushed_s = -math.inf
        self._metered_us: int | None = None
        self._ended_pods = 0  # since the last flush

    def calculate_and_emit(self, snapshot: Snapshot) -> None:
        """Bills the time since the last snapshot. It never raises: a failure is counted and reported."""
        with self._source.guarded():
            try:
                self._cycle(snapshot)
            except Exception as error:
                self._metrics.failed.inc()
                if not isinstance(error, _UnbillableError):
                    raise
                self._source.failing(describe(error), "this time is recorded as a gap")
            finally:
                self._ended_pods += sum(pod.has_ended for pod in snapshot.passing_pods)
                is_due = snapshot.monotonic_s - self._flushed_s > self._flush_after_s
                if self._books.has_unwritten() and (is_due or self._ended_pods >= _FLUSH_AFTER_PODS):
                    self._flushed_s, self._ended_pods = snapshot.monotonic_s, 0
                    self.flush()

    def flush(self) -> None:
        self._books.flush(self._accounts.remainders())

    def _cycle(self, snapshot: Snapshot) -> None:
        now_us = to_us(snapshot.monotonic_s)
        if self._metered_us is not None and now_us <= self._metered_us:
            raise SenselessIntervalError("senseless interval since the last calculation")
        previous_us, self._metered_us = self._metered_us, None
        self._pricing.refresh()
        self._metrics.estimated.set(self._pricing.current.table.estimated)
        self._is_wanted = self._is_wanted or bool(
            snapshot.pods or snapshot.cluster.pods or snapshot.cluster.node
        )
        if self._is_wanted and (opening := self._books.open()):
            self._timeline, self._accounts = Timeline(opening.billed_until_us), Accounts(opening.remainders)
            previous_us = None  # another agent may have billed up to this moment
        if (node := self._node_to_bill(snapshot)) is None:
            return
        pods = self._meter.pods(snapshot, node)
        self._metered_us = now_us
        if previous_us is None or now_us - previous_us > to_us(longest_billed_interval_s(self._interval_s)):
            self._timeline.interrupt()
        else:
            self._bill(now_us - previous_us, snapshot, pods, node)
        self._update_warnings(node, pods)
        self._source.ok("; ".join([f"pricing {len(pods)} pods", *self._warnings]))

    def _update_warnings(self, node: PricedNode, pods: list[PricedPod]) -> None:
        """Finds the doubts about this node's prices, and logs the new ones."""
        before, self._warnings = self._warnings, list(node_warnings(self._pricing.current.table, node, pods))
        for warning in self._warnings:
            if warning not in before:
                log.warning("cost: %s", warning)

    def _node_to_bill(self, snapshot: Snapshot) -> PricedNode | None:
        """Returns the node to price, or None while there is nothing to bill, or nothing yet."""
        cluster, table = snapshot.cluster, self._pricing.current.table
        self._first_s = min(self._first_s, snapshot.monotonic_s)
        # The machine can stand in for the Node object only if no label could change its price.
        if self._has_api and not (cluster.pods_listed and (cluster.node or not table.entries[0].labels)):
            if snapshot.monotonic_s - self._first_s < _API_PATIENCE_S:
                return None
            missing = f"the Node {snapshot.node.name}" if cluster.pods_listed else "this node's pods"
            raise _UnbillableError(f"the API server has not told of {missing}")
        if not self._is_wanted:
            self._source.absent("this machine has no pods", "give --pricing or --state-dir to bill it anyway")
            self._books.stay_closed()
            return None
        node = self._meter.node(snapshot)
        if node is None:
            raise _UnbillableError("the node's cores and memory are unknown")
        if table.find_by_labels(node.labels) is None:
            raise _UnbillableError(f"no entry of the pricing file matches the labels of {node.name}")
        return node

    def _bill(self, elapsed_us: int, snapshot: Snapshot, pods: list[PricedPod], node: PricedNode) -> None:
        table, mapper = self._pricing.current.table, self._pricing.current.mapper
        items = [item for strategy in ALL_STRATEGIES for item in strategy(table, elapsed_us, pods, [node])]
        mark_us = self._timeline.billed_until_us
        period = self._timeline.place(elapsed_us, to_us(snapshot.time_s), table.estimated)
        charges = self._accounts.charge(items, mapper, period)
        held = self._claim_meter.holdings(self.lookups.claims(), charges, self._pricing.current.storage)
        entry, labels = table.find_by_labels(node.labels), self.lookups.namespace_labels()
        self._books.add(period, charges, Basis(pods, node, entry, held, labels) if entry else None)
        with self._exporter.cycle():
            for _, data in charges:
                self._exporter.export_cost(data)
        self._metrics.succeeded.inc()
        self._metrics.lag.set(elapsed_us / US_PER_S - self._interval_s)
        self._metrics.gaps.inc(0 if mark_us is None else (period.start_us - mark_us) / US_PER_S)


class _Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        cycles = Counter("nodeagent_cost_cycles_total", "Cost calculations.", ["status"], registry=registry)
        self.succeeded, self.failed = cycles.labels("succeeded"), cycles.labels("failed")
        self.lag = Gauge(
            "nodeagent_cost_lag_seconds", "The last billed interval minus --interval.", registry=registry
        )
        self.gaps = Counter(
            "nodeagent_cost_gap_seconds_total",
            "Time that was not billed, once it is over.",
            registry=registry,
        )
        self.estimated = Gauge(
            "nodeagent_cost_rates_estimated", "1 if costs are estimates at default rates.", registry=registry
        )
