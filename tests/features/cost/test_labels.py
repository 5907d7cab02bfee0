"""Several keys, labels and selectors, of costs both written and unwritten."""

import pytest

from nodeagent.features.cost.coster import Lookups
from nodeagent.features.cost.grouping import Choice
from nodeagent.features.cost.labels import parse_selector
from nodeagent.model.cluster import ApiPod
from nodeagent.sources.kube.namespaces import NamespaceSource
from tests.support.cost import pod_manifest, write_pricing


@pytest.fixture
def rig(start, world):
    world.add("a", {"cpu": "1m"}, labels={"app.kubernetes.io/name": "web", "tier": "1"})
    world.add("b", {"cpu": "2m"}, labels={"app.kubernetes.io/name": "db", "tier": ""})
    world.add("c", {"cpu": "4m"}, namespace="test")
    rig = start()
    rig.coster.lookups = Lookups(namespace_labels=lambda: {"shop": {"team": "red"}})
    return rig.run(100)


def costs(rig, by="pod", strategy="CPUPricingStrategy", **choice):
    return {
        row.name: row.microcents for row in rig.reporter.report(86400, by, strategy, Choice(**choice)).rows
    }


def test_labels_need_no_pricing_file_and_outlast_their_pods(rig, world, start):
    rig.stop()
    world.remove("a")
    rig = start()
    assert costs(rig, "label:app.kubernetes.io/name") == {"web": 100, "db": 200, "(none)": 400}
    assert costs(rig, "Namespace-Label:team, day") == {"red,2025-06-15": 300, "(unknown),2025-06-15": 400}


def test_several_keys(rig):
    report = rig.report("usage", "namespace,label:tier,namespace-label:team,node")
    assert report.keys == ["namespace", "label:tier", "namespace-label:team", "node"]
    assert [row.keys for row in report.rows] == [
        ("(idle)", "(idle)", "(idle)", "worker"),
        ("test", "(none)", "(unknown)", "worker"),
        ("shop", "(none)", "red", "worker"),
        ("shop", "1", "red", "worker"),
    ]


def test_a_pod_that_is_relabelled_pays_under_each_label_for_its_time(rig, world):
    world.add("a", {"cpu": "1m"}, labels={"tier": "2"})
    rows = {row.name: row for row in rig.run(20).report("cpu", "label:tier").rows}
    assert [rows[tier].microcents for tier in "12"] == [100, 20]
    assert [rows[tier].breakdown.requested_core_hours * 3.6e6 for tier in "12"] == pytest.approx(
        [100, 20], 1e-3
    )


@pytest.mark.parametrize(
    ("selector", "pods"),
    [
        ("tier=1", "a"),
        ("tier == 1", "a"),
        ("tier!=1", "bc"),
        ("tier=", "b"),
        ("tier", "ab"),
        ("!tier", "c"),
        ("app.kubernetes.io/name in (web, db),tier notin (1,2)", "b"),
        ("app.kubernetes.io/name=we", ""),
    ],
)
def test_a_selector_means_what_it_does_to_kubectl(rig, selector, pods):
    found = costs(rig, strategy="UsagePricingStrategy", selector=parse_selector(selector))
    assert "".join(sorted(name[-1] for name in found)) == pods


@pytest.mark.parametrize(
    "text", ["", "a=b,", "a in b", "a=b c", "a='x'", "a>1", "a," * 51 + "a", "a" * 5000], ids=range(8)
)
def test_a_bad_selector_is_refused(text):
    with pytest.raises(ValueError, match=r"is not a label selector|it has more than"):
        parse_selector(text)


def test_a_namespace_has_no_idle_cost(rig):
    assert costs(rig, "namespace", "UsagePricingStrategy", namespace="shop") == {"shop": 300}


def test_a_selector_says_what_it_could_not_be_applied_to(rig, world, cost_report):
    world.add("d", {"cpu": "8m"}, labels={f"label-{index}": "x" * 60 for index in range(300)})
    text = cost_report("-l '!tier' --strategy cpu --by pod", rig.run(10)).stdout
    assert "test/c" in text and "shop/d" not in text
    assert "-l leaves out $0.00000080 of pods whose labels are unknown" in text


@pytest.mark.parametrize("name", ["day", "a,b", "label:a"])
def test_a_dimension_keeps_a_name_that_now_means_something_else(start, world, tmp_path, name):
    world.add("a", {"cpu": "1m"})
    pricing = write_pricing(tmp_path / "other.json", mapper=[{"Destination": name, "Source": "x"}])
    assert start(pricing_file=pricing).run(10).costs("cpu", name) == {"x": 10}


def test_a_namespace_is_fetched_once_in_a_while_and_outlasts_its_pods(api_server, start):
    answers = [(200, {"metadata": {"labels": {"team": "red"}}}), (500, {}), (403, {})]
    api_server.routes["GET", "/api/v1/namespaces/shop"] = lambda request: answers.pop(0)
    rig, pod = start(), ApiPod.from_manifest(pod_manifest("a"))
    source = NamespaceSource(api_server.client(), rig.health)
    source.pod_changed(pod)
    for now_s, state in [(0, "ok"), (599, "ok"), (600, "failing"), (630, "absent")]:
        source.refresh(now_s)
        assert (source.labels, rig.status("namespaces").state) == ({"shop": {"team": "red"}}, state)
    source.pod_deleted(pod)
    source.refresh(700)
    assert source.labels
    source.refresh(1300)
    assert not source.labels
