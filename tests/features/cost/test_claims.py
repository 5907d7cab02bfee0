import json

import pytest

from nodeagent.errors import InputError
from nodeagent.features.cost.coster import Lookups
from nodeagent.features.cost.grouping import Choice
from nodeagent.features.cost.ledger import sums
from nodeagent.features.cost.pricing.file import load_pricing
from nodeagent.features.cost.report import add_up
from nodeagent.model.storage import Claim
from tests.support.cost import ROUND_RATES, Rig, World

GIB = 2**30
# A microcent a second for each GiB.
FAST = {"StorageClass": "fast", "DollarsPerGiBMonth": "0.02628"}


def write(path, *entries):
    path.write_text(json.dumps({"Pricing": {"Entries": [ROUND_RATES]}, "Storage": {"Entries": entries}}))
    return path


@pytest.fixture
def pricing_file(tmp_path):
    return write(tmp_path / "pricing.json", FAST)


def mount(rig, *pods, storage_class="fast", gib=10):
    claim = Claim("pv-1", GIB, None, storage_class, gib * GIB)
    claims = {("shop", "data", f"uid-{pod}"): claim for pod in pods}
    rig.coster.lookups = Lookups(claims=lambda: claims)
    return rig


def storage(report):
    return {row.name: row.storage_microcents for row in report.rows if row.storage_microcents is not None}


def test_a_claim_of_two_pods_is_priced_once_and_outside_the_total(start, world, tmp_path):
    world.add("b", {"cpu": "1m"})
    world.add("a", {"cpu": "1m"})
    without = start(tmp_path / "other").run(200).report()
    rig = mount(start(), "b", "a").run(200)
    report = rig.report()
    assert (storage(report), report.total.storage_microcents) == ({"shop/a": 2000}, 2000)
    assert report.total.microcents == without.total.microcents
    assert len(rig.query("SELECT * FROM claims")) == len(report.claims) == 1
    assert storage(rig.report("cpu")) == {}


def test_a_claim_that_nodes_share_or_hand_on_is_priced_once(start, world, clock, tmp_path, pricing_file):
    elsewhere = World(clock, "other")
    world.add("b")
    elsewhere.add("a")
    first, second = start(), Rig(elsewhere, tmp_path / "other", pricing_file=pricing_file)
    for on_first, on_second in [("b", ""), ("b", "a"), ("", "a"), ("", "")]:
        for _ in range(20):
            mount(first, *on_first).run(5)
            mount(second, *on_second).cycle()
    reports = [first.report(), second.report()]
    second.stop()
    assert [report.total.storage_microcents for report in reports] == [2000, 2000]
    whole = add_up(reports, [])
    assert (storage(whole), whole.total.storage_microcents) == ({"shop/a": 2000, "shop/b": 1000}, 3000)


def test_a_resize_and_a_gap(start, world, clock):
    world.add("a")
    mount(mount(start(), "a").run(100), "a", gib=20).run(100).stop()
    clock.advance(500)
    assert storage(mount(start(), "a", gib=20).run(10).report()) == {"shop/a": 1000 + 2000 + 200}


def test_time_in_which_the_agent_was_frozen_is_not_charged(start, world, clock):
    world.add("a")
    rig = mount(start(flush_interval_s=3600), "a").run(20)
    clock.advance(500)
    assert storage(rig.run(15).report()) == {"shop/a": 300}


def test_days_of_storage_add_up_and_expire(start, world, clock):
    world.add("a")
    rig = mount(start(interval_s=28_799, pricing_file=None, retention_s=2 * 86400), "a", gib=7).run(4 * 86400)
    days, whole = rig.report(by="day", since_s=9e5), rig.report(since_s=9e5)
    assert len(days.rows) == 3 and sum(storage(days).values()) == whole.total.storage_microcents
    assert whole.total.storage_gib_hours == pytest.approx(7 * whole.nodes[0].billed_s / 3600)
    assert whole.total.storage_microcents == pytest.approx(whole.total.storage_gib_hours * 4e6 / 730, abs=1)
    assert storage(rig.reporter.report(9e5, "pod", whole.strategy, Choice(namespace="test"))) == {}


def test_a_class_without_a_price_is_named(start, world, cost_report):
    world.add("a")
    rig = mount(mount(start(), "a").run(10), "a", storage_class="slow").run(10)
    text = cost_report("", rig).stdout
    assert "+ STORAGE" in text and 'whose storage class has no price: "slow"' in text


def test_too_many_claims_are_left_out_and_the_report_says_so(start, world, monkeypatch):
    monkeypatch.setattr(sums, "MOST_CLAIM_SPANS", 1)
    world.add("a")
    report = mount(mount(start(), "a").run(10), "a", gib=1).run(10).report()
    assert report.total.storage_microcents is None and "claims are left out" in report.nodes[0].problems[0]


def test_prices_by_class(tmp_path):
    other, none = {"dollarspergibmonth": 1}, {"StorageClass": "", "DollarsPerGiBMonth": 0}
    prices = load_pricing(write(tmp_path / "a.json", other, FAST | {"StorageClass": " Fast"}, none)).storage
    assert [prices.microcents_per_month(name, GIB) for name in ("fast", "slow", "")] == [2628000, 10**8, 0]
    (tmp_path / "b.json").write_text(json.dumps({"Pricing": {"Entries": [ROUND_RATES]}}))
    assert load_pricing(tmp_path / "b.json").storage is None


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ([], "is empty"),
        ([FAST, FAST], "entries 0 and 1 price the same claims"),
        ([{"StorageClass": "fast"}], "DollarsPerGiBMonth: is missing"),
        ([{"Class": "fast", "DollarsPerGiBMonth": 1}], "Class"),
        ([FAST | {"StorageClass": "gp*"}], "is not the name of a StorageClass"),
        ([{"DollarsPerGiBMonth": 5000}], "check its unit"),
    ],
)
def test_a_bad_price_is_refused(tmp_path, entries, problem):
    with pytest.raises(InputError, match=problem):
        load_pricing(write(tmp_path / "a.json", *entries))
