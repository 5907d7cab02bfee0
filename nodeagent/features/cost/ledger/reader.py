"""Reads the ledger for reports: beside the writer, one report at a time, in bounded memory."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby, islice
from typing import NamedTuple

from nodeagent.features.cost.claims import ClaimSpan
from nodeagent.features.cost.days import HOUR_S
from nodeagent.features.cost.grouping import DAY, Choice, Key, choose_keys, is_known_grouping
from nodeagent.features.cost.ledger.books import Books, Extract, ReportError
from nodeagent.features.cost.ledger.file import connect_read_only
from nodeagent.features.cost.ledger.sums import PAGE_ROWS, GroupSum, Sums, dimension_names

_TURN_WAIT_S = 20  # `cost report` waits thirty seconds for an answer
# A write waits for one such read at most.
_HOURS_AT_ONCE = 12
# Each holds a connection and a scratch file until its client has read it.
MOST_LONG_REPORTS = 16


class Asked(NamedTuple):
    from_hour_s: int
    until_hour_s: int  # which is left out
    kinds: Sequence[str]
    choice: Choice
    with_claims: bool


class Reading(NamedTuple):
    """The ledger's costs at one instant, by group. Its owner calls `close`."""

    extract: Extract
    keys: Sequence[Key]
    total: GroupSum = GroupSum()
    unlabelled_microcents: int = 0  # left out, because a selector can't be applied to them
    claims: Sequence[ClaimSpan] | None = ()  # None if they are too many
    pages: Iterable[list[GroupSum]] = ()  # dearest first; it can be read once
    close: Callable[[], None] = lambda: None


class LedgerReader:
    def __init__(self, books: Books, node_name: str) -> None:
        self._books = books
        self._node_name = node_name
        self._turn = threading.Lock()
        self._long_reports = threading.Semaphore(MOST_LONG_REPORTS)

    def read(self, asked: Asked, by: str, dimensions: Sequence[str]) -> Reading:
        """Sums the costs. Raises ReportError, or InputError for an unknown `by`.

        Besides the built-in keys, `by` may name one of `dimensions`, or a dimension recorded in that time.
        """
        with self._in_turn(), self._books.reading(), ExitStack() as opened:
            if not is_known_grouping(by, dimensions):
                dimensions = [*dimensions, *self._recorded_dimensions(asked.from_hour_s, asked.kinds)]
            keys = choose_keys(by, dimensions)
            extract, sums = self._collect(asked, keys, opened)
            if sums is None:
                return Reading(extract, keys)
            claims = sums.add_claims(asked.from_hour_s, asked.until_hour_s) if asked.with_claims else ()
            count, total, unlabelled_microcents = sums.rank()
            reading = Reading(extract, keys, total, unlabelled_microcents, claims)
            if count <= PAGE_ROWS:
                return reading._replace(pages=list(sums.pages()))
            if not self._long_reports.acquire(blocking=False):
                raise ReportError(f"{MOST_LONG_REPORTS} long reports are still being sent; try again")
            opened.callback(self._long_reports.release)
            return reading._replace(pages=self._pages(sums), close=opened.pop_all().close)

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        if not self._turn.acquire(timeout=_TURN_WAIT_S):
            raise ReportError(f"other reports kept the ledger busy for {_TURN_WAIT_S} seconds; try again")
        try:
            yield
        finally:
            self._books.keep_from_hour_s = math.inf
            self._turn.release()

    def _recorded_dimensions(self, from_hour_s: int, kinds: Sequence[str]) -> set[str]:
        extract = self._books.begin_reading(from_hour_s, kinds, lambda open_hour_s: None)
        if extract.ledger_id is None:
            return set()
        unwritten = {name for row in extract.rows for name, _ in row.subject.dimensions}
        with closing(connect_read_only(self._books.path)) as db:
            return unwritten | dimension_names(db, from_hour_s)

    def _collect(self, asked: Asked, keys: Sequence[Key], opened: ExitStack) -> tuple[Extract, Sums | None]:
        """Gathers the open hour and the unwritten rows at one instant, and then the earlier hours."""
        from_hour_s, until_hour_s, kinds, choice, with_claims = asked
        sums: Sums | None = None
        closed_until_s = from_hour_s

        def read_open_hour(open_hour_s: int) -> None:
            nonlocal sums, closed_until_s
            sums = opened.enter_context(closing(Sums(self._books.path, kinds, keys, choice, self._node_name)))
            closed_until_s = min(open_hour_s, until_hour_s)
            if from_hour_s <= open_hour_s < until_hour_s:
                sums.add_hours(open_hour_s, open_hour_s + HOUR_S)
            if with_claims:
                sums.copy_claims(from_hour_s, until_hour_s)

        extract = self._books.begin_reading(from_hour_s, kinds, read_open_hour)
        if sums is None:
            return extract, None
        sums.add_unwritten(extract, until_hour_s)
        hours = sorted(
            {each.hour_s for each in extract.periods if from_hour_s <= each.hour_s < closed_until_s}
        )
        for _, of_day in groupby(hours, lambda hour_s: DAY in keys and choice.days.name_of(hour_s)):
            while some := list(islice(of_day, _HOURS_AT_ONCE)):
                if not self._books.is_open():
                    raise ReportError(f"{self._books.path} was closed while it was being read; try again")
                sums.add_hours(some[0], some[-1] + HOUR_S)
                self._books.keep_from_hour_s = some[-1] + HOUR_S
        if sums.ledger_id() != extract.ledger_id:
            raise ReportError(f"{self._books.path} was replaced while it was being read; try again")
        return extract, sums

    def _pages(self, sums: Sums) -> Iterator[list[GroupSum]]:
        with self._books.reading():
            yield from sums.pages()
