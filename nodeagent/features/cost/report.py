"""Sums the ledger up for people, and adds several agents' reports together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.clock import Clock
from nodeagent.errors import InputError
from nodeagent.features.cost.breakdown import Breakdown, add_breakdowns
from nodeagent.features.cost.claims import ClaimSpan, counted_once, storage_by_row
from nodeagent.features.cost.days import ceil_hour_s, floor_hour_s
from nodeagent.features.cost.grouping import DAY, Choice
from nodeagent.features.cost.items import STRATEGY_BY_KIND, add_known
from nodeagent.features.cost.ledger.books import Books, Extract
from nodeagent.features.cost.ledger.reader import Asked, LedgerReader, Reading
from nodeagent.features.cost.ledger.sums import MOST_CLAIM_SPANS, GroupSum
from nodeagent.features.cost.pricing.file import PricingFile
from nodeagent.features.cost.pricing.table import HOURS_PER_MONTH, MICROCENTS_PER_DOLLAR, US_PER_S
from nodeagent.features.cost.timeline import Period
from nodeagent.model.snapshot import MissedPods
from nodeagent.model.times import format_time
from nodeagent.model.value import Value
from nodeagent.telemetry.health import Source

_NEVER_S = 2**40
# The strategies that stand for a pod's whole cost.
_WITH_CLAIMS = (STRATEGY_BY_KIND["usage"], STRATEGY_BY_KIND["weighted"])
MOST_GAPS_LISTED = 100
_NO_REQUESTS = "without the API server, requests and owners are unknown, and pods are charged for use alone"


class CostRow(Value, frozen=True):
    name: str
    microcents: int
    monthly_dollars: float  # at the average rate of the billed time
    waste_microcents: int | None = None
    keys: Sequence[str] | None = None  # if the report has several
    breakdown: Breakdown | None = None  # None if some of the cost has none
    storage_microcents: int | None = None  # of claims; it is no part of `microcents`
    storage_gib_hours: float | None = None

    @property
    def all_keys(self) -> tuple[str, ...]:
        return tuple(self.keys or [self.name])

    @property
    def dollars(self) -> float:
        return self.microcents / MICROCENTS_PER_DOLLAR

    @property
    def waste_dollars(self) -> float | None:
        return None if self.waste_microcents is None else self.waste_microcents / MICROCENTS_PER_DOLLAR


class Gap(Value, frozen=True):
    start_s: float
    end_s: float


class Coverage(Value, frozen=True):
    """The time that one agent's figures stand for."""

    node: str
    ledger_id: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    billed_s: float = 0
    gap_s: float = 0
    gaps: Sequence[Gap] = ()  # the latest
    problems: Sequence[str] = ()


class Unanswered(Value, frozen=True):
    agent: str
    error: str


class CostReport(Value, frozen=True):
    strategy: str
    by: str
    estimated: bool
    total: CostRow
    rows: Sequence[CostRow]
    nodes: Sequence[Coverage]
    unanswered: Sequence[Unanswered] = ()
    # An agent of the first release gives none of the rest.
    from_s: float | None = None
    to_s: float | None = None
    keys: Sequence[str] | None = None  # if `by` has several
    claims: Sequence[ClaimSpan] | None = None
    format_1_until_s: float | None = None  # if that is within the report
    unlabelled_microcents: int | None = None
    notes: Sequence[str] | None = None

    @property
    def all_keys(self) -> tuple[str, ...]:
        return tuple(self.keys or [self.by])


class PagedReport(NamedTuple):
    """A report whose rows are read a page at a time, once. Its owner calls `close`."""

    outline: CostReport  # all but the rows
    pages: Iterator[list[CostRow]]
    close: Callable[[], None]


