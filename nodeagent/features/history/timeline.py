"""Finds the blocks of a time, among the samples, the minutes and what is still in memory."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nodeagent.features.history.blocks import Accept, Block, Gathering, Subject, is_gap
from nodeagent.features.history.codec import SegmentDecoder
from nodeagent.features.history.storage.records import to_us
from nodeagent.features.history.storage.segments import HOUR_S, Segment, Segments

_MINUTE_S = 60
Start = tuple[int, int]  # of a segment, which its minutes and its histograms share
Span = tuple[float, float, float]  # a block's start and end, and the sampler's interval


class _Part(NamedTuple):
    """A segment, or a block in memory."""

    spans: list[Span]
    decode: Callable[[Iterable[int], Accept], Iterator[Block]]  # takes positions in `spans`, in order
    subjects: Callable[[], Iterable[tuple[Subject, float]]]


class _Place(NamedTuple):
    start_s: float
    end_s: float  # no sample in it is later
    open: Callable[[], _Part]
    segment: Segment | None = None


class Timeline:
    def __init__(self, segments: Segments, unstored: Callable[[], list[Gathering]]) -> None:
        self._segments, self._unstored = segments, unstored

    def blocks(
        self, since_s: float, until_s: float, accept: Accept, *, prefers_minutes: bool = False
    ) -> Iterator[Block]:
        """Yields the blocks that touch a range, oldest first. After the clock was set back, some overlap."""
        return _blocks(self._parts(since_s, until_s, prefers_minutes), since_s, until_s, accept)

    def unsummed(self, since_s: float, until_s: float, accept: Accept) -> tuple[set[Start], Iterator[Block]]:
        """Returns the segments of samples that have no minutes yet, and their blocks and those in memory."""
        places = self._places(prefers_minutes=True)
        places = [place for place in places if not (place.segment and place.segment.kind == "minutes")]
        starts = {place.segment[:2] for place in places if place.segment}
        return starts, _blocks(_opened(places, since_s, until_s), since_s, until_s, accept)

    def spans(self, since_s: float, until_s: float) -> Iterator[Span]:
        for part in self._parts(since_s, until_s, prefers_minutes=True):
            yield from (span for span in part.spans if span[1] >= since_s and span[0] <= until_s)

    def subjects(self, since_s: float, until_s: float) -> Iterator[Iterable[tuple[Subject, float]]]:
        """Yields the subjects of each segment that touches a range."""
        return (part.subjects() for part in self._parts(since_s, until_s, prefers_minutes=True))

    def nearest(self, since_s: float, until_s: float) -> tuple[float | None, float | None]:
        """Returns the last end of a block before a range, and the first start of one after it."""
        places, before, after = self._places(prefers_minutes=True), -math.inf, math.inf
        for place in sorted(places, key=lambda place: -place.end_s):
            if place.start_s < since_s and place.end_s > before:
                before = max([before, *(end_s for _, end_s, _ in place.open().spans if end_s < since_s)])
        for place in sorted(places, key=lambda place: place.start_s):
            if place.end_s > until_s and place.start_s < after:
                after = min([after, *(start_s for start_s, _, _ in place.open().spans if start_s > until_s)])
        return None if math.isinf(before) else before, None if math.isinf(after) else after

    def samples_up_to(
        self, at_s: float | None, count: int, accept: Accept = lambda subject: True
    ) -> list[tuple[Block, int]]:
        """Returns the sample that was being served at `at_s`, after up to `count` - 1 that led up to it.

        Each is a block and a position in it. With None it is the last one. If a time occurred twice, because
        the clock was set back, the later one counts.
        """
        # Replies cut their times to whole seconds, and the time in a reply must find that reply's sample.
        before_s = math.inf if at_s is None else at_s + (1e-6 if at_s % 1 else 1)
        found: list[tuple[Block, int]] = []
        for place in reversed(self._places(prefers_minutes=False)):
            is_near = at_s is None or (place.start_s < before_s and at_s <= place.end_s + 3 * HOUR_S)
            if not (found or is_near):
                continue
            part = place.open()
            for index, (start_s, end_s, interval_s) in reversed(list(enumerate(part.spans))):
                if (
                    not found
                    and at_s is not None
                    and (start_s >= before_s or is_gap(at_s - end_s, interval_s))
                ):
                    continue
                [block] = part.decode([index], accept)
                if found and not _leads_to(block, found[0][0]):
                    return found
                end = bisect_left(block.times_s, math.inf if found else before_s)
                if block.is_of_minutes and at_s is not None and not found:  # a row ends its minute
                    end = min(bisect_left(block.times_s, at_s) + 1, len(block.times_s))
                found[:0] = [(block, sample) for sample in range(end)]
                if len(found) >= count:
                    return found[-count:]
        return found

    def _parts(self, since_s: float, until_s: float, prefers_minutes: bool) -> Iterator[_Part]:
        return _opened(self._places(prefers_minutes), since_s, until_s)

    def _places(self, prefers_minutes: bool) -> list[_Place]:
        """Returns the places in the order in which they were recorded."""
        unstored = self._unstored()  # first, because a block leaves memory only after the store has it
        in_memory = {to_us(each.times_s[0]) for each in unstored}
        by_start = {
            segment[:2]: segment
            for kind in (("samples", "minutes") if prefers_minutes else ("minutes", "samples"))
            for segment in self._segments.of_kind(kind)
        }
        stored = [self._stored_place(by_start[start], in_memory) for start in sorted(by_start)]
        return stored + [_place_in_memory(each) for each in unstored]

    def _stored_place(self, segment: Segment, in_memory: set[int]) -> _Place:
        def open_part() -> _Part:
            decoder = SegmentDecoder(self._segments.content(segment), is_of_minutes=segment.kind == "minutes")
            records = [each for each in decoder.spans() if to_us(each.start_s) not in in_memory]
            return _Part(
                [(each.start_s, each.end_s, each.interval_s) for each in records],
                lambda wanted, accept: decoder.blocks(map(records.__getitem__, wanted), accept),
                decoder.subjects,
            )

        return _Place(segment.wall_s, segment.hour_end_s, open_part, segment)


def _opened(places: list[_Place], since_s: float, until_s: float) -> Iterator[_Part]:
    for place in sorted(places, key=lambda place: place.start_s):
        if place.end_s >= since_s and place.start_s <= until_s:
            yield place.open()


def _blocks(parts: Iterable[_Part], since_s: float, until_s: float, accept: Accept) -> Iterator[Block]:
    for part in parts:
        wanted = [index for index, span in enumerate(part.spans) if span[1] >= since_s and span[0] <= until_s]
        yield from part.decode(wanted, accept)


def _place_in_memory(gathering: Gathering) -> _Place:
    start_s, end_s = gathering.times_s[0], gathering.times_s[-1]
    part = _Part(
        [(start_s, end_s, gathering.interval_s)],
        lambda wanted, accept: (gathering.block(accept) for _ in wanted),
        lambda: [(run.subject, start_s) for run in gathering.runs[:]],
    )
    return _Place(start_s, end_s, lambda: part)


def _leads_to(block: Block, following: Block) -> bool:
    """Tells whether one agent recorded `following` right after `block`."""
    if block.is_of_minutes != following.is_of_minutes:
        return False
    if block.is_of_minutes:
        elapsed_s = following.monotonic_s[0] - block.monotonic_s[-1]
        return block.sequence < following.sequence and not is_gap(elapsed_s - _MINUTE_S, block.interval_s)
    return block.sequence + len(block.times_s) == following.sequence
