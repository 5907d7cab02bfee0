"""Merges the nodes' reports as they arrive, so that they are never all held."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.rightsize.histograms import merged, total_s
from nodeagent.features.rightsize.model import Histogram, Usage, UsageReport
from nodeagent.features.rightsize.usage import Key, key_of, merged_usage

_HOUR_S = 3600


class Covered(NamedTuple):
    """What is left of a node's report."""

    first_s: float
    last_s: float
    is_priced: bool
    is_estimated: bool


@dataclass(slots=True)
class PricedUsage:
    usage: Usage
    # What a core and a GiB would have cost for as long as its pods ran. None if a node has no prices.
    core_dollars: float | None = 0
    gib_dollars: float = 0


@dataclass
class ClusterUsage:
    by_key: dict[Key, PricedUsage] = field(default_factory=dict)

    def add(self, report: UsageReport) -> Covered:
        prices = report.prices
        for usage in report.containers:
            if known := self.by_key.get(key := key_of(usage)):
                known.usage = merged_usage(known.usage, usage)
            else:
                known = self.by_key[key] = PricedUsage(_packed(usage))
            if prices is None or known.core_dollars is None:
                known.core_dollars = None
            else:
                hours = (total_s(usage.cpu) + total_s(usage.start_cpu)) / _HOUR_S
                known.core_dollars += hours * prices.core_hour_dollars
                known.gib_dollars += hours * prices.gib_hour_dollars
        return Covered(report.first_s, report.last_s, prices is not None, bool(prices and prices.estimated))


def _packed(usage: Usage) -> Usage:
    """Returns it with its histograms in arrays, which take a quarter of a list's memory."""
    return replace(usage, cpu=merged(usage.cpu, Histogram()), start_cpu=merged(usage.start_cpu, Histogram()))
