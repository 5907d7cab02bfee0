"""The cost of PersistentVolumeClaims.

An agent can't know which other nodes mount a claim. So it records when it saw each one, and not a sum, and
whoever adds nodes up counts each moment once.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.features.cost.accounts import Charge
from nodeagent.features.cost.items import Subject
from nodeagent.features.cost.pricing.table import BYTES_PER_GIB, HOURS_PER_MONTH, US_PER_HOUR, StoragePrices
from nodeagent.features.cost.timeline import to_us
from nodeagent.model.storage import Claim
from nodeagent.model.value import Value

# By namespace, name and the UID of a pod that mounts it.
Claims = Mapping[tuple[str, str, str], Claim]

# Some filers report a capacity of 8 EiB, and its price would overflow the ledger's integers.
_LARGEST_BYTES = 2**50


class Holding(NamedTuple):
    """A claim that is mounted on this node, and the pod that pays for it."""

    volume: str
    subject: Subject
    claim: str
    storage_class: str
    size_bytes: int
    microcents_per_month: int | None  # None if its class has no price


class ClaimSpan(Value, frozen=True):
    """A time in which a node had a claim mounted, at one size and price."""

    volume: str
    claim: str  # NAMESPACE/NAME
    storage_class: str
    size_bytes: int
    start_s: float
    end_s: float
    keys: Sequence[str]  # of the report's row that pays for it
    microcents_per_month: int | None = None

    @property
    def microcents(self) -> int:
        """Its cost. Each bound is rounded alone, so the parts of a span add up to it exactly."""
        rate, month_us = self.microcents_per_month or 0, HOURS_PER_MONTH * US_PER_HOUR
        return rate * to_us(self.end_s) // month_us - rate * to_us(self.start_s) // month_us

    @property
    def gib_hours(self) -> float:
        return self.size_bytes / BYTES_PER_GIB * (self.end_s - self.start_s) / 3600


class ClaimMeter:
    """Finds who pays for each claim, and looks again only when a claim, a pod or a price has changed."""

    def __init__(self) -> None:
        self._inputs: object = None
        self._holdings: list[Holding] = []

    def holdings(
        self, claims: Claims, charges: Sequence[Charge], prices: StoragePrices | None
    ) -> list[Holding]:
        if not claims or prices is None:
            self._inputs, self._holdings = None, []
            return []
        subjects = [subject for subject, data in charges if data.kind == "usage"]
        if (inputs := (claims, prices, subjects)) != self._inputs:
            by_uid = {subject.pod_uid: subject for subject in subjects}
            self._inputs, self._holdings = inputs, _holdings(claims, by_uid, prices)
        return self._holdings


def _holdings(claims: Claims, subjects: Mapping[str, Subject], prices: StoragePrices) -> list[Holding]:
    """Returns each claim of the charged pods once. Of several pods, the first by workload and name pays."""
    by_volume: dict[str, Holding] = {}
    for (_, name, pod_uid), claim in claims.items():
        sizes = (claim.capacity_bytes, claim.requested_bytes)
        size_bytes = next((size for size in sizes if size and 0 < size <= _LARGEST_BYTES), None)
        if size_bytes is None or (subject := subjects.get(pod_uid)) is None:
            continue
        rival = by_volume.get(volume := claim.volume_name)
        if rival is None or (subject.workload, subject.pod) < (rival.subject.workload, rival.subject.pod):
            price = prices.microcents_per_month(claim.storage_class, size_bytes)
            by_volume[volume] = Holding(volume, subject, name, claim.storage_class, size_bytes, price)
    return list(by_volume.values())


def counted_once(spans: Iterable[ClaimSpan]) -> list[ClaimSpan]:
    """Cuts spans so that no two of a volume overlap. Where they did, the row that sorts first pays."""
    ordered = sorted(spans, key=lambda span: (span.volume, span.start_s))
    volumes = groupby(ordered, lambda span: span.volume)
    return [span for _, of_volume in volumes for span in _without_overlaps(list(of_volume))]


def storage_by_row(spans: Iterable[ClaimSpan]) -> dict[tuple[str, ...], tuple[int, float]]:
    """Returns the microcents and GiB-hours of the spans that have a price, by their rows' keys."""
    sums: dict[tuple[str, ...], tuple[int, float]] = {}
    for span in spans:
        if span.microcents_per_month is not None:
            microcents, gib_hours = sums.get(keys := tuple(span.keys), (0, 0))
            sums[keys] = microcents + span.microcents, gib_hours + span.gib_hours
    return sums


def _without_overlaps(spans: Sequence[ClaimSpan]) -> Iterator[ClaimSpan]:
    """Takes one volume's spans, in the order of their starts."""
    begun: list[tuple[bool, tuple[str, ...], int]] = []  # a heap, with the span that pays on top
    count, last = 0, None
    for start_s, end_s in pairwise(
        sorted({time_s for span in spans for time_s in (span.start_s, span.end_s)})
    ):
        while count < len(spans) and (span := spans[count]).start_s <= start_s:
            heapq.heappush(begun, (span.microcents_per_month is None, tuple(span.keys), count))
            count += 1
        while begun and spans[begun[0][-1]].end_s <= start_s:
            heapq.heappop(begun)
        if begun:
            piece = replace(spans[begun[0][-1]], start_s=start_s, end_s=end_s)
            if last and last.end_s == start_s and replace(last, start_s=start_s, end_s=end_s) == piece:
                piece = replace(piece, start_s=last.start_s)
            elif last:
                yield last
            last = piece
    if last:
        yield last
