"""Has SQLite group, sum and sort the costs of one report, on a read-only connection of its own."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from nodeagent.features.cost.breakdown import Breakdown
from nodeagent.features.cost.claims import ClaimSpan, counted_once, storage_by_row
from nodeagent.features.cost.grouping import DAY, Choice, Key
from nodeagent.features.cost.items import Subject
from nodeagent.features.cost.ledger.books import Extract
from nodeagent.features.cost.ledger.clauses import Clauses
from nodeagent.features.cost.ledger.file import connect_read_only
from nodeagent.features.cost.ledger.tally import DETAIL_COLUMNS
from nodeagent.features.cost.pricing.table import US_PER_S
from nodeagent.model.value import Value

# Python holds the GIL for one page at a time, which is well under a millisecond.
PAGE_ROWS = 250
MOST_CLAIM_SPANS = 25_000  # they are held in memory
_SUBJECTS_AT_ONCE = 10_000
_SCRATCH_CACHE_KIB = 2048
_PAGING_CACHE_KIB = 64

_SUBJECT = "namespace, pod, workload, dimensions, labels, namespace_labels"
_SUBJECT_OF_LEDGER = """
    namespace, pod, workload, dimensions,
    (SELECT labels FROM label_sets WHERE id = label_set) AS labels,
    (SELECT labels FROM label_sets WHERE id = namespace_label_set) AS namespace_labels
"""
_CLAIM = "volume, claim, storage_class, size_bytes, microcents_per_month, start_us, end_us"
# `unsplit` counts the rows that have no details.
_OF_COSTS = ("microcents", "waste_microcents", "unsplit", *DETAIL_COLUMNS)
_AMOUNTS = (*_OF_COSTS, "storage_microcents", "storage_gib_hours")
# Rounded, since the JSON that SQLite writes has only fifteen digits anyway.
_BREAKDOWN = ", ".join(
    f"coalesce({name}, 0)" if units == 1 else f"round({name} / {units}, 9)"
    for name, units in DETAIL_COLUMNS.items()
)
_GROUP_SUM = f"""
    coalesce(microcents, 0), waste_microcents, storage_microcents, round(storage_gib_hours, 9),
    json(CASE WHEN unsplit > 0 THEN 'null' ELSE json_array({_BREAKDOWN}) END)
