"""Costs as Prometheus counters."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from msgspec import Struct

from nodeagent.clock import Clock
from nodeagent.features.cost.items import CostData, Dimensions
from nodeagent.features.cost.pricing.mapper import label_name
from nodeagent.formats.prometheus import Family, labels_of

_COST = Family(
    "nodeagent_cost_microcents_total",
    "counter",
    "Cost in millionths of a cent. Strategies are views of the same money: select one.",
)
_WASTE = Family(
    "nodeagent_cost_waste_microcents_total",
    "counter",
    "The part of the usage strategy's cost that was requested and not used.",
)
_LINES_IN_A_PIECE = 500


class _Series(Struct, gc=False):
    charged_s: float = 0
    microcents: int = 0
    waste_microcents: int | None = None


class StatsCostExporter:
    """Keeps the costs as Prometheus counters.

    One thread exports, within `cycle`, and any thread may render.
    """

    def __init__(self, expiry_s: float, clock: Clock) -> None:
        self._expiry_s = expiry_s
        self._clock = clock
        # By the labels of the strategy and kind, and then by the rest. A workload's series share the text of
        # those, because they outlast its pods, and thousands of Jobs can pass meanwhile.
        self._by_labels: dict[str, dict[str, _Series]] = {}
        self._new_texts: dict[str, str] = {}  # of this cycle
        # Saves making the labels each time. Dimensions that differ in name can share a series.
        self._by_key: dict[tuple[str, Dimensions], _Series] = {}
        self._lock = threading.Lock()
        self._now_s = 0.0

    @contextmanager
    def cycle(self) -> Iterator[None]:
        with self._lock:
            self._now_s = self._clock.monotonic_s()
            self._expire(self._now_s)
            yield
            self._new_texts = {}
            # Of a pod that has gone, only the series itself is kept.
            for key in [key for key, one in self._by_key.items() if one.charged_s != self._now_s]:
                del self._by_key[key]

    def export_cost(self, data: CostData) -> None:
        key = (data.kind, data.dimensions)
        series = self._by_key.get(key)
        if series is None:
            fixed, mapped = _labels(data)
            mapped = self._new_texts.setdefault(mapped, mapped)
            series = self._by_key[key] = self._by_labels.setdefault(fixed, {}).setdefault(mapped, _Series())
        series.charged_s = self._now_s
        series.microcents += data.microcents
        if data.waste_microcents is not None:
            series.waste_microcents = (series.waste_microcents or 0) + data.waste_microcents

    def render(self) -> str:
        return "".join(self.render_in_pieces())

    def render_in_pieces(self) -> Iterator[str]:
        """Yields the text in pieces, so that it is never in memory twice."""
        with self._lock:
            self._expire(self._clock.monotonic_s())
            costs, wastes = [], []
            for fixed, of_kind in self._by_labels.items():
                texts = list(of_kind)
                costs.append((fixed, texts, [series.microcents for series in of_kind.values()]))
                wastes.append((fixed, texts, [series.waste_microcents for series in of_kind.values()]))
        yield from _pieces(_COST, costs)
        yield from _pieces(_WASTE, wastes)

    def _expire(self, now_s: float) -> None:
        oldest_s = now_s - self._expiry_s
        for of_kind in self._by_labels.values():
            if expired := [mapped for mapped, series in of_kind.items() if series.charged_s < oldest_s]:
                for mapped in expired:
                    del of_kind[mapped]
                self._by_key = {key: one for key, one in self._by_key.items() if one.charged_s >= oldest_s}


def _pieces(family: Family, kinds: Iterable[tuple[str, list[str], Sequence[int | None]]]) -> Iterator[str]:
    """Yields a family, from each kind's labels and its series' further labels and amounts."""
    lines = (
        f"{family.name}{{{fixed}{mapped}}} {amount}\n"
        for fixed, texts, amounts in kinds
        for mapped, amount in zip(texts, amounts, strict=True)
        if amount is not None
    )
    header = family.header
    while piece := "".join(islice(lines, _LINES_IN_A_PIECE)):
        yield header + piece
        header = ""


def _labels(data: CostData) -> tuple[str, str]:
    """Returns the text of the two labels that every series has, and the text that follows it."""
    fixed = {"strategy": data.strategy, "kind": data.kind}
    mapped = {}
    for destination, value in data.dimensions:
        name = label_name(destination)
        # kostanza's files map these two themselves. One that means something else gets another name.
        if fixed.get(name) != value:
            mapped[f"mapped_{name}" if name in fixed else name] = value
    return labels_of(fixed.items()), f",{labels_of(sorted(mapped.items()))}" if mapped else ""
