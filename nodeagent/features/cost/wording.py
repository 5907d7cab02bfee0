"""Amounts and spans as people read them, and the notes that go with a report."""

import math
from collections.abc import Iterator

from nodeagent.features.cost.grouping import UNKNOWN
from nodeagent.features.cost.period import local_minute
from nodeagent.features.cost.pricing.table import MICROCENTS_PER_DOLLAR
from nodeagent.features.cost.report import CostReport
from nodeagent.model.times import format_time

ESTIMATES_NOTE = "Estimates at OpenCost's default rates; give your own with --pricing."


def notes(report: CostReport) -> Iterator[str]:
    """Yields what a reader must know before trusting the figures."""
    if report.estimated:
        yield ESTIMATES_NOTE
    yield from report.notes or ()
    if report.format_1_until_s is not None:
        yield (
            f"Costs from before the upgrade at {local_minute(report.format_1_until_s)} have no labels or "
            "claims, and a row that holds any has no quantities and no cost by resource."
        )
    elif any(key.startswith(("label:", "namespace-label:")) for key in report.all_keys) and any(
        UNKNOWN in row.all_keys for row in report.rows
    ):
        yield f"{UNKNOWN} is cost whose labels the agent could not read; `nodeagent check` may say why."
    if report.unlabelled_microcents:
        amount = format_dollars(report.unlabelled_microcents, decimal_places(report.unlabelled_microcents))
        yield f"-l leaves out {amount} of pods whose labels are unknown."
    if classes := {span.storage_class for span in report.claims or () if span.microcents_per_month is None}:
        named = ", ".join(f'"{name}"' for name in sorted(classes))
        yield f"Claims are left out whose storage class has no price: {named}."
    for node in report.nodes:
        if node.gaps:
            last = node.gaps[-1]
            when = f"{format_span(last.end_s - last.start_s)} from {format_time(last.start_s)}"
            yield f"{node.node}: {format_span(node.gap_s)} not billed; the last gap was {when}"
        yield from (f"{node.node}: {problem}" for problem in node.problems)


def decimal_places(total_microcents: int) -> int:
    """Returns 2, or more where the total would otherwise have fewer than four digits."""
    return max(2, min(8, 11 - math.floor(math.log10(total_microcents)))) if total_microcents > 0 else 2


def format_dollars(microcents: int | None, places: int) -> str:
    return "-" if microcents is None else f"${microcents / MICROCENTS_PER_DOLLAR:,.{places}f}"


def format_span(seconds: float) -> str:
    """Formats a duration in its two largest units, such as `2d3h`, `1h` or `4m10s`."""
    if seconds < 60:
        return f"{seconds:.3g}s"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size_s in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size_s)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])
