"""Draws `nodeagent history`, and writes it as CSV."""

import csv
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nodeagent.client.views.lines import Line, print_lines
from nodeagent.client.views.terminal import count_of, csv_text, format_bytes, make_console, printable
from nodeagent.client.views.times import local_time, zone_name
from nodeagent.features.history.chart import LIMIT_MARK, REQUEST_MARK, Column, chart_lines
from nodeagent.features.history.model import History, Point
from nodeagent.features.history.schema import PointSchema

_MARGIN, _WIDEST = 12, 160
_PIPED_WIDTH = 100
_EVENTS_LISTED = 10
_LABEL_EVERY = 20  # columns
_LONGEST_HOLD_S = 90  # a point fills the columns since the one before, if that was a minute's row at most


def _millicores(cores: float) -> str:
    return f"{cores * 1000:.0f}m" if cores >= 0.00995 else f"{cores * 1000:.1f}m"


def _disk_column(point: Point) -> Column:
    if point.ephemeral_limit_bytes:  # it holds for only a part of the disk use
        return Column(point.ephemeral_bytes, None, point.ephemeral_limit_bytes)
    return Column(point.disk_bytes, None, point.disk_capacity_bytes)


class _Figure(NamedTuple):
    title: str
    column: Callable[[Point], Column]
    mean: Callable[[Point], float | None] | None
    label: Callable[[float], str]


_FIGURES = (
    _Figure(
        "CPU",
        lambda p: Column(p.cpu_peak_cores, p.cpu_request_cores, p.cpu_limit_cores),
        lambda p: p.cpu_cores,
        _millicores,
    ),
    _Figure(
        "Memory",
        lambda p: Column(p.working_set_peak_bytes, p.memory_request_bytes, p.memory_limit_bytes),
        lambda p: p.working_set_bytes,
        format_bytes,
    ),
    _Figure(
        "Disk",
        _disk_column,
        None,
        format_bytes,
    ),
)


class _Axis(NamedTuple):
    start_s: float
    end_s: float
    columns: int

    def column_of(self, time_s: float) -> int:
        share = (time_s - self.start_s) / max(1, self.end_s - self.start_s)
        return max(0, min(int(share * self.columns), self.columns - 1))


def draw(histories: Sequence[History]) -> None:
    console = make_console()
    width = min(console.width, _WIDEST) if console.is_terminal else _PIPED_WIDTH
    for index, history in enumerate(histories):
        print_lines(console, [*[[]] * (index > 0), *history_lines(history, width)])


def history_lines(history: History, width: int) -> Iterator[Line]:
    """Yields the charts, which cover only the time in which there are points."""
    points = sorted(history.points, key=lambda point: point.time_s)
    first_s, last_s = points[0].time_s, points[-1].time_s
    # What ends a pod happens just after its last sample.
    marked = [event for event in history.events if first_s <= event.time_s <= last_s + _LONGEST_HOLD_S]
    axis = _Axis(first_s, max([last_s, *(event.time_s for event in marked)]), max(10, width - _MARGIN))
    name = "/".join(filter(None, [history.namespace, history.pod, history.container]))
    start, end = local_time(axis.start_s, with_date=True), local_time(axis.end_s, with_date=True)
    period = f"{start} to {end.removeprefix(start[:11])} {zone_name(axis.end_s)}"
    yield [
        (printable(name or history.node), "bold"),
        (f" on {printable(history.node)}" * bool(name) + f"  {period}", ""),
    ]
    spans = list(_spans(points, history, axis))
    for figure in _FIGURES:
        columns = _columns(figure, spans, axis)
        yield []
        yield [(figure.title, "bold"), ("  " + _caption(figure, points, is_node=not name), "")]
        if any(column.value is not None for column in columns):
            yield from chart_lines(columns, figure.label, _MARGIN)
    if marked:
        marks = {axis.column_of(event.time_s): event.type[:1] for event in marked}
        row = "".join(marks.get(column, " ") for column in range(axis.columns))
        yield [("events".rjust(_MARGIN - 2) + "  ", "dim"), (printable(row), "bold red")]
    yield [(" " * _MARGIN + _time_labels(axis), "dim")]
    yield [(" " * _MARGIN + "Each column is the highest sample in its time.", "dim")]
    if notes := list(_notes(history, axis)):
        yield from [[], *notes]


