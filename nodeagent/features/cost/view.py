"""Costs as tables for the terminal, and as CSV."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text

from nodeagent.client.views.terminal import make_console, printable
from nodeagent.features.cost.accounts import Charge
from nodeagent.features.cost.days import Days
from nodeagent.features.cost.grouping import group_name
from nodeagent.features.cost.period import local_minute
from nodeagent.features.cost.report import CostReport, CostRow, Coverage
from nodeagent.features.cost.sheets import csv_rows, write_sheet
from nodeagent.features.cost.wording import ESTIMATES_NOTE as ESTIMATES_NOTE
from nodeagent.features.cost.wording import decimal_places, format_dollars, format_span
from nodeagent.features.cost.wording import notes as notes
from nodeagent.model.times import format_time

_BAR_CELLS = (10, 40)  # the fewest and the most
_NODES_LISTED = 5
_ESTIMATE_KINDS = ("cpu", "memory", "gpu", "weighted", "node")
_WIDE_QUANTITIES = {
    "core-h req": "requested_core_hours",
    "core-h used": "used_core_hours",
    "gib-h req": "requested_gib_hours",
    "gib-h used": "used_gib_hours",
}


def print_report(report: CostReport, is_wide: bool = False, only: str = "") -> None:
    """Prints the table. `only` says which pods it was narrowed to."""
    console = make_console()
    title = f"{'Estimated cost' if report.estimated else 'Cost'}{only} by {report.by}, {report.strategy}"
    console.print(Text(printable(title), "bold"))
    if report.from_s is not None and report.to_s is not None:
        console.print(f"From {local_minute(report.from_s)} to {local_minute(report.to_s)}, by whole hours")
    for line in _coverage_lines(report.nodes):
        console.print(line)
    if report.rows:
        console.print()
        console.print(_wide_table(report) if is_wide else _report_table(report, console.width))
    elif any(node.billed_s for node in report.nodes):
        console.print("\nNo pod was charged.")
    if lines := list(notes(report)):
        console.print()
        console.print(Text("\n".join(map(printable, lines)), "yellow"))


def print_csv(report: CostReport, days: Days | None = None) -> None:
    print_sheet(csv_rows(report, days or Days()))


def print_sheet(rows: Iterable[Sequence[str]]) -> None:
    write_sheet(rows, sys.stdout)


def print_estimate(charges: Sequence[Charge], by: str, duration_s: float, estimated: bool) -> None:
    """Prints a table with a column for each strategy."""
    rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    for subject, data in charges:
        rows[group_name(by, data.node, subject, data.kind)][data.kind] += data.microcents
        totals[data.kind] += data.microcents
    kinds = [kind for kind in _ESTIMATE_KINDS if kind in totals]
    places = decimal_places(max(totals.values(), default=0))
    table = _table([by], kinds)
    dearest_first = sorted(rows.items(), key=lambda row: (-row[1]["weighted"], row[0]))
    for name, costs in [*dearest_first, ("total", totals)]:
        cells = [format_dollars(costs.get(kind), places) for kind in kinds]
        table.add_row(printable(name), *cells, style="bold" if costs is totals else None)
    console = make_console()
    title = f"{'Estimated cost' if estimated else 'Cost'} of {format_span(duration_s)} by {by}, from requests"
    console.print(Text(title, "bold"), "", table, sep="\n")
    if estimated:
        console.print(Text(f"\n{ESTIMATES_NOTE}", "yellow"))


def _report_table(report: CostReport, width: int) -> Table:
    total, keys = report.total, report.all_keys
    has_waste, has_storage = total.waste_microcents is not None, total.storage_microcents is not None
    places, dearest = decimal_places(total.microcents), max(row.microcents for row in report.rows)
    spare_cells = width - 60 - 16 * (len(keys) - 1) - 10 * has_storage
    bar_cells = max(_BAR_CELLS[0], min(spare_cells // 2, _BAR_CELLS[1]))
    table = _table(keys, ["cost", "per month", *["waste"] * has_waste, *["+ storage"] * has_storage])
    table.add_column("█ used ░ waste" if has_waste and bar_cells > 14 else "", no_wrap=True)
    for row in (*report.rows, total):
        cells = [format_dollars(row.microcents, places), f"${row.monthly_dollars:,.2f}"]
        cells += [format_dollars(row.waste_microcents, places)] if has_waste else []
        cells += [format_dollars(row.storage_microcents, places)] if has_storage else []
        if row is total:
            table.add_row(*_key_cells(row, keys), *cells, style="bold")
        else:
            table.add_row(*_key_cells(row, keys), *cells, _bar(row, dearest, bar_cells))
    return table


def _wide_table(report: CostReport) -> Table:
    places, keys = decimal_places(report.total.microcents), report.all_keys
    table = _table(keys, ["cost", "cpu", "memory", "gpu", "+ storage", *_WIDE_QUANTITIES])
    for row in (*report.rows, report.total):
        parts = [getattr(row.breakdown, f"{name}_microcents", None) for name in ("cpu", "memory", "gpu")]
        costs = (
            format_dollars(amount, places) for amount in (row.microcents, *parts, row.storage_microcents)
        )
        hours = (_hours(getattr(row.breakdown, name, None)) for name in _WIDE_QUANTITIES.values())
        table.add_row(*_key_cells(row, keys), *costs, *hours, style="bold" if row is report.total else None)
    return table


def _key_cells(row: CostRow, keys: Sequence[str]) -> list[str]:
    return [*map(printable, row.all_keys), *[""] * (len(keys) - len(row.all_keys))]


def _table(keys: Sequence[str], amounts: Sequence[str]) -> Table:
    table = Table(box=None, pad_edge=False)
    for key in keys:
        table.add_column(printable(key).upper(), overflow="fold")
    for heading in amounts:
        table.add_column(heading.upper(), justify="right", no_wrap=True)
    return table


def _bar(row: CostRow, dearest_microcents: int, cells: int) -> Text:
    length, wasted = (
        round(cells * microcents / max(dearest_microcents, 1))
        for microcents in (row.microcents, row.waste_microcents or 0)
    )
    solid = ("█" * (length - wasted), "dim" if "(idle)" in row.all_keys else "cyan")
    return Text.assemble(solid, ("░" * wasted, "yellow"))


def _coverage_lines(nodes: Sequence[Coverage]) -> list[str]:
    """Returns a line for each node, or one line for many. `notes` names those with gaps or problems."""
    starts_s = [node.start_s for node in nodes if node.start_s is not None]
    if len(starts_s) <= _NODES_LISTED:
        return list(map(_coverage_line, nodes))
    billed_s = sorted(node.billed_s for node in nodes if node.start_s is not None)
    spans = " to ".join(dict.fromkeys([format_span(billed_s[0]), format_span(billed_s[-1])]))
    unbilled = [_coverage_line(node) for node in nodes if node.start_s is None]
    return [f"{len(starts_s)} nodes: {spans} billed on each since {format_time(min(starts_s))}", *unbilled]


def _coverage_line(node: Coverage) -> str:
    if node.start_s is None:
        return f"{printable(node.node)}: nothing has been billed"
    return f"{printable(node.node)}: {format_span(node.billed_s)} billed since {format_time(node.start_s)}"


def _hours(hours: float | None) -> str:
    return "-" if hours is None else f"{hours:,.{4 if hours < 1 else 2}f}"