"""


class GroupSum(Value, frozen=True):
    keys: tuple[str, ...] = ()
    microcents: int = 0
    waste_microcents: int | None = None
    storage_microcents: int | None = None
    storage_gib_hours: float | None = None
    breakdown: Breakdown | None = Breakdown()


_decode_page = msgspec.json.Decoder(list[GroupSum]).decode


class Sums:
    """Collects costs in temporary tables, which spill into unnamed files beside the ledger.

    Each statement on the ledger is short and is its own transaction, so the writer can commit between any
    two. After `rank`, the ledger is not read again. Any method may raise sqlite3.Error.
    """

    def __init__(
        self, path: Path, kinds: Sequence[str], keys: Sequence[Key], choice: Choice, node: str
    ) -> None:
        self._kinds = {f"kind_{index}": kind for index, kind in enumerate(kinds)}
        self._clauses, self._days = Clauses(keys, choice, node), choice.days
        self._day_index = keys.index(DAY) if DAY in keys else None
        self._key_columns = ", ".join(f"key_{index}" for index in range(len(keys)))
        self._db = connect_read_only(path)
        try:
            # A pod has no other disk to write to. If this one is read-only, a small report still works.
            with suppress(sqlite3.OperationalError):
                directory = str(path.parent.absolute()).replace("'", "''")
                self._db.execute(f"PRAGMA temp_store_directory = '{directory}'")
            self._db.executescript(f"""
                PRAGMA temp_store = FILE;
                PRAGMA temp.cache_size = -{_SCRATCH_CACHE_KIB};
                PRAGMA temp.journal_mode = OFF;
                CREATE TEMP TABLE parts ({self._key_columns}, {", ".join(_AMOUNTS)});
                CREATE TEMP TABLE unwritten (day, kind, {_SUBJECT}, {", ".join(_OF_COSTS)});
                CREATE TEMP TABLE seen_claims ({_SUBJECT}, {_CLAIM});
            """)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def ledger_id(self) -> str | None:
        ledger_id: str | None = self._db.execute("SELECT max(id) FROM ledger").fetchone()[0]
        return ledger_id

    def add_hours(self, from_hour_s: int, until_hour_s: int) -> None:
        """Adds the ledger's costs of those hours, leaving out `until_hour_s` itself.

        In a report by day, they must all be of one day.
        """
        sums = ", ".join(f"sum({name}) AS {name}" for name in _OF_COSTS if name != "unsplit")
        source = f"""
            SELECT sums.*, {_SUBJECT_OF_LEDGER} FROM (
                SELECT subject, kind, sum(cpu_microcents IS NULL) AS unsplit, {sums} FROM costs
                WHERE hour_s >= :from AND hour_s < :until
                    AND kind IN ({", ".join(f":{key}" for key in self._kinds)})
                GROUP BY subject, kind
            ) AS sums CROSS JOIN subjects ON subject = subjects.id
        """
        hours = {"from": from_hour_s, "until": until_hour_s, "day": self._days.name_of(from_hour_s)}
        self._add_parts(source, hours | self._kinds)

    def add_unwritten(self, extract: Extract, until_hour_s: int) -> None:
        """Adds the costs and the claims that are not in the ledger yet."""

        def columns(subject: Subject) -> tuple[str | None, ...]:
            names = subject.namespace, subject.pod, subject.workload, json.dumps(dict(subject.dimensions))
            return *names, subject.labels, extract.namespace_labels.get(subject.namespace)

        days = {hour_s: self._days.name_of(hour_s) for hour_s in {row.hour_s for row in extract.rows}}
        rows = [
            (days[hour_s], kind, *columns(subject), microcents, waste, detail[0] is None, *detail)
            for hour_s, subject, kind, microcents, waste, detail in extract.rows
            if hour_s < until_hour_s
        ]
        self._insert("unwritten", rows)
        for day in set(days.values()):
            self._add_parts("SELECT * FROM unwritten WHERE day = :day", {"day": day})
        spans = [
            (*columns(subject), volume, *rest, *times) for (volume, subject, *rest), *times in extract.spans
        ]
        self._insert("seen_claims", spans)

    def copy_claims(self, from_hour_s: int, until_hour_s: int) -> None:
        """Takes the ledger's claims as they are now, since a later write moves the end of a span."""
        statement = f"""
            INSERT INTO seen_claims SELECT {_SUBJECT}, {_CLAIM} FROM (
                SELECT 'usage' AS kind, {_SUBJECT_OF_LEDGER}, {_CLAIM}
                FROM claims CROSS JOIN subjects ON subject = subjects.id
                WHERE end_us > :from AND start_us < :until
            ) WHERE {self._clauses.condition} LIMIT {MOST_CLAIM_SPANS + 1}
        """
        times = {"from": from_hour_s * US_PER_S, "until": until_hour_s * US_PER_S}
        self._db.execute(statement, self._clauses.parameters | times)

    def add_claims(self, from_hour_s: int, until_hour_s: int) -> list[ClaimSpan] | None:
        """Adds the cost of the claims, and returns them. If they are too many, it returns None."""
        if self._db.execute("SELECT count(*) FROM seen_claims").fetchone()[0] > MOST_CLAIM_SPANS:
            return None
        query = f"""
            SELECT namespace, {_CLAIM}, {", ".join(self._clauses.keys)}
            FROM (SELECT 'usage' AS kind, * FROM seen_claims) WHERE {self._clauses.condition}
        """
        spans: list[ClaimSpan] = []
        for row in self._db.execute(query, self._clauses.parameters | {"day": ""}):
            namespace, volume, name, storage_class, size_bytes, price, start_us, end_us, *keys = row
            start_s, end_s = max(start_us / US_PER_S, from_hour_s), min(end_us / US_PER_S, until_hour_s)
            if keys[0] is not None and start_s < end_s:
                named = volume, f"{namespace}/{name}", storage_class, size_bytes
                spans += (ClaimSpan(*named, *part, price) for part in self._by_day(start_s, end_s, keys))
            if len(spans) > MOST_CLAIM_SPANS:
                return None
        spans, blank = counted_once(spans), [None] * len(_OF_COSTS)
        self._insert("parts", [(*keys, *blank, *amounts) for keys, amounts in storage_by_row(spans).items()])
        return spans

    def rank(self) -> tuple[int, GroupSum, int]:
        """Sorts the groups, dearest first.

        It returns their number, their sum, and the microcents that a selector could not be applied to.
        """
        sums = ", ".join(f"sum({name}) AS {name}" for name in _AMOUNTS)
        self._db.execute(f"""
            CREATE TEMP TABLE ranked AS SELECT {self._key_columns}, {sums} FROM parts WHERE key_0 IS NOT NULL
            GROUP BY {self._key_columns} ORDER BY sum(microcents) DESC, {self._key_columns}
        """)
        [[count, total, unlabelled_microcents]] = self._db.execute(f"""
            SELECT count, json_array(json_array(json_array(), {_GROUP_SUM})),
                (SELECT coalesce(sum(microcents), 0) FROM parts WHERE key_0 IS NULL)
            FROM (SELECT count(*) AS count, {sums} FROM ranked)
        """)
        if count > PAGE_ROWS:
            self._db.execute("PRAGMA shrink_memory")  # a slow reader may keep this connection for long
            self._db.execute(f"PRAGMA temp.cache_size = -{_PAGING_CACHE_KIB}")
        return count, _decode_page(total)[0], unlabelled_microcents

    def pages(self) -> Iterator[list[GroupSum]]:
        """Yields the ranked groups, `PAGE_ROWS` at a time."""
        # A page comes as one JSON value, because sqlite3 gives up and retakes the GIL for every row.
        query = f"""
            SELECT json_group_array(json_array(json_array({self._key_columns}), {_GROUP_SUM}))
            FROM (SELECT * FROM ranked WHERE rowid > ? ORDER BY rowid LIMIT ?)
        """
        done = 0
        while page := _decode_page(self._db.execute(query, (done, PAGE_ROWS)).fetchone()[0]):
            done += len(page)
            yield page

    def _add_parts(self, source: str, parameters: Mapping[str, object]) -> None:
        keys = self._clauses.keys
        # Quantities go on as floats, because the byte-seconds of years could overflow an integer.
        sums = (f"sum({name}{'' if DETAIL_COLUMNS.get(name, 1) == 1 else ' * 1.0'})" for name in _OF_COSTS)
        statement = f"""
            INSERT INTO parts SELECT {", ".join(keys)}, {", ".join(sums)}, NULL, NULL FROM ({source})
            WHERE {self._clauses.condition} GROUP BY {", ".join(str(index + 1) for index in range(len(keys)))}
        """
        self._db.execute(statement, {**self._clauses.parameters, **parameters})

    def _insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def _by_day(
        self, start_s: float, end_s: float, keys: list[str]
    ) -> Iterable[tuple[float, float, list[str]]]:
        if (index := self._day_index) is None:
            return [(start_s, end_s, keys)]
        days = self._days.split(start_s, end_s)
        return ((day.start_s, day.end_s, [*keys[:index], day.name, *keys[index + 1 :]]) for day in days)


def dimension_names(db: sqlite3.Connection, from_hour_s: int) -> set[str]:
    """Returns the names of the dimensions that were recorded from that hour on."""
    query = """
        SELECT DISTINCT key FROM subjects, json_each(dimensions)
        WHERE subjects.id >= ? AND subjects.id < ? AND last_hour_s >= ?
    """
    [[first_id, last_id]] = db.execute(
        "SELECT coalesce((SELECT min(id) FROM subjects), 0), coalesce((SELECT max(id) FROM subjects), 0)"
    )
    return {
        name
        for start in range(first_id, last_id + 1, _SUBJECTS_AT_ONCE)
        for [name] in db.execute(query, (start, start + _SUBJECTS_AT_ONCE, from_hour_s))
    }