class Reporter:
    def __init__(
        self,
        node_name: str,
        has_api: bool,
        books: Books,
        pricing: PricingFile,
        sources: Sequence[Source],
        longest_interval_s: float,
        clock: Clock,
        missed_pods: Callable[[], MissedPods] = MissedPods,
    ) -> None:
        self._missed_pods = missed_pods
        self._node_name = node_name
        self._has_api = has_api
        self._reader = LedgerReader(books, node_name)
        self._pricing = pricing
        self._sources = sources
        self._longest_interval_s = longest_interval_s
        self._clock = clock

    def report(self, since_s: float, by: str, strategy: str, choice: Choice | None = None) -> CostReport:
        """Returns what `paged_report` does, with all the rows in memory."""
        with closing(self.paged_report(since_s, by, strategy, choice)) as paged:
            return replace(paged.outline, rows=[row for page in paged.pages for row in page])

    def now_s(self) -> float:
        return self._clock.wall_s()

    def paged_report(
        self, since_s: float, by: str, strategy: str, choice: Choice | None = None
    ) -> PagedReport:
        """Sums the costs of the whole hours that `choice` touches. By default they begin `since_s` earlier.

        Raises InputError for an unknown `by`, and ReportError if the ledger can't be read.
        """
        choice, now_s = choice or Choice(), self.now_s()
        check_choice(choice, strategy)
        end_s = now_s if choice.to_s is None else choice.to_s
        from_hour_s = max(floor_hour_s(end_s - since_s if choice.from_s is None else choice.from_s), 0)
        until_hour_s = _NEVER_S if choice.to_s is None else ceil_hour_s(choice.to_s)
        kinds = [kind for kind, name in STRATEGY_BY_KIND.items() if name == strategy]
        asked = Asked(from_hour_s, until_hour_s, kinds, choice, strategy in _WITH_CLAIMS)
        reading = self._reader.read(asked, by, list(self._pricing.current.mapper.destinations))
        try:
            outline = self._outline(reading, asked, strategy)
            return PagedReport(outline, _pages(reading, asked, outline.nodes[0].billed_s), reading.close)
        except BaseException:
            reading.close()
            raise

    def _outline(self, reading: Reading, asked: Asked, strategy: str) -> CostReport:
        extract, keys = reading.extract, list(map(str, reading.keys))
        periods, coverage = _periods_within(extract, asked), self._coverage(extract, asked)
        if reading.claims is None:
            problem = (
                f"claims are left out, since they have over {MOST_CLAIM_SPANS:,} spans; ask for less time"
            )
            coverage = replace(coverage, problems=[*coverage.problems, problem])
        estimated = (
            any(each.estimated for each in periods) if periods else self._pricing.current.table.estimated
        )
        has_format_1 = bool(periods) and periods[0].start_us < (extract.format_1_until_us or 0)
        return CostReport(
            strategy,
            ",".join(keys),
            estimated,
            _row("total", reading.total, coverage.billed_s),
            (),
            [coverage],
            from_s=asked.from_hour_s,
            to_s=max(min(asked.until_hour_s, self.now_s()), asked.from_hour_s),
            keys=keys if len(keys) > 1 else None,
            claims=reading.claims or None,
            format_1_until_s=(extract.format_1_until_us or 0) / US_PER_S if has_format_1 else None,
            unlabelled_microcents=reading.unlabelled_microcents or None,
        )

    def _coverage(self, extract: Extract, asked: Asked) -> Coverage:
        problems, missed = self._problems(extract), self._missed_pods()
        if missed.latest_s is not None and missed.latest_s >= asked.from_hour_s:
            problems.append(missed.describe())
        periods, now_s = _periods_within(extract, asked), self.now_s()
        last_s = min(now_s, asked.until_hour_s)
        start_s = end_s = max(
            asked.from_hour_s, extract.periods[0].start_us / US_PER_S if extract.periods else now_s
        )
        if not extract.periods or (not periods and start_s >= last_s):
            return Coverage(self._node_name, extract.ledger_id, problems=problems)
        billed_us, gaps = 0, []
        for period in periods:
            if period.start_us / US_PER_S > end_s:
                gaps.append(Gap(end_s, period.start_us / US_PER_S))
            billed_us, end_s = billed_us + period.billed_us, period.end_us / US_PER_S
        # The time since the last cycle is no gap while the next cycle can still bill it.
        if end_s < last_s and now_s - end_s > self._longest_interval_s:
            gaps.append(Gap(end_s, last_s))
            end_s = last_s
        gap_s = round(sum(gap.end_s - gap.start_s for gap in gaps), 6)
        billed_s, latest_gaps = billed_us / US_PER_S, gaps[-MOST_GAPS_LISTED:]
        return Coverage(
            self._node_name, extract.ledger_id, start_s, end_s, billed_s, gap_s, latest_gaps, problems
        )

    def _problems(self, extract: Extract) -> list[str]:
        problems = [
            "; ".join(filter(None, (report.detail, report.remedy)))
            for report in (source.report() for source in self._sources)
            if report.state == "failing" or (report.name, report.state) == ("cost", "absent")
        ]
        if extract.periods:
            if not self._has_api:
                problems.append(_NO_REQUESTS)
            end_s = extract.periods[-1].end_us / US_PER_S
            if end_s - self._clock.wall_s() > self._longest_interval_s:
                problems.append(f"the clock was set back, so costs are dated up to {format_time(end_s)}")
        return [*problems, *extract.problems]


