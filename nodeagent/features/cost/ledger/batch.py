"""What has been charged since the ledger was last written."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from nodeagent.features.cost.accounts import Charge
from nodeagent.features.cost.claims import Holding
from nodeagent.features.cost.exporters import BufferingCostExporter
from nodeagent.features.cost.items import PricedNode, PricedPod, Subject
from nodeagent.features.cost.labels import encode_labels
from nodeagent.features.cost.ledger.tally import NO_DETAIL, Detail, Splitter, Tally
from nodeagent.features.cost.pricing.table import CostTableEntry
from nodeagent.features.cost.timeline import Period


class Row(NamedTuple):
    hour_s: int
    subject: Subject
    kind: str
    microcents: int
    waste_microcents: int | None
    detail: Detail = NO_DETAIL


class Basis(NamedTuple):
    """What an interval's charges were worked out from, and what else the ledger keeps of that interval."""

    pods: Sequence[PricedPod]
    node: PricedNode
    entry: CostTableEntry
    holdings: Sequence[Holding] = ()
    namespace_labels: Mapping[str, Mapping[str, str]] = {}


class HeldSpan(NamedTuple):
    holding: Holding
    start_us: int
    end_us: int


class _Total(Struct, gc=False):
    microcents: int
    waste_microcents: int | None


class _Hour:
    def __init__(self) -> None:
        self.totals: dict[str, dict[Subject, _Total]] = {}  # by kind
        self.tally: Tally | None = Tally()  # None once a charge has come without its basis


class Batch:
    def __init__(self, with_messages: bool) -> None:
        self.periods: list[Period] = []  # none crosses the start of an hour
        self.messages = BufferingCostExporter()
        self._with_messages = with_messages
        self._hours: dict[int, _Hour] = {}
        self._ended_spans: list[HeldSpan] = []
        self._holdings: Sequence[Holding] = ()  # of the last period
        self._held_since_us: dict[Holding, int] = {}
        self._namespace_labels: dict[str, Mapping[str, str]] = {}

    def __len__(self) -> int:
        return len(self._ended_spans) + sum(
            len(each) for hour in self._hours.values() for each in hour.totals.values()
        )

    def add(self, period: Period, charges: Sequence[Charge], basis: Basis | None = None) -> None:
        self._hold(period, basis.holdings if basis else ())
        for part in period.by_hour():
            self._add_period(part)
            if (hour := self._hours.get(part.hour_s)) is None:
                hour = self._hours[part.hour_s] = _Hour()
            _add_charges(hour, charges, period, part)
            if basis is None:
                hour.tally = None
            elif hour.tally:
                share = (part.end_us - part.start_us) / (period.end_us - period.start_us)
                hour.tally.add(basis.pods, basis.node, basis.entry, part.billed_us, share)
        if basis:
            self._namespace_labels.update(basis.namespace_labels)
        if self._with_messages:
            for _, data in charges:
                self.messages.export_cost(data)

    def rows(self) -> Iterator[Row]:
        for hour_s, hour in self._hours.items():
            splitter = hour.tally and Splitter(hour.tally)
            for kind, totals in hour.totals.items():
                shares = _shares(totals)
                for subject, total in totals.items():
                    microcents, detail = total.microcents, NO_DETAIL
                    if splitter:
                        detail = splitter.detail(subject.pod_uid, kind, microcents, shares.get(subject, 1))
                    yield Row(hour_s, subject, kind, microcents, total.waste_microcents, detail)

    def spans(self) -> list[HeldSpan]:
        """Returns the times in which each claim was held."""
        held = self._held_since_us.items()
        return self._ended_spans + [
            HeldSpan(each, since_us, self.periods[-1].end_us) for each, since_us in held
        ]

    def namespace_labels(self) -> dict[str, str | None]:
        """Returns each namespace's latest labels as JSON. They hold for the whole batch."""
        return {name: encode_labels(labels) for name, labels in self._namespace_labels.items()}

    def _add_period(self, period: Period) -> None:
        if self.periods and (whole := self.periods[-1].joined(period)):
            self.periods[-1] = whole
        else:
            self.periods.append(period)

    def _hold(self, period: Period, holdings: Sequence[Holding]) -> None:
        """Ends the spans that this period doesn't continue, and begins the new ones."""
        end_us = self.periods[-1].end_us if self.periods else period.start_us
        if holdings is self._holdings and end_us == period.start_us:
            return
        before, self._holdings = self._held_since_us, holdings
        self._held_since_us = {
            each: before.pop(each, period.start_us) if end_us == period.start_us else period.start_us
            for each in holdings
        }
        self._ended_spans += (HeldSpan(each, since_us, end_us) for each, since_us in before.items())


def _add_charges(hour: _Hour, charges: Sequence[Charge], period: Period, part: Period) -> None:
    is_whole, kind = part == period, None
    totals: dict[Subject, _Total] = {}
    for subject, data in charges:
        if data.kind is not kind:  # charges come a kind at a time
            kind = data.kind
            totals = hour.totals.setdefault(kind, {})
        microcents, waste = data.microcents, data.waste_microcents
        if not is_whole:
            microcents, waste = period.share(microcents, part), waste and period.share(waste, part)
        if (total := totals.get(subject)) is None:
            totals[subject] = _Total(microcents, waste)
        else:
            total.microcents += microcents
            if waste is not None:
                total.waste_microcents = waste + (total.waste_microcents or 0)


def _shares(totals: Mapping[Subject, _Total]) -> dict[Subject, float]:
    """Shares out, by cost, the quantities of each pod whose labels or dimensions changed in the batch."""
    if len({subject.pod_uid for subject in totals}) == len(totals):
        return {}
    counts: Counter[str] = Counter()
    wholes: Counter[str] = Counter()
    for subject, total in totals.items():
        counts[subject.pod_uid] += 1
        wholes[subject.pod_uid] += total.microcents
    return {
        subject: total.microcents / whole
        if (whole := wholes[subject.pod_uid])
        else 1 / counts[subject.pod_uid]
        for subject, total in totals.items()
    }
