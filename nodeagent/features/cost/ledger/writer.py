"""Records billed time and its costs in the ledger. The caller keeps two threads from doing so at once."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from math import inf, nan

from nodeagent.features.cost.accounts import Remainders
from nodeagent.features.cost.items import Dimensions, Subject
from nodeagent.features.cost.ledger.batch import Batch, Row
from nodeagent.features.cost.ledger.file import DamagedError
from nodeagent.features.cost.ledger.outbox import Message, Outbox, OutboxPolicy, PubsubCostExporter
from nodeagent.features.cost.ledger.retention import expire_oldest_hour, overdue_hour_s
from nodeagent.features.cost.ledger.subjects import Stored, store_subjects
from nodeagent.features.cost.ledger.tally import DETAIL_COLUMNS
from nodeagent.features.cost.pricing.table import US_PER_S
from nodeagent.features.cost.timeline import Period

__all__ = ["Ledger", "Message", "OutboxPolicy", "PubsubCostExporter"]

# A row that lacks the split of some of its cost keeps none. A quantity is the sum of what is known.
_SUMS = ", ".join(
    f"{name} = {name} + excluded.{name}"
    if DETAIL_COLUMNS.get(name) == 1 or name == "microcents"
    else f"{name} = coalesce({name} + excluded.{name}, {name}, excluded.{name})"
    for name in ("microcents", "waste_microcents", *DETAIL_COLUMNS)
)
_ADD_COST = f"""
    INSERT INTO costs VALUES (?, ?, ?, ?, ?{", ?" * len(DETAIL_COLUMNS)})
    ON CONFLICT (hour_s, subject, kind) DO UPDATE SET {_SUMS}
"""
_EXTEND_CLAIM = """
    UPDATE claims SET end_us = ?1 WHERE volume = ?2 AND end_us = ?3
        AND (subject, claim, storage_class, size_bytes, microcents_per_month) IS (?4, ?5, ?6, ?7, ?8)
"""
_TOTALS = """
    SELECT pod_uid, namespace, pod, workload, dimensions, microcents, waste_microcents
    FROM subjects JOIN (
        SELECT subject, sum(microcents) AS microcents, sum(waste_microcents) AS waste_microcents
        FROM costs WHERE hour_s >= ? AND kind = ? GROUP BY subject
    ) ON subject = id