def check_choice(choice: Choice, strategy: str) -> None:
    """Raises InputError for a choice that could only give an empty report."""
    if choice.from_s is not None and choice.to_s is not None and choice.from_s >= choice.to_s:
        raise InputError(f"from: {format_time(choice.from_s)} is not before {format_time(choice.to_s)}")
    if (choice.namespace or choice.selector) and strategy == STRATEGY_BY_KIND["node"]:
        raise InputError("strategy: node charges no pods, so it has no namespace or labels to select by")


def monthly_dollars(microcents: int, billed_s: float) -> float:
    return microcents * (HOURS_PER_MONTH * 3600 / billed_s / MICROCENTS_PER_DOLLAR) if billed_s else 0


def row_name(keys: Sequence[str]) -> str:
    return ",".join(keys)


def _periods_within(extract: Extract, asked: Asked) -> list[Period]:
    return [period for period in extract.periods if asked.from_hour_s <= period.hour_s < asked.until_hour_s]


def _pages(reading: Reading, asked: Asked, billed_s: float) -> Iterator[list[CostRow]]:
    """Yields the rows. The monthly figure of a day's row is at that day's rate."""
    day_index = reading.keys.index(DAY) if DAY in reading.keys else None
    billed_us_by_day: Counter[str] = Counter()
    if day_index is not None:
        for period in _periods_within(reading.extract, asked):
            billed_us_by_day[asked.choice.days.name_of(period.hour_s)] += period.billed_us

    def row(group: GroupSum) -> CostRow:
        over_s = billed_s if day_index is None else billed_us_by_day[group.keys[day_index]] / US_PER_S
        return _row(row_name(group.keys), group, over_s)

    return (list(map(row, page)) for page in reading.pages)


def _row(name: str, group: GroupSum, billed_s: float) -> CostRow:
    return CostRow(
        name,
        group.microcents,
        monthly_dollars(group.microcents, billed_s),
        group.waste_microcents,
        group.keys if len(group.keys) > 1 else None,
        group.breakdown,
        group.storage_microcents,
        group.storage_gib_hours,
    )


def add_up(reports: Sequence[CostReport], unanswered: Sequence[Unanswered]) -> CostReport:
    """Adds the agents' reports together, counting once a claim, and an agent that has two addresses."""
    # The node's name is part of the key, because nodes with cloned disks share a ledger id.
    distinct = {
        (report.nodes[0].node, report.nodes[0].ledger_id or index): report
        for index, report in enumerate(reports)
    }.values()
    by_keys: dict[tuple[str, ...], CostRow] = {}
    total = CostRow("total", 0, 0, breakdown=Breakdown())
    for report in distinct:
        # An agent of the first release has no breakdown even of nothing.
        total = _added(total, report.total) if report.rows else total
        for row in report.rows:
            keys = row.all_keys
            by_keys[keys] = _added(by_keys[keys], row) if keys in by_keys else row
    claims = counted_once(span for report in distinct for span in report.claims or ())
    storage = storage_by_row(claims)
    rows = [_with_storage(row, [storage[keys]] if keys in storage else []) for keys, row in by_keys.items()]
    days = [index for index, key in enumerate(reports[0].all_keys) if key == DAY.name]
    rows.sort(key=lambda row: ([row.all_keys[index] for index in days], -row.microcents, row.name))
    return CostReport(
        reports[0].strategy,
        reports[0].by,
        any(report.estimated for report in distinct),
        _with_storage(total, list(storage.values())),
        rows,
        [node for report in distinct for node in report.nodes],
        unanswered,
        min(_known(report.from_s for report in distinct), default=None),
        max(_known(report.to_s for report in distinct), default=None),
        reports[0].keys,
        claims or None,
        max(_known(report.format_1_until_s for report in distinct), default=None),
        sum(report.unlabelled_microcents or 0 for report in distinct) or None,
        list(dict.fromkeys(note for report in distinct for note in report.notes or ())) or None,
    )


def _known(times_s: Iterable[float | None]) -> list[float]:
    return [time_s for time_s in times_s if time_s is not None]


def _added(first: CostRow, second: CostRow) -> CostRow:
    """Adds all but the storage, which two nodes can share."""
    return CostRow(
        first.name,
        first.microcents + second.microcents,
        first.monthly_dollars + second.monthly_dollars,
        add_known(first.waste_microcents, second.waste_microcents),
        first.keys,
        add_breakdowns(first.breakdown, second.breakdown),
    )


def _with_storage(row: CostRow, parts: Sequence[tuple[int, float]]) -> CostRow:
    if not parts:
        return replace(row, storage_microcents=None, storage_gib_hours=None)
    microcents, gib_hours = sum(part[0] for part in parts), sum(part[1] for part in parts)
    return replace(row, storage_microcents=microcents, storage_gib_hours=round(gib_hours, 9))
