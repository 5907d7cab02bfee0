"""Lays a series out as columns of block characters, with lines for its request and its limit."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

HEIGHT = 6
_EIGHTHS = " ▁▂▃▄▅▆▇█"
REQUEST_MARK, LIMIT_MARK = "·", "─"
_FURTHEST_LINE = 4  # times the peak; a line beyond that would flatten the series

Cell = tuple[str, str]  # text and style


class Column(NamedTuple):
    value: float | None = None
    request: float | None = None
    limit: float | None = None


def chart_lines(
    columns: Sequence[Column], label: Callable[[float], str], margin: int
) -> Iterator[list[Cell]]:
    """Yields the chart's lines from the top. A column with no value stays empty."""
    peak = max(column.value or 0 for column in columns)
    lines = [line for column in columns for line in column[1:] if line and line <= peak * _FURTHEST_LINE]
    top = max([peak, *lines]) or 1
    for row in reversed(range(HEIGHT)):
        axis = label(top) if row == HEIGHT - 1 and peak else "0" if row == 0 else ""
        yield [(f"{axis:>{margin - 2}} │", "dim"), *(_cell(column, row, top) for column in columns)]


def _cell(column: Column, row: int, top: float) -> Cell:
    if column.value is None:
        return " ", ""
    eighths = max(1, round(column.value / top * HEIGHT * 8)) - row * 8
    if eighths > 0:
        is_near_limit = column.limit and column.value >= 0.9 * column.limit
        return _EIGHTHS[min(eighths, 8)], "red" if is_near_limit else "cyan"
    for line, mark, style in ((column.limit, LIMIT_MARK, "red"), (column.request, REQUEST_MARK, "yellow")):
        if line and line <= top and min(int(line / top * HEIGHT), HEIGHT - 1) == row:
            return mark, style
    return " ", ""
