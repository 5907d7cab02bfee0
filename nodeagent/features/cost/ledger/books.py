"""Keeps the ledger up to date through whatever happens to its file, and shares it between threads."""

import logging
import math
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Gauge

from nodeagent.clock import Clock
from nodeagent.errors import NodeAgentError, describe
from nodeagent.features.cost.accounts import Charge, Remainders
from nodeagent.features.cost.ledger.batch import Basis, Batch, HeldSpan, Row
from nodeagent.features.cost.ledger.file import (
    FILE_NAME,
    LedgerFile,
    LedgerUnavailableError,
    UpgradeError,
    is_damage,
    is_read_only,
)
from nodeagent.features.cost.ledger.outbox import Message, OutboxPolicy
from nodeagent.features.cost.ledger.writer import Ledger
from nodeagent.features.cost.pricing.table import US_PER_HOUR
from nodeagent.features.cost.timeline import Period
from nodeagent.model.times import format_time
from nodeagent.telemetry.health import Source

log = logging.getLogger(__name__)

# About two days of 110 pods. Beyond it, what can't be written is given up and becomes a gap.
_MAX_UNWRITTEN_ROWS = 20_000
# How long a report waits for the writer, which checks the whole file when it opens it.
_READ_WAIT_S = 8
_STOP_WAIT_S = 0.2
_UPGRADE_RETRY_S = 60  # each try reads the whole file, and fills what is left of the disk for a moment
_OPEN_REMEDY = "no costs are recorded; give --state-dir a directory that the agent may write, with free space"
_WRITE_REMEDY = "costs are held in memory until it can be written"


class ReportError(NodeAgentError):
    """A report can't be made. The message gives the cause."""


class Opening(NamedTuple):
    """The state in which the previous agent left the ledger."""

    billed_until_us: int | None
    remainders: Remainders


class Extract(NamedTuple):
    """The ledger from some hour on, with what is not yet written. It is empty if there is no ledger."""

    ledger_id: str | None = None
    periods: Sequence[Period] = ()
    rows: Sequence[Row] = ()
    problems: Sequence[str] = ()
    spans: Sequence[HeldSpan] = ()  # the unwritten ones
    namespace_labels: Mapping[str, str | None] = {}  # of the unwritten rows
    format_1_until_us: int | None = None