"""


class Ledger:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.id: str = db.execute("SELECT id FROM ledger").fetchone()[0]
        self._outbox = Outbox(db)
        # The oldest hour, if the last commit kept it although the wall clock called it too old.
        self.held_hour_s: int | None = None
        self.written_until_us = self.billed_until_us()  # as this connection last left it
        self.format_1_until_us: int | None = db.execute("SELECT format_1_until_us FROM ledger").fetchone()[0]
        self._subjects: dict[Subject, Stored] = {}  # those of the last commit

    def is_as_left(self) -> bool:
        """Returns whether the file still holds this ledger, as far as this connection wrote it."""
        self._db.execute("PRAGMA shrink_memory")  # cached pages could hide a file copied over this one
        try:
            found = self._db.execute("SELECT id, billed_until_us FROM ledger").fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return False  # it has no such table
        return found == [(self.id, self.written_until_us)]

    def billed_until_us(self) -> int | None:
        mark_us: int | None = self._db.execute("SELECT billed_until_us FROM ledger").fetchone()[0]
        return mark_us

    def remainders(self) -> Remainders:
        rows = self._db.execute("SELECT pod_uid, kind, grains, waste_grains FROM remainders")
        return {(uid, kind): (grains, waste) for uid, kind, grains, waste in rows}

    def commit(
        self,
        batch: Batch,
        remainders: Remainders,
        now_s: float,
        retention_s: float,
        outbox: OutboxPolicy | None,
        keep_from_hour_s: float = inf,
    ) -> int:
        """Writes the batch in one transaction, and returns how many messages the outbox's cap dropped.

        Hours from `keep_from_hour_s` on don't expire in it.
        """
        with self._db:
            self._db.execute("UPDATE ledger SET billed_until_us = ?", (batch.periods[-1].end_us,))
            # Expiring one hour more than the batch can add keeps a commit small, and still catches up.
            is_holding = not all(
                expire_oldest_hour(self._db, retention_s, keep_from_hour_s)
                for _ in range(len(batch.periods) + 1)
            )
            self._add_periods(batch.periods)
            subjects = self._add_costs(batch)
            self._db.execute("DELETE FROM remainders")
            rows = [key + grains for key, grains in remainders.items()]
            self._db.executemany("INSERT INTO remainders VALUES (?, ?, ?, ?)", rows)
            dropped = self._outbox.queue(batch.messages, outbox) if outbox else 0
            if keep_from_hour_s == inf:
                self.held_hour_s = overdue_hour_s(self._db, now_s, retention_s) if is_holding else None
        self.written_until_us, self._subjects = batch.periods[-1].end_us, subjects
        return dropped

    def periods(self, from_hour_s: int) -> list[Period]:
        """Returns the periods from that hour on, and the one before, which shows if it began in a gap."""
        query = """
            SELECT * FROM periods
            WHERE start_us >= coalesce((SELECT max(start_us) FROM periods WHERE start_us < :from), :from)
            ORDER BY start_us
        """
        return [_period(row) for row in self._db.execute(query, {"from": from_hour_s * US_PER_S})]

    def totals(self, from_hour_s: int, kind: str) -> Iterator[Row]:
        """Yields one row for each subject, summed from that hour on."""
        for uid, namespace, pod, workload, dimensions, *amounts in self._db.execute(
            _TOTALS, (from_hour_s, kind)
        ):
            subject = Subject(uid, namespace, pod, workload, _dimensions(dimensions))
            yield Row(from_hour_s, subject, kind, *amounts)

    def queued_count(self) -> int:
        return self._outbox.queued_count()

    def dropped_count(self) -> int:
        return self._outbox.dropped_count()

    def oldest_messages(self, count: int) -> list[Message]:
        return self._outbox.oldest(count)

    def remove_messages(self, messages: Sequence[Message]) -> int:
        return self._outbox.remove(messages)

    def _add_periods(self, periods: Sequence[Period]) -> None:
        last = self._db.execute("SELECT * FROM periods ORDER BY start_us DESC LIMIT 1").fetchone()
        first = (last and _period(last).joined(periods[0])) or periods[0]
        rows = [
            (each.start_us, each.end_us, each.billed_us, each.estimated) for each in (first, *periods[1:])
        ]
        self._db.executemany("INSERT OR REPLACE INTO periods VALUES (?, ?, ?, ?)", rows)

    def _add_costs(self, batch: Batch) -> dict[Subject, Stored]:
        rows = list(batch.rows())
        last_hours_s = {row.subject: row.hour_s for row in rows}
        stored = store_subjects(self._db, last_hours_s, batch.namespace_labels(), self._subjects)
        # SQLite stores NaN as NULL, and sqlite3 binds it quicker than None, for which it seeks an adapter.
        costs = (
            [
                hour_s,
                stored[subject].id,
                kind,
                microcents,
                *[nan if n is None else n for n in (waste, *detail)],
            ]
            for hour_s, subject, kind, microcents, waste, detail in rows
        )
        self._db.executemany(_ADD_COST, costs)
        for (volume, subject, *terms), start_us, end_us in batch.spans():
            claim = (end_us, volume, start_us, stored[subject].id, *terms)
            if not self._db.execute(_EXTEND_CLAIM, claim).rowcount:
                self._db.execute("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?)", claim)
        return stored


def _dimensions(text: str) -> Dimensions:
    try:
        return tuple(json.loads(text).items())
    except (ValueError, TypeError, AttributeError):
        raise DamagedError("a row's dimensions are garbled") from None


def _period(row: tuple[int, int, int, int]) -> Period:
    return Period(*row[:3], estimated=bool(row[3]))
