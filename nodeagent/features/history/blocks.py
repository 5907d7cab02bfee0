"""Some consecutive samples of the whole node, as the recorder gathers them and as readers see them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from nodeagent.features.history.layouts import CgroupLayout, ContainerLayout, Layout, Row
from nodeagent.model.cluster import ApiPod

T = TypeVar("T")

_SHORTEST_GAP_S, _GAP_INTERVALS = 10, 3
_ITEMS_BETWEEN_PAUSES = 10
_MOST_ENDED_RUNS_IN_A_BLOCK = 500  # so that pods which come and go are written, and not kept in memory
decode_row = msgspec.msgpack.Decoder().decode
_decode_layout = msgspec.msgpack.Decoder(Layout).decode


def is_gap(elapsed_s: float, interval_s: float) -> bool:
    """Tells whether two samples are further apart than a busy node explains."""
    return elapsed_s > max(_SHORTEST_GAP_S, _GAP_INTERVALS * interval_s)


def giving_way(items: Iterable[T]) -> Iterator[T]:
    """Yields the items of long work, and now and then gives the GIL to any scrape that waits for it."""
    for count, item in enumerate(items, 1):
        if count % _ITEMS_BETWEEN_PAUSES == 0:
            time.sleep(0)
        yield item


class Subject:
    """A pod, the node or another cgroup, for as long as its layout stays the same."""

    def __init__(self, key: str, namespace: str, name: str, packed_layout: bytes) -> None:
        self.key, self.namespace, self.name, self.packed_layout = key, namespace, name, packed_layout

    def unopened(self) -> "Subject":
        """Returns a copy for a reader, so that what it decodes is freed when it has finished."""
        return Subject(self.key, self.namespace, self.name, self.packed_layout)

    @cached_property
    def layout(self) -> Layout:
        return _decode_layout(self.packed_layout)

    @cached_property
    def cgroups(self) -> list[tuple[ContainerLayout | None, CgroupLayout, int]]:
        return self.layout.cgroups()

    @cached_property
    def api(self) -> ApiPod | None:
        return self.decode_api()

    def decode_api(self) -> ApiPod | None:
        """Returns what `api` does without keeping it, for a reader that goes through many pods once."""
        manifest = msgspec.msgpack.decode(facts.manifest) if (facts := self.layout.pod) else None
        return ApiPod.from_manifest(manifest) if manifest else None


class Named(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...


Accept = Callable[[Named], bool]  # tells which subjects to read


class Run(Protocol):
    """One subject's rows in a block: `count` of them, from the block's sample number `first`."""

    subject: Subject
    first: int
    count: int

    def row(self, index: int) -> Row: ...
    def column(self, index: int) -> Sequence[int | None]: ...


class Block(NamedTuple):
    sequence: int  # of its first sample, counted from the agent's start
    interval_s: float
    times_s: Sequence[float]
    monotonic_s: Sequence[float]
    runs: Sequence[Run]
    is_of_minutes: bool = False

    def runs_at(self, sample: int) -> list[Run]:
        return [run for run in self.runs if 0 <= sample - run.first < run.count]


class GatheredRun(NamedTuple):
    subject: Subject
    first: int
    rows: list[bytes]  # as MessagePack, which takes a tenth of a list's memory


class _DecodedRun:
    def __init__(self, subject: Subject, first: int, rows: list[bytes]) -> None:
        self.subject, self.first, self.count, self._rows = subject, first, len(rows), rows

    def row(self, index: int) -> Row:
        row: Row = decode_row(self._rows[index])
        return row

    def column(self, index: int) -> Sequence[int | None]:
        return self._columns[index]

    @cached_property
    def _columns(self) -> list[tuple[int | None, ...]]:
        return list(zip(*map(decode_row, self._rows), strict=True))


class Gathering:
    """A block that is being filled. One thread adds, and any may read."""

    def __init__(self, sequence: int, interval_s: float) -> None:
        self.sequence, self.interval_s = sequence, interval_s
        self.times_s: list[float] = []
        self.monotonic_s: list[float] = []
        self.runs: list[GatheredRun] = []
        self._latest_runs: dict[Subject, GatheredRun] = {}

    def add(self, time_s: float, monotonic_s: float, rows: Sequence[tuple[Subject, bytes]]) -> None:
        index, latest = len(self.times_s), self._latest_runs
        for subject, row in rows:
            run = latest.get(subject)
            if run is None or run.first + len(run.rows) != index:
                run = latest[subject] = GatheredRun(subject, index, [])
                self.runs.append(run)
            run.rows.append(row)
        self.monotonic_s.append(monotonic_s)
        self.times_s.append(time_s)  # last, because a reader goes by its length

    def has_many_ended_runs(self, subjects: int) -> bool:
        """Tells whether the block should end early. Its last sample has so many `subjects`."""
        return len(self.runs) - subjects >= _MOST_ENDED_RUNS_IN_A_BLOCK

    def block(self, accept: Accept) -> Block:
        """Returns the samples so far, of the accepted subjects."""
        count = len(self.times_s)
        runs = [
            _DecodedRun(run.subject.unopened(), run.first, run.rows[: count - run.first])
            for run in self.runs[:]
            if run.first < count and accept(run.subject)
        ]
        return Block(self.sequence, self.interval_s, self.times_s[:count], self.monotonic_s[:count], runs)
