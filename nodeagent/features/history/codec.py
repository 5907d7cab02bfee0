"""Writes blocks into a segment by column, as differences, and reads them back. It loses nothing.

A subject's layout and its first row, the base, are stored once in a segment. A block holds only the columns
that differ from the base, and depends on no other block.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, compress
from operator import sub
from typing import Any, NamedTuple

import msgspec

from nodeagent.features.history.blocks import Accept, Block, Gathering, Subject, decode_row, giving_way
from nodeagent.features.history.layouts import Row
from nodeagent.features.history.storage.records import Record, RecordType, encode_record, scan_records, to_us
from nodeagent.model.value import Value

# Every block needs its layouts, so they are stored a second time, too far away for one bad page to hit both.
_COPY_AFTER_BYTES = 8192
_GROUP_BYTES = 8192
_COLUMNS_REMEMBERED = 256


class _StoredLayout(Value, frozen=True):
    number: int
    key: str
    namespace: str
    name: str
    layout: msgspec.Raw
    base: msgspec.Raw


class _StoredRun(Value, frozen=True):
    first: int
    count: int
    changes: msgspec.Raw  # the numbers of the columns, and a packed column for each


class _StoredBlock(Value, frozen=True):
    sequence: int
    times_us: Any  # a packed column
    monotonic_us: Any
    count: int
    # Each has its runs' layout numbers, and those runs compressed, so that one pod is read without the rest.
    groups: list[tuple[list[int], memoryview]]


_encode = msgspec.msgpack.Encoder().encode
_decode_layouts = msgspec.msgpack.Decoder(list[_StoredLayout]).decode
_decode_runs = msgspec.msgpack.Decoder(list[_StoredRun]).decode
_decode_columns = msgspec.msgpack.Decoder(tuple[list[int], list[msgspec.Raw]]).decode
_decode_block = msgspec.msgpack.Decoder(_StoredBlock).decode


def pack_column(values: Sequence[Any], base: int | None) -> Any:
    """Returns a constant as its difference from `base`, and else a factor and the differences in its units.

    Values that can't be subtracted follow a None instead.
    """
    try:
        steps = [values[0] - (base or 0), *map(sub, values[1:], values)]
    except TypeError:  # some are unknown
        return None if values.count(None) == len(values) else [None, *values]
    if values.count(values[0]) == len(values):
        return steps[0]
    factor = math.gcd(*steps)  # most sizes are whole pages
    return [factor, *(steps if factor == 1 else [step // factor for step in steps])]


def unpack_column(packed: Any, base: int | None, count: int) -> list[Any]:
    if not isinstance(packed, list):
        return [None if packed is None else (base or 0) + packed] * count
    factor, steps = packed[0], packed[1:]
    if factor is None:
        return steps
    return list(accumulate(steps if factor == 1 else [step * factor for step in steps], initial=base or 0))[
        1:
    ]


class SegmentEncoder:
    """Makes the records of one segment."""

    def __init__(self) -> None:
        self._layouts: dict[Subject, _StoredLayout] = {}  # those of the last block's last sample
        self._next_number = self._size_bytes = 0
        self._copies_due_bytes: dict[Subject, int] = {}

    def encode(self, block: Gathering, start_s: float | None = None) -> bytes:
        """Returns a block's records. One of minutes begins at `start_s`, before its first row."""
        before, self._layouts, new, runs = self._layouts, {}, [], []
        pack = lru_cache(_COLUMNS_REMEMBERED)(pack_column)  # many pods share their ages, and replicas more
        for subject, first, rows in giving_way(block.runs):
            if not (stored := self._layouts.get(subject) or before.get(subject)):
                names, raw = (subject.key, subject.namespace, subject.name), msgspec.Raw
                stored = _StoredLayout(self._next_number, *names, raw(subject.packed_layout), raw(rows[0]))
                self._next_number += 1
                new.append(subject)
            self._layouts[subject] = stored
            runs.append(
                (
                    stored.number,
                    _StoredRun(first, len(rows), encode_changes(rows, decode_row(stored.base), pack)),
                )
            )

        def record(type: RecordType, value: object) -> bytes:
            return encode_record(
                type, _encode(value), start_s or block.times_s[0], block.times_s[-1], block.interval_s
            )

        def layouts(type: RecordType, subjects: list[Subject]) -> bytes:
            return record(type, [self._layouts[each] for each in subjects]) if subjects else b""

        clocks = (pack_column(list(map(to_us, each)), 0) for each in (block.times_s, block.monotonic_s))
        times_us, monotonic_us = clocks
        records = layouts(RecordType.LAYOUTS, new)
        due = {each: due_bytes for each, due_bytes in self._copies_due_bytes.items() if each in self._layouts}
        due |= dict.fromkeys(new, self._size_bytes + len(records) + _COPY_AFTER_BYTES)
        records += record(
            RecordType.BLOCK,
            _StoredBlock(block.sequence, times_us, monotonic_us, len(block.times_s), _grouped(runs)),
        )
        reached_bytes = self._size_bytes + len(records)
        records += layouts(RecordType.LAYOUTS_AGAIN, [each for each in due if due[each] <= reached_bytes])
        self._copies_due_bytes = {each: due[each] for each in due if due[each] > reached_bytes}
        self._size_bytes += len(records)
        for subject, first, rows in block.runs:
            if first + len(rows) < len(block.times_s):  # it has gone or changed, so no later block needs it
                self._layouts.pop(subject, None)
                self._copies_due_bytes.pop(subject, None)
        return records


