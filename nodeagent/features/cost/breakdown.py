"""A cost by resource, with the quantities behind it."""

from typing import Any

from msgspec.structs import astuple

from nodeagent.features.cost.items import add_known
from nodeagent.model.value import Value


class Breakdown(Value, frozen=True):
    """The three costs add up to their row's. A quantity that the row's strategy has no use for is None."""

    cpu_microcents: int = 0
    memory_microcents: int = 0
    gpu_microcents: int = 0
    requested_core_hours: float | None = None
    used_core_hours: float | None = None
    charged_core_hours: float | None = None
    requested_gib_hours: float | None = None
    used_gib_hours: float | None = None
    charged_gib_hours: float | None = None
    charged_gpu_hours: float | None = None


def add_breakdowns(first: Breakdown | None, second: Breakdown | None) -> Breakdown | None:
    """Returns the sum, or None if either is unknown, since a part would pass for the whole."""
    if first is None or second is None:
        return None
    sums: list[Any] = list(map(add_known, astuple(first), astuple(second)))
    return Breakdown(*sums)
