"""The PromQL of a cost report.

`increase()` extrapolates, misses a series' first value, and misses a series that expires and comes back, as a
CronJob's does. So Prometheus adds up each minute's difference instead, for as long as an agent is steady:
scraped in both minutes, and not restarted. Around any other minute it gives the counters themselves.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

COST = "nodeagent_cost_microcents_total"
WASTE = "nodeagent_cost_waste_microcents_total"
STARTED = "process_start_time_seconds"
TARGET_LABELS = ("job", "instance", "node")
MINUTE_S = 60

_TARGET = ", ".join(TARGET_LABELS)
# Every agent that bills has this series, from its first cycle on.
_NODE_COST = f'{COST}{{kind="node"}}'
_PRESENT, _WAS_PRESENT = (f"max by ({_TARGET}) ({_NODE_COST}{offset})" for offset in ("", " offset 1m"))
_STEADY = f"({_PRESENT} >= {_WAS_PRESENT})"
# A second short of the hour, since Prometheus 2 includes a range's start and Prometheus 3 doesn't.
_MINUTES_OF_HOUR = "[3599s:1m]"

# For each hour: the agents, with their targets' labels. The value is 1 if the rates were estimates.
AGENTS = f"max_over_time(nodeagent_cost_rates_estimated[66m]) or 0 * last_over_time({_NODE_COST}[66m])"


class Queries(NamedTuple):
    # For each hour.
    cost: str
    waste: str
    steady_minutes: str
    # For each minute: the counters and the start time, as they were last before a break and first after it.
    departures: str
    arrivals: str


def queries(kinds: Sequence[str], labels: Iterable[str], now_s: float) -> Queries:
    """Returns the queries for costs of these kinds, by target and by `labels`, which are label names."""
    by = ", ".join(dict.fromkeys([*TARGET_LABELS, "kind", *labels]))

    def growth(name: str) -> str:
        now = f'{name}{{kind=~"{"|".join(kinds)}"}}'
        difference = f"(({now} - {now} offset 1m) >= 0 or {now}) and on ({_TARGET}) {_STEADY}"
        return f"sum_over_time((sum by ({by}) ({difference})){_MINUTES_OF_HOUR})"

    def edge(offset: str, present: str) -> str:
        counters = f'{{__name__=~"{COST}|{WASTE}", kind=~"{"|".join([*kinds, "node"])}"}}{offset}'
        return f"({counters} or {STARTED}{offset}) and on ({_TARGET}) ({present} unless {_STEADY})"

    # A series seems to last for five minutes into the future.
    past = f"{_STEADY} and on () (vector(time()) <= {round(now_s + MINUTE_S / 2)})"
    steady_minutes = f"count_over_time(({past}){_MINUTES_OF_HOUR})"
    return Queries(
        growth(COST), growth(WASTE), steady_minutes, edge(" offset 1m", _WAS_PRESENT), edge("", _PRESENT)
    )