def _notes(history: History, axis: _Axis) -> Iterator[Line]:
    """Yields a line for each gap, and for the newest events."""
    times_s = [axis.start_s, axis.end_s, *(event.time_s for event in history.events)]
    with_date = len({time.localtime(time_s)[:3] for time_s in times_s}) > 1
    for gap in history.gaps:
        if gap.end_s > axis.start_s and gap.start_s < axis.end_s:
            start, end = local_time(gap.start_s, with_date), local_time(gap.end_s, with_date)
            yield [(f"Nothing was recorded from {start} to {end}.", "yellow")]
    if older := len(history.events[:-_EVENTS_LISTED]) + (history.omitted_events or 0):
        yield [(f"`nodeagent events` lists {count_of(older, 'earlier event')}.", "dim")]
    for event in history.events[-_EVENTS_LISTED:]:
        what = printable(event.type), "bold red"
        yield [
            (local_time(event.time_s, with_date) + " ", ""),
            what,
            (" " + printable(event.description), ""),
        ]


def _spans(points: list[Point], history: History, axis: _Axis) -> Iterator[tuple[Point, range]]:
    """Yields each point with the columns that it covers."""
    yield points[0], range(1)
    for before, point in pairwise(points):
        last = axis.column_of(point.time_s)
        is_apart = point.time_s - before.time_s > max(_LONGEST_HOLD_S, 1.5 * history.step_s) or any(
            before.time_s <= gap.start_s + 1 and gap.end_s <= point.time_s + 1 for gap in history.gaps
        )
        yield point, range(last if is_apart else min(axis.column_of(before.time_s) + 1, last), last + 1)


def _columns(figure: _Figure, spans: list[tuple[Point, range]], axis: _Axis) -> list[Column]:
    columns = [Column()] * axis.columns
    for point, covered in spans:
        column = figure.column(point)
        for index in covered if column.value is not None else ():
            columns[index] = column._replace(value=max(column.value or 0, columns[index].value or 0))
    return columns


def _caption(figure: _Figure, points: list[Point], is_node: bool) -> str:
    columns = [column for column in map(figure.column, points) if column.value is not None]
    if not columns:
        return _totals(figure, points[-1]) or "not measured"
    facts = []
    if means := [mean for point in points if figure.mean and (mean := figure.mean(point)) is not None]:
        facts.append(f"mean {figure.label(sum(means) / len(means))}")
    facts.append(f"peak {figure.label(max(column.value or 0 for column in columns))}")
    _, request, limit = columns[-1]
    facts += [f"{REQUEST_MARK * 2} request {figure.label(request)}"] if request else []
    facts += [f"{LIMIT_MARK * 2} {'capacity' if is_node else 'limit'} {figure.label(limit)}"] if limit else []
    throttled = max(point.throttled_ratio or 0 for point in points) if figure.title == "CPU" else 0
    return "  ".join([*facts, *[f"throttled in up to {throttled:.0%} of periods"] * (throttled >= 0.005)])


def _totals(figure: _Figure, last: Point) -> str | None:
    """Returns what is known of a pod that ended before it had been sampled."""
    if figure.title == "CPU" and last.cpu_total_s is not None:
        return f"{last.cpu_total_s:.2f} s in all; the pod ended before it had a rate"
    if figure.title == "Memory" and last.memory_peak_bytes is not None:
        return f"peak {format_bytes(last.memory_peak_bytes)}, with page cache"
    return None


def _time_labels(axis: _Axis) -> str:
    range_s = axis.end_s - axis.start_s
    form = "%m-%d %H:%M" if range_s > 86400 else "%H:%M" if range_s > 1800 else "%H:%M:%S"
    times_s = (
        axis.start_s + range_s * column / axis.columns for column in range(0, axis.columns - 9, _LABEL_EVERY)
    )
    return "".join(f"└{time.strftime(form, time.localtime(each))}".ljust(_LABEL_EVERY) for each in times_s)


def print_csv(histories: Sequence[History]) -> None:
    """Prints a row for each point, with the keys of the JSON as columns. An unknown figure is empty."""
    schema, writer = PointSchema(), csv.writer(sys.stdout, lineterminator="\n")
    keys = [str(field.data_key) for field in schema.fields.values()]
    writer.writerow(["node", "namespace", "pod", "container", *keys])
    for history in histories:
        names = [
            csv_text(name or "") for name in (history.node, history.namespace, history.pod, history.container)
        ]
        writer.writerows([*names, *map(schema.planned_dump(point).get, keys)] for point in history.points)