class Books:
    """Owns the ledger's writer. A fault of the file is reported to `source`, and raises only for a report."""

    def __init__(
        self,
        directory: Path,
        retention_s: float,
        outbox: OutboxPolicy | None,
        source: Source,
        registry: CollectorRegistry,
        clock: Clock,
    ) -> None:
        self.queued_messages = 0
        self.dropped_messages = 0
        self.written = threading.Event()  # set by each commit, and cleared by whoever publishes
        self.path = directory / FILE_NAME
        self.keep_from_hour_s = math.inf  # the report that is being summed has yet to read these hours
        self._retention_s = retention_s
        self._outbox = outbox
        self._source = source
        self._clock = clock
        self._lock = threading.Lock()
        self._file: LedgerFile | None = None
        self._ledger: Ledger | None = None
        self._batch = Batch(outbox is not None)
        self._damaged_files: Sequence[Path] = ()
        self._loss: tuple[float, str] | None = None  # when the file was last lost, and how to say so
        self._is_holding_back = False
        self._next_upgrade_s = -math.inf
        self._has_tried_to_open = threading.Event()
        Gauge(
            "nodeagent_cost_damaged_ledgers",
            "Damaged ledger files that are kept in the state directory.",
            registry=registry,
        ).set_function(lambda: len(self._damaged_files))

    def start(self) -> None:
        """Does nothing: the first cycle that has something to bill opens the file."""

    def stop(self) -> None:
        if self.has_unwritten():
            log.warning("ledger: stopping with costs that could not be written; that time becomes a gap")
        if self._lock.acquire(timeout=_STOP_WAIT_S):
            self._close()
            self._lock.release()

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def has_unwritten(self) -> bool:
        return bool(self._batch.periods)

    def stay_closed(self) -> None:
        self._source.absent(f"none is begun in {self.path.parent} until there is something to bill")

    def open(self) -> Opening | None:
        """Opens the ledger and returns where it left off, or None if it is open already or can't be."""
        if self._ledger is None and self._clock.monotonic_s() >= self._next_upgrade_s:
            with self._lock, self._guarded(_OPEN_REMEDY):
                if self._ledger is None:
                    self._has_tried_to_open.set()
                    self._discard_batch()  # another agent may have billed that time meanwhile
                    opening = self._open()
                    self._source.ok(str(self.path))
                    return opening
        return None

    def add(self, period: Period, charges: Sequence[Charge], basis: Basis | None = None) -> None:
        with self._lock:
            if self._ledger:
                self._batch.add(period, charges, basis)

    def flush(self, remainders: Remainders) -> None:
        with self._lock, self._guarded(_WRITE_REMEDY):
            if not self._batch.periods:
                return
            try:
                self._reopen_if_lost()
                if self._ledger is None or self._file is None:
                    return
                with self._source.timed():
                    dropped = self._ledger.commit(
                        self._batch,
                        remainders,
                        self._clock.wall_s(),
                        self._retention_s,
                        self._outbox,
                        self.keep_from_hour_s,
                    )
            except sqlite3.Error:
                if len(self._batch) > _MAX_UNWRITTEN_ROWS:
                    self._discard_batch()
                raise
            self._batch = Batch(self._outbox is not None)
            self._count_dropped(dropped)
            self.queued_messages = self._ledger.queued_count()
            self._damaged_files = self._damaged_files and self._file.damaged_files()
            held_back = self._held_back(self._ledger)
            if held_back and not self._is_holding_back:
                log.warning("ledger: %s", held_back)
            self._is_holding_back = bool(held_back)
            self._source.ok(f"{self.path}; {held_back}" if held_back else str(self.path))
            self.written.set()

    def extract(self, from_hour_s: int, kinds: Sequence[str]) -> Extract:
        """Returns a row for each subject, all in memory and while the writer waits. Raises ReportError."""
        with self._paused() as ledger:
            if ledger is None:
                return Extract()
            written = [row for kind in kinds for row in ledger.totals(from_hour_s, kind)]
            extract = self._outline(ledger, from_hour_s, kinds)
            return extract._replace(rows=[*written, *extract.rows])

    def begin_reading(
        self, from_hour_s: int, kinds: Sequence[str], read_open_hour: Callable[[int], None]
    ) -> Extract:
        """Returns an extract whose rows are only the unwritten ones. Raises ReportError.

        At the same instant it calls `read_open_hour` with the ledger's last hour, the only one that a
        later write can add to. Earlier hours may be read at leisure: none from `keep_from_hour_s` on
        expires, and the caller moves that mark on as it reads.
        """
        with self._paused() as ledger:
            if ledger is None:
                return Extract()
            self.keep_from_hour_s = from_hour_s
            read_open_hour((ledger.written_until_us or 0) // US_PER_HOUR * 3600)
            return self._outline(ledger, from_hour_s, kinds)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a fault of the file in the block into a ReportError, and sets a damaged file aside."""
        ledger = self._ledger
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if is_damage(error) and self._lock.acquire(timeout=_READ_WAIT_S):
                try:
                    with self._guarded(_WRITE_REMEDY):
                        self._reopen_if_lost()
                        if self._ledger is ledger:
                            raise
                finally:
                    self._lock.release()
            raise ReportError(f"{self.path}: {_cause(error)}") from error

    def is_open(self) -> bool:
        return self._ledger is not None

    def oldest_messages(self, count: int) -> list[Message]:
        with self._lock, self._guarded():
            self._reopen_if_lost()
            if self._ledger:
                return self._ledger.oldest_messages(count)
        return []

    def remove_messages(self, messages: Sequence[Message]) -> bool:
        """Takes messages out of the outbox, and returns whether that could be written."""
        with self._lock, self._guarded(_WRITE_REMEDY):
            self._reopen_if_lost()
            if self._ledger:
                self.queued_messages -= self._ledger.remove_messages(messages)
                return True
        return False

    @contextmanager
    def _paused(self) -> Iterator[Ledger | None]:
        """Keeps the writer waiting, and gives its ledger, or None if there has been nothing to bill."""
        if self.exists():
            self._has_tried_to_open.wait(_READ_WAIT_S)  # the first cycle opens it
        with self.reading():
            if not self._lock.acquire(timeout=_READ_WAIT_S):
                raise ReportError(f"{self.path} is busy, or its disk doesn't answer; try again")
            try:
                with self._guarded(_WRITE_REMEDY):
                    self._reopen_if_lost()
                if self._ledger is None:
                    status = self._source.report()
                    if status.state == "failing":
                        raise ReportError("; ".join(filter(None, (status.detail, status.remedy))))
                    if self.exists():
                        raise ReportError(f"{self.path} is not open; try again")
                yield self._ledger
            finally:
                self._lock.release()

    def _outline(self, ledger: Ledger, from_hour_s: int, kinds: Sequence[str]) -> Extract:
        """Returns the periods, the problems and the unwritten rows."""
        rows = [row for row in self._batch.rows() if row.kind in kinds and row.hour_s >= from_hour_s]
        problems = [f"a damaged ledger is kept as {path}, and is not counted" for path in self._damaged_files]
        if dropped := ledger.dropped_count():
            problems.append(f"{dropped} Pub/Sub message(s) of this ledger were dropped unsent")
        if self._loss and from_hour_s <= self._loss[0]:
            problems.append(self._loss[1])
        if ledger.held_hour_s is not None and from_hour_s < self._clock.wall_s() - self._retention_s:
            problems.append(self._held_back(ledger))
        periods, spans = ledger.periods(from_hour_s) + self._batch.periods, self._batch.spans()
        labels = self._batch.namespace_labels()
        return Extract(ledger.id, periods, rows, problems, spans, labels, ledger.format_1_until_us)

    @staticmethod
    def _held_back(ledger: Ledger) -> str:
        """Returns a sentence about hours that retention is holding back, or an empty string."""
        if ledger.held_hour_s is None:
            return ""
        return (
            f"hours from {format_time(ledger.held_hour_s)} on are kept beyond --cost-retention, because less "
            "than that has been recorded since: the clock jumped ahead, or the agent was not running"
        )

    def _open(self) -> Opening:
        self._file = LedgerFile(self.path.parent)
        try:
            ledger = Ledger(self._file.db)
            opening = Opening(ledger.billed_until_us(), ledger.remainders())
            self.queued_messages = ledger.queued_count()
            self._damaged_files = self._file.damaged_files()
        except BaseException:
            self._close()
            raise
        self._ledger = ledger
        self.written.set()
        return opening

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = self._ledger = None

    @contextmanager
    def _guarded(self, remedy: str = "") -> Iterator[None]:
        try:
            yield
        except LedgerUnavailableError as error:
            self._source.failing(f"{self.path}: {error}", error.remedy)
            if isinstance(error, UpgradeError):
                self._next_upgrade_s = self._clock.monotonic_s() + _UPGRADE_RETRY_S
        except (OSError, sqlite3.Error) as error:
            self._source.failing(f"{self.path}: {_cause(error)}", remedy)
            # If this fails too, the ledger stays closed, and `open` reports why.
            with suppress(OSError, sqlite3.Error, LedgerUnavailableError):
                self._reopen_after(error)

    def _reopen_if_lost(self) -> None:
        """Opens what is at the path, and says so, if the file was deleted, emptied or replaced."""
        if self._file is None or self._ledger is None:
            return
        if loss := self._file.loss() or (None if self._ledger.is_as_left() else "replaced"):
            now_s = self._clock.wall_s()
            note = f"{self.path} was found {loss} at {format_time(now_s)}; the costs that it held are lost"
            log.warning("ledger: %s", note)
            self._loss = now_s, note
            self._reopen()

    def _reopen_after(self, error: Exception) -> None:
        """Opens the file again if that can mend the error. A damaged one is set aside first."""
        if self._file and self._file.loss():
            self._reopen_if_lost()
        elif self._file and (is_damage(error) or is_read_only(error)):
            if is_damage(error):
                self._file.set_aside()
            self._reopen()

    def _reopen(self) -> None:
        """Closes and opens the ledger, keeping the batch for it."""
        written_until_us = self._ledger and self._ledger.written_until_us
        self._close()
        if (self._open().billed_until_us or 0) > (written_until_us or 0):
            # This file has billed the batch's time already. The next cycle opens it and starts from its mark.
            self._close()

    def _discard_batch(self) -> None:
        if self._batch.periods:
            log.warning("ledger: gave up on costs that could not be written; that time is now a gap")
            self._count_dropped(len(self._batch.messages))
            self._batch = Batch(self._outbox is not None)

    def _count_dropped(self, count: int) -> None:
        if count and not self.dropped_messages:
            log.warning("pubsub: dropping unsent messages; nodeagent_cost_pubsub_dropped_total counts them")
        self.dropped_messages += count


def _cause(error: OSError | sqlite3.Error) -> str:
    return (isinstance(error, OSError) and error.strerror) or describe(error)