def _grouped(runs: list[tuple[int, _StoredRun]]) -> list[tuple[list[int], memoryview]]:
    groups, start, size_bytes = [], 0, 0
    for end, (_, run) in enumerate(runs, 1):
        size_bytes += len(run.changes)
        if size_bytes >= _GROUP_BYTES or end == len(runs):
            numbers, members = zip(*runs[start:end], strict=True)
            groups.append((list(numbers), memoryview(zlib.compress(_encode(members)))))
            start, size_bytes = end, 0
    return groups


def encode_changes(rows: list[bytes], base: Row, pack: Callable[..., Any] = pack_column) -> msgspec.Raw:
    """Returns the numbers of the columns that differ from the base, and those columns packed."""
    columns = list(zip(*map(decode_row, rows), strict=True))
    differs = list(map(len(rows).__ne__, map(tuple.count, columns, base)))
    numbers, changed = list(compress(range(len(base)), differs)), list(compress(columns, differs))
    try:
        return msgspec.Raw(_encode((numbers, list(map(pack, changed, compress(base, differs))))))
    except OverflowError:  # a difference can need more than 64 bits
        return msgspec.Raw(_encode((numbers, [[None, *values] for values in changed])))


class _Loaded(NamedTuple):
    subject: Subject
    base: Row


class _StoredRunReader:
    def __init__(self, loaded: _Loaded, stored: _StoredRun) -> None:
        self.subject, self._base = loaded
        self.first, self.count, self._stored = stored.first, stored.count, stored.changes

    def row(self, index: int) -> Row:
        row = self._base[:]
        for number, packed in zip(*decode_row(self._stored), strict=True):
            if isinstance(packed, list) and packed[0]:
                row[number] = (row[number] or 0) + packed[0] * sum(packed[1 : index + 2])
            else:
                row[number] = unpack_column(packed, row[number], index + 1)[index]
        return row

    def column(self, index: int) -> Sequence[int | None]:
        if (index := index % len(self._base)) not in self._changes:
            return [self._base[index]] * self.count
        return unpack_column(decode_row(self._changes[index]), self._base[index], self.count)

    @cached_property
    def _changes(self) -> dict[int, msgspec.Raw]:
        return dict(zip(*_decode_columns(self._stored), strict=True))


class SegmentDecoder:
    """Reads one segment. It holds the layouts of one block at a time, however many pods came and went."""

    def __init__(self, content: bytes, *, is_of_minutes: bool) -> None:
        self._records = list(scan_records(content))
        self._is_of_minutes = is_of_minutes
        self._accept: Accept | None = None
        self._loaded: dict[int, _Loaded | None] = {}  # the last block's

    def spans(self) -> list[Record]:
        """Returns the records of the blocks, whose times can be read without decoding them."""
        return self._of_type(RecordType.BLOCK)

    def subjects(self) -> Iterator[tuple[Subject, float]]:
        """Yields each subject, with the start of its first block."""
        for record in self._of_type(RecordType.LAYOUTS, RecordType.LAYOUTS_AGAIN):
            yield from ((_subject(stored), record.start_s) for stored in _decode_layouts(record.payload()))

    def blocks(self, spans: Iterable[Record], accept: Accept) -> Iterator[Block]:
        """Decodes those of `spans()` that are given, which must keep their order."""
        # None stands for a subject that isn't accepted.
        loaded = self._loaded if accept is self._accept else {}
        # Numbers rise, and a subject is in every block from its first to its last, so one pass finds all.
        unread = self._layouts(RecordType.LAYOUTS)
        for span in spans:
            stored = _decode_block(span.body)
            numbers = {number for group, _ in stored.groups for number in group}
            loaded = {number: loaded[number] for number in numbers & loaded.keys()}
            if missing := numbers - loaded.keys():
                loaded |= _load(unread, missing, accept)
            if missing := numbers - loaded.keys():  # a record is damaged, and the search for it passed others
                loaded |= _load(self._layouts(RecordType.LAYOUTS_AGAIN), missing, accept)
                unread = self._layouts(RecordType.LAYOUTS)
            self._accept, self._loaded = accept, (loaded := dict.fromkeys(numbers) | loaded)
            runs = [
                _StoredRunReader(found, run)
                for group, compressed in stored.groups
                if any(map(loaded.get, group))
                for number, run in zip(group, _decode_runs(zlib.decompress(compressed)), strict=True)
                if (found := loaded[number])
            ]
            times_s, monotonic_s = (
                [time_us / 1e6 for time_us in unpack_column(packed, 0, stored.count)]
                for packed in (stored.times_us, stored.monotonic_us)
            )
            yield Block(stored.sequence, span.interval_s, times_s, monotonic_s, runs, self._is_of_minutes)

    def _of_type(self, *types: RecordType) -> list[Record]:
        return [record for record in self._records if record.type in types]

    def _layouts(self, type: RecordType) -> Iterator[_StoredLayout]:
        for record in self._of_type(type):
            yield from _decode_layouts(record.payload())


def _subject(stored: _StoredLayout) -> Subject:
    return Subject(stored.key, stored.namespace, stored.name, bytes(stored.layout))


def _load(layouts: Iterator[_StoredLayout], numbers: set[int], accept: Accept) -> dict[int, _Loaded | None]:
    """Reads on until it has found all those numbers, or there are no more."""
    found: dict[int, _Loaded | None] = {}
    for stored in layouts:
        if stored.number in numbers:
            found[stored.number] = (
                _Loaded(_subject(stored), decode_row(stored.base)) if accept(stored) else None
            )
            if len(found) == len(numbers):
                break
    return found
