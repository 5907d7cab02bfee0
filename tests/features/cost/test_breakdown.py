"""Quantities, cost by resource, and the sheets that give them."""

import csv
import json
from decimal import Decimal

import pytest
from msgspec.structs import astuple

from tests.support.cost import node_manifest


@pytest.fixture
def an_hour(start, world):
    """Starts on a node of 4 cores, 8 GiB and 2 GPUs, and bills an hour that crosses the start of another."""

    def bill(**settings):
        world.node = node_manifest(**{"cpu": "4", "memory": "8Gi", "nvidia.com/gpu": "2"})
        world.add("a", {"cpu": "1", "memory": "1Gi", "nvidia.com/gpu": "1"}, millicores=250, mib=2048)
        world.add("b", {"cpu": "1", "memory": "3Gi"}, millicores=1500, mib=512, namespace="test")
        return start(interval_s=600, flush_interval_s=1500, **settings).run(3600)

    return bill


@pytest.mark.parametrize(
    ("strategy", "name", "costs_per_s", "cores", "gibs", "gpus"),
    [
        ("usage", "shop/a", (1000, 2048, 1000), (1, 0.25, 1), (1, 2, 2), 1),
        ("usage", "test/b", (1500, 3072, 0), (1, 1.5, 1.5), (3, 0.5, 3), 0),
        ("usage", "(idle)", (1500, 3072, 1000), (None, None, 1.5), (None, None, 3), 1),
        ("weighted", "shop/a", (2000, 2048, 2000), (1, 0.25, 2), (1, 2, 2), 2),
        ("node", "(node)", (4000, 8192, 2000), (None, None, 4), (None, None, 8), 2),
        ("cpu", "test/b", (1000, 0, 0), (1, 1.5, 1), (None,) * 3, None),
        ("memory", "test/b", (0, 3072, 0), (None,) * 3, (3, 0.5, 3), None),
        ("gpu", "shop/a", (0, 0, 1000), (None,) * 3, (None,) * 3, 1),
    ],
)
def test_a_row_s_breakdown(an_hour, strategy, name, costs_per_s, cores, gibs, gpus):
    [row] = [row for row in an_hour().report(strategy).rows if row.name == name]
    expected = (*(3600 * cost for cost in costs_per_s), *cores, *gibs, gpus)
    assert astuple(row.breakdown) == pytest.approx(expected)


def test_the_parts_add_up_to_the_microcent_at_awkward_prices(an_hour):
    rig = an_hour(pricing_file=None)
    for strategy in ("usage", "weighted", "node", "cpu", "memory", "gpu"):
        report = rig.report(strategy)
        for row in (*report.rows, report.total):
            assert sum(astuple(row.breakdown)[:3]) == row.microcents > 0


def test_without_the_api_server_requests_are_unknown(start, world):
    world.add("a", {"cpu": "1"}, millicores=500)
    world.listed = None
    [row] = [row for row in start(has_api=False).run(90).report().rows if row.name == "shop/a"]
    assert (row.breakdown.requested_core_hours, row.breakdown.used_core_hours) == (None, 0.0125)


def test_the_csv_s_new_columns_follow_the_old(an_hour, cost_report):
    heading, row = csv.reader(cost_report("-n shop -o csv", an_hour()).stdout.splitlines())
    assert " ".join(f"{name}={cell}" for name, cell in zip(heading, row, strict=True)) == (
        "namespace=shop strategy=UsagePricingStrategy dollars=0.14572800 monthly_dollars=106.3814 "
        "waste_dollars=0.02700000 estimated=false from=2025-06-14T16:00:00Z to=2025-06-15T16:06:40Z "
        "cpu_dollars=0.03600000 memory_dollars=0.07372800 gpu_dollars=0.03600000 storage_dollars= "
        "requested_core_hours=1.000000000 used_core_hours=0.250000000 charged_core_hours=1.000000000 "
        "requested_gib_hours=1.000000000 used_gib_hours=2.000000000 charged_gib_hours=2.000000000 "
        "charged_gpu_hours=1.000000000 storage_gib_hours="
    )


def test_the_wide_table(an_hour, cost_report):
    lines = cost_report("-n shop --by namespace --by pod -o wide", an_hour()).stdout.splitlines()
    assert lines[0] == "Cost in shop by namespace,pod, UsagePricingStrategy"
    assert (
        " ".join(lines[-2].split()) == "shop shop/a $0.1457 $0.0360 $0.0737 $0.0360 - 1.00 0.2500 1.00 2.00"
    )


def test_focus_has_a_charge_for_each_day_workload_and_resource(an_hour, cost_report, clock, zone):
    zone("JST-9")
    clock.wall = 1751295600 - 1800  # half an hour before July there
    rig = an_hour()
    charges = list(csv.DictReader(cost_report("-o focus --billing-account prod", rig).stdout.splitlines()))
    assert sum(Decimal(each["BilledCost"]) for each in charges) * 10**8 == rig.report().total.microcents
    june, july = [each for each in charges if each["ChargeDescription"] == "CPU of shop/a"]
    assert (
        june["ChargePeriodEnd"]
        == june["BillingPeriodEnd"]
        == july["BillingPeriodStart"]
        == "2025-06-30T15:00:00Z"
    )
    names = ("BillingAccountId", "SubAccountId", "EffectiveCost", "PricingQuantity", "ConsumedQuantity")
    assert [july[name] for name in names] == ["prod", "shop", "0.01800000", "0.500000000", "0.125000000"]
    assert json.loads(july["Tags"]) == {"workload": "shop/a"}
