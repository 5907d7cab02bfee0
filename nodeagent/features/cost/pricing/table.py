"""Prices, and the arithmetic of money.

Costs are worked out in grains, as integers. Only whole microcents are ever charged, and the grains left
over are carried to the next interval, so a total doesn't depend on how time was cut up.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Self

from nodeagent.model.value import Value

MICROCENTS_PER_DOLLAR = 10**8
GRAINS_PER_MICROCENT = 10**18  # so that a remainder still fits SQLite's integers
US_PER_S = 10**6
US_PER_HOUR = 3600 * US_PER_S
HOURS_PER_MONTH = 730
MILLICORES_PER_CORE = 1000
BYTES_PER_GIB = 2**30


class Rate(Value, frozen=True):
    """Grains for one unit (a millicore, a byte, a GPU) held for a microsecond, as a fraction."""

    numerator: int = 0
    denominator: int = 1

    @classmethod
    def hourly(cls, microcents: Fraction) -> Self:
        return cls(*(microcents * GRAINS_PER_MICROCENT / US_PER_HOUR).as_integer_ratio())

    @classmethod
    def hourly_dollars(cls, dollars: Fraction, per_units: int = 1) -> Self:
        return cls.hourly(dollars * MICROCENTS_PER_DOLLAR / per_units)

    def grains(self, unit_us: int | Fraction, divisor: int | Fraction = 1) -> int:
        """Returns the price, rounded up so that three thirds of a microcent make a whole one."""
        return -(-unit_us * self.numerator // (self.denominator * divisor))


class CostTableEntry(Value, frozen=True):
    labels: Mapping[str, str] = {}
    cpu: Rate = Rate()
    memory: Rate = Rate()
    gpu: Rate = Rate()

    def matches(self, node_labels: Mapping[str, str]) -> bool:
        return self.labels.items() <= node_labels.items()


class CostTable(Value, frozen=True):
    entries: tuple[CostTableEntry, ...]
    estimated: bool = False  # the rates are not the user's own

    def find_by_labels(self, node_labels: Mapping[str, str]) -> CostTableEntry | None:
        """Returns the first entry whose labels are all on the node."""
        return next((entry for entry in self.entries if entry.matches(node_labels)), None)


class StoragePrices(Value, frozen=True):
    """Microcents for a GiB for a month, by storage class. The key None stands for every other class."""

    by_class: Mapping[str | None, Fraction]

    def microcents_per_month(self, storage_class: str, size_bytes: int) -> int | None:
        price = self.by_class.get(storage_class, self.by_class.get(None))
        return None if price is None else price.numerator * size_bytes // (price.denominator * BYTES_PER_GIB)


# OpenCost's default on-demand rates.
DEFAULT_STORAGE = StoragePrices({None: Fraction("0.04") * MICROCENTS_PER_DOLLAR})
DEFAULT_TABLE = CostTable(
    (
        CostTableEntry(
            cpu=Rate.hourly_dollars(Fraction("0.031611"), MILLICORES_PER_CORE),
            memory=Rate.hourly_dollars(Fraction("0.004237"), BYTES_PER_GIB),
            gpu=Rate.hourly_dollars(Fraction("0.95")),
        ),
    ),
    estimated=True,
)
