"""A report as rows for a spreadsheet: our own CSV, and FOCUS 1.2."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple, TextIO

from nodeagent.features.cost.breakdown import Breakdown
from nodeagent.features.cost.days import Day, Days, floor_hour_s
from nodeagent.features.cost.grouping import DAY
from nodeagent.features.cost.pricing.table import MICROCENTS_PER_DOLLAR
from nodeagent.features.cost.report import CostReport, CostRow, row_name
from nodeagent.model.text import csv_text
from nodeagent.model.times import format_time

_QUANTITIES = Breakdown.__struct_fields__[3:]
_LATER_COLUMNS = (
    *("from", "to", "cpu_dollars", "memory_dollars", "gpu_dollars", "storage_dollars"),
    *_QUANTITIES,
    "storage_gib_hours",
)
_FOCUS_COLUMNS = """
    BillingAccountId BillingAccountName BillingCurrency BillingPeriodStart BillingPeriodEnd
    ChargePeriodStart ChargePeriodEnd ChargeCategory ChargeClass ChargeFrequency ChargeDescription
    BilledCost EffectiveCost ListCost ContractedCost PricingQuantity PricingUnit ConsumedQuantity ConsumedUnit
    ProviderName PublisherName InvoiceIssuerName InvoiceId ServiceCategory ServiceSubcategory ServiceName
    SubAccountId SubAccountName ResourceId ResourceName ResourceType Tags
    x_Resource x_RequestedQuantity x_Strategy x_Estimated x_MissingNodes
""".split()  # noqa: SIM905 - a list would take a line for each


class _Charge(NamedTuple):
    resource: str
    microcents: int
    unit: str
    charged: float | None
    used: float | None = None
    requested: float | None = None


def write_sheet(rows: Iterable[Sequence[str]], file: TextIO) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(csv_text, row) for row in rows)


def missing_nodes(report: CostReport) -> list[str]:
    """Returns the agents that gave no report, and the nodes that a problem kept from billing anything."""
    unbilled = [node.node for node in report.nodes if node.problems and not node.billed_s]
    return [each.agent for each in report.unanswered] + unbilled


def csv_rows(report: CostReport, days: Days) -> Iterator[list[str]]:
    """Yields the headings, and a row for each group. The total has none, so that a column can be summed.

    A report that lacks nodes gets a column that names them in every row.
    """
    missing = [" ".join(nodes)] if (nodes := missing_nodes(report)) else []
    first = [*report.all_keys, "strategy", "dollars", "monthly_dollars", "waste_dollars", "estimated"]
    yield [*first, *["missing_nodes"] * len(missing), *_LATER_COLUMNS]
    estimated = str(report.estimated).lower()
    for row, period in _with_periods(report, days):
        amounts = [_dollars(row.microcents), f"{row.monthly_dollars:.4f}", _dollars(row.waste_microcents)]
        costs = [getattr(row.breakdown, f"{name}_microcents", None) for name in ("cpu", "memory", "gpu")]
        yield [
            *(*row.all_keys, report.strategy, *amounts, estimated, *missing),
            *(map(format_time, period[1:]) if period else ("", "")),
            *map(_dollars, [*costs, row.storage_microcents]),
            *(_quantity(getattr(row.breakdown, name, None)) for name in _QUANTITIES),
            _quantity(row.storage_gib_hours),
        ]
    if missing and not report.rows:
        keys = ["(missing)"] * len(report.all_keys)
        yield [*keys, report.strategy, "", "", "", estimated, *missing, *[""] * len(_LATER_COLUMNS)]


def focus_rows(report: CostReport, days: Days, account: str) -> Iterator[list[str]]:
    """Yields the headings, and a charge for each resource of each row of a report by day."""
    yield _FOCUS_COLUMNS
    common = {
        **dict.fromkeys(("BillingAccountId", "BillingAccountName", "InvoiceIssuerName"), account),
        **dict.fromkeys(("ProviderName", "PublisherName"), account),
        "BillingCurrency": "USD",
        "ChargeCategory": "Usage",
        "ChargeFrequency": "Usage-Based",
        "x_Strategy": report.strategy,
        "x_Estimated": str(report.estimated).lower(),
        "x_MissingNodes": " ".join(missing_nodes(report)),
    }
    for row, day in _with_periods(report, days):
        assert day, "the command asks by day, which only an agent that gives its period can answer"
        of_row = common | _focus_period(day) | _focus_resource(report, row)
        for charge in _charges(row, day):
            cells = of_row | _focus_charge(charge, of_row.get("ResourceId", "the cluster"))
            yield [cells.get(column, "") for column in _FOCUS_COLUMNS]


def _with_periods(report: CostReport, days: Days) -> Iterator[tuple[CostRow, Day | None]]:
    """Yields each row with its day, or else the report's period. An old agent doesn't give one."""
    whole, by_name = None, {}
    if report.from_s is not None and report.to_s is not None:
        whole = Day("", report.from_s, report.to_s)
        if DAY.name in report.all_keys:
            by_name = {day.name: day for day in days.split(report.from_s, report.to_s)}
    for row in report.rows:
        name = row.all_keys[report.all_keys.index(DAY.name)] if by_name else ""
        yield row, by_name.get(name, whole)


def _charges(row: CostRow, day: Day) -> Iterator[_Charge]:
    if (parts := row.breakdown) is None:
        charges = [_Charge("Compute", row.microcents, "Hours", (day.end_s - day.start_s) / 3600)]
    else:
        cpu = parts.charged_core_hours, parts.used_core_hours, parts.requested_core_hours
        memory = parts.charged_gib_hours, parts.used_gib_hours, parts.requested_gib_hours
        charges = [
            _Charge("CPU", parts.cpu_microcents, "Core-Hours", *cpu),
            _Charge("Memory", parts.memory_microcents, "GiB-Hours", *memory),
            _Charge("GPU", parts.gpu_microcents, "GPU-Hours", parts.charged_gpu_hours),
        ]
    charges.append(_Charge("Storage", row.storage_microcents or 0, "GiB-Hours", row.storage_gib_hours))
    return (charge for charge in charges if charge.microcents or charge.charged or charge.used)


def _focus_period(day: Day) -> dict[str, str]:
    """The billing period is the day's month. It begins with a whole hour, as its first day does."""
    start = (datetime.fromisoformat(day.name) if day.name else datetime.fromtimestamp(day.start_s)).replace(
        day=1, hour=0, minute=0, second=0
    )
    end = (start + timedelta(days=32)).replace(day=1)
    return {
        "BillingPeriodStart": format_time(floor_hour_s(start.timestamp())),
        "BillingPeriodEnd": format_time(floor_hour_s(end.timestamp())),
        "ChargePeriodStart": format_time(day.start_s),
        "ChargePeriodEnd": format_time(day.end_s),
    }


