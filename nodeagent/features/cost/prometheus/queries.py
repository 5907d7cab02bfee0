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
# A range is a little short, since Prometheus 2 includes its start and Prometheus 3 doesn't.
_MINUTE, _MINUTES_OF_HOUR = "[59999ms]", "[3599s:1m]"
_EARLIER = " offset 1m"


def _last(selector: str, offset: str = "") -> str:
    """A selector alone would miss the last scrapes of a series that went stale within the minute."""
    return f"(last_over_time({selector}{_MINUTE}{offset}) or {selector}{offset})"


# Every agent that bills has this series, from its first cycle on.
_NODE_COST = f'{COST}{{kind="node"}}'
_PRESENT, _WAS_PRESENT = (f"max by ({_TARGET}) ({_last(_NODE_COST, offset)})" for offset in ("", _EARLIER))
_STEADY = f"({_PRESENT} >= {_WAS_PRESENT})"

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
    # For each minute in which an agent restarted: the highest values, which are the last before that.
    cost_peaks: str
    waste_peaks: str


def queries(kinds: Sequence[str], labels: Iterable[str], now_s: float) -> Queries:
    """Returns the queries for costs of these kinds, by target and by `labels`, which are label names."""
    by = ", ".join(dict.fromkeys([*TARGET_LABELS, "kind", *labels]))

    def of_kinds(name: str) -> str:
        return f'{name}{{kind=~"{"|".join(kinds)}"}}'

    def growth(name: str) -> str:
        now, earlier = _last(of_kinds(name)), _last(of_kinds(name), _EARLIER)
        difference = f"(({now} - {earlier}) >= 0 or {now}) and on ({_TARGET}) {_STEADY}"
        return f"sum_over_time((sum by ({by}) ({difference})){_MINUTES_OF_HOUR})"

    def edge(offset: str, present: str) -> str:
        counters = f'{{__name__=~"{COST}|{WASTE}", kind=~"{"|".join([*kinds, "node"])}"}}'
        readings = f"({_last(counters, offset)} or {_last(STARTED, offset)})"
        return f"{readings} and on ({_TARGET}) ({present} unless {_STEADY})"

    def peaks(name: str) -> str:
        return f"max_over_time({of_kinds(name)}{_MINUTE}) and on ({_TARGET}) ({_PRESENT} < {_WAS_PRESENT})"

    # A series seems to last for five minutes into the future.
    past = f"{_STEADY} and on () (vector(time()) <= {round(now_s + MINUTE_S / 2)})"
    steady_minutes = f"count_over_time(({past}){_MINUTES_OF_HOUR})"
    edges = edge(_EARLIER, _WAS_PRESENT), edge("", _PRESENT)
    return Queries(growth(COST), growth(WASTE), steady_minutes, *edges, peaks(COST), peaks(WASTE))
