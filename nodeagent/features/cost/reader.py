"""What the cost feature offers to the others."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from nodeagent.features.cost.period import AskedPeriod
from nodeagent.features.cost.pricing.table import (
    BYTES_PER_GIB,
    GRAINS_PER_MICROCENT,
    HOURS_PER_MONTH,
    MICROCENTS_PER_DOLLAR,
    MILLICORES_PER_CORE,
    US_PER_HOUR,
    CostTable,
)
from nodeagent.features.cost.question import CostQuestion
from nodeagent.features.cost.report import CostReport
from nodeagent.features.cost.sheets import csv_rows, write_sheet
from nodeagent.features.cost.wording import notes

__all__ = [
    "HOURS_PER_MONTH",
    "AskedPeriod",
    "CostQuestion",
    "CostReport",
    "HourlyPrices",
    "NodePrices",
    "csv_rows",
    "notes",
    "write_sheet",
]


class HourlyPrices(NamedTuple):
    core_dollars: float
    gib_dollars: float
    are_estimates: bool


class NodePrices:
    def __init__(self, current_table: Callable[[], CostTable]) -> None:
        self._current_table = current_table

    def for_labels(self, node_labels: Mapping[str, str]) -> HourlyPrices | None:
        """Returns today's prices of a node, or None if no entry of the pricing file matches it."""
        table = self._current_table()
        if (entry := table.find_by_labels(node_labels)) is None:
            return None
        core, gib = (
            rate.grains(units * US_PER_HOUR) / (GRAINS_PER_MICROCENT * MICROCENTS_PER_DOLLAR)
            for rate, units in ((entry.cpu, MILLICORES_PER_CORE), (entry.memory, BYTES_PER_GIB))
        )
        return HourlyPrices(core, gib, table.estimated)