def _focus_resource(report: CostReport, row: CostRow) -> dict[str, str]:
    values = {key: value for key, value in zip(report.all_keys, row.all_keys, strict=True) if key != DAY.name}
    if not values:
        return {}
    tags = {key: value for key, value in values.items() if not value.startswith("(")}
    # The names of workloads and pods begin with their namespace.
    namespace = next(
        (tags[key].partition("/")[0] for key in ("namespace", "workload", "pod") if key in tags), ""
    )
    name = row_name(list(values.values()))
    return {
        **dict.fromkeys(("SubAccountId", "SubAccountName"), namespace),
        **dict.fromkeys(("ResourceId", "ResourceName"), name),
        "ResourceType": row_name(list(values)),
        "Tags": json.dumps(tags) if tags else "",
    }


def _focus_charge(charge: _Charge, payer: str) -> dict[str, str]:
    is_storage = charge.resource == "Storage"
    charged = charge.charged or 0
    return {
        **dict.fromkeys(
            ("BilledCost", "EffectiveCost", "ListCost", "ContractedCost"), _dollars(charge.microcents)
        ),
        **dict.fromkeys(("PricingUnit", "ConsumedUnit"), charge.unit),
        "PricingQuantity": _quantity(charged),
        "ConsumedQuantity": _quantity(charged if charge.used is None else charge.used),
        "ChargeDescription": f"{charge.resource} of {payer}",
        "ServiceCategory": "Storage" if is_storage else "Compute",
        "ServiceSubcategory": "Other (Storage)" if is_storage else "Containers",
        "ServiceName": "Kubernetes volumes" if is_storage else "Kubernetes pods",
        "x_Resource": charge.resource,
        "x_RequestedQuantity": _quantity(charge.requested),
    }


def _dollars(microcents: int | None) -> str:
    return "" if microcents is None else f"{Decimal(microcents) / MICROCENTS_PER_DOLLAR:.8f}"


def _quantity(hours: float | None) -> str:
    return "" if hours is None else f"{hours:.9f}"
