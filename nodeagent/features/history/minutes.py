"""Sums a segment of samples up into a row a minute."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from nodeagent.features.history.blocks import Block, Gathering, Run, Subject, giving_way, is_gap
from nodeagent.features.history.codec import SegmentEncoder
from nodeagent.features.history.layouts import CGROUP_COLUMNS

_ROWS_IN_A_BLOCK = 20
_RATE, _WORKING_SET = map(CGROUP_COLUMNS.index, ("cpu_rate", "working_set_bytes"))


def encode_minutes(blocks: Iterable[Block]) -> bytes:
    """Returns the records of a segment with a row for each of the blocks."""
    encoder, records = SegmentEncoder(), []
    gathering: Gathering | None = None
    first_s = 0.0
    # The last block's subjects, each with the copy that is gathered, which holds nothing decoded.
    copies: dict[Subject, Subject] = {}
    for block in blocks:
        if gathering and (
            len(gathering.times_s) == _ROWS_IN_A_BLOCK
            or gathering.has_many_ended_runs(len(copies))
            or is_gap(block.times_s[0] - gathering.times_s[-1], block.interval_s)
        ):
            records.append(encoder.encode(gathering, first_s))
            gathering = None
        if not block.runs:  # its layouts are lost
            continue
        if gathering is None:
            gathering, first_s = Gathering(block.sequence, block.interval_s), block.times_s[0]
        copies = {run.subject: copies.get(run.subject) or run.subject.unopened() for run in block.runs}
        rows = [(copies[run.subject], _minute_row(block, run)) for run in giving_way(block.runs)]
        gathering.add(block.times_s[-1], block.monotonic_s[-1], rows)
    return b"".join([*records, encoder.encode(gathering, first_s) if gathering else b""])


def _minute_row(block: Block, run: Run) -> bytes:
    row = run.row(run.count - 1)
    earlier_s = block.monotonic_s[-1] - block.monotonic_s[run.first + run.count - 1]
    row += (run.count, round(earlier_s * 1000))
    for _, _, column in run.subject.cgroups:
        row[column + _RATE], peak_rate = _mean_and_peak(run.column(column + _RATE))
        row += (peak_rate, *_mean_and_peak(run.column(column + _WORKING_SET)))
    return msgspec.msgpack.encode(row)


def _mean_and_peak(values: Sequence[int | None]) -> tuple[int | None, int | None]:
    known: Sequence[Any] = [value for value in values if value is not None] if None in values else values
    return (round(sum(known) / len(known)), max(known)) if known else (None, None)
