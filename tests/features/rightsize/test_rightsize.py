"""`nodeagent rightsize` against made-up agents, and /api/v1/usage."""

import json
import math
import shlex

import pytest
from click.testing import CliRunner
from werkzeug.exceptions import BadRequest, NotFound

from nodeagent.cli.main import cli
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.history.model import Declared
from nodeagent.features.rightsize import routes
from nodeagent.features.rightsize.cluster_usage import ClusterUsage
from nodeagent.features.rightsize.histograms import merged, percentile_cores
from nodeagent.features.rightsize.schema import UsageReportSchema
from tests.support.clock import FakeClock
from tests.support.fake_cluster import FakeCluster, status
from tests.support.recorded import DAY_S, HOUR_S, MIB, MIDNIGHT_S, NoisyNode, Recorded
from tests.support.usage import PRICES, hour, hours, usage_json


class ClusterWithAutoscalers(FakeCluster):
    autoscalers = ()

    def answer(self, request):
        if not request.path.endswith("/horizontalpodautoscalers"):
            return super().answer(request)
        if self.autoscalers is None:
            return status(403, "it is forbidden")
        return 200, {"metadata": {}, "items": list(self.autoscalers)}

    def add_use(self, node, uses, prices=PRICES):
        self.add_node(node, lambda request: (200, usage_json(node, uses, prices)))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = ClusterWithAutoscalers(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    yield cluster
    cluster.close()


def run(flags=""):
    return CliRunner().invoke(cli, ["rightsize", "-A", *shlex.split(flags)], catch_exceptions=False)


def advice(flags=""):
    return json.loads(run(f"{flags} -o json").stdout)["recommendations"]


def amounts(each):
    return round(each["cpu"]["recommendedCores"] * 1000), each["memory"]["recommendedBytes"] / MIB


def test_replicas_on_two_nodes_get_one_advice_at_each_nodes_prices(cluster):
    cluster.add_use("a", hours())
    cluster.add_use("b", hours(uid="b", peak_mib=30), type(PRICES)(0.08, 0.01, False))
    [each] = advice()
    assert (amounts(each), each["coveredSeconds"], each["replicas"]) == ((30, 46), 4 * HOUR_S, 2)
    assert each["monthlySavingDollars"] == pytest.approx(730 * (0.17 * 0.12 + 210 / 1024 * 0.015), abs=0.01)
    lines = run().stdout.splitlines()
    assert lines[0].startswith("Use on a, b from 2025-06-1")
    assert lines[3].split() == [
        "shop/deployment/web",
        "app",
        "2.0",
        "200m",
        "30m",
        "30m",
        "30m",
        "256Mi",
        "40Mi",
        "46Mi",
        "$17.14",
    ]
    assert amounts(advice("--memory-margin 100% --cpu-percentile 50")[0]) == (30, 80)


@pytest.mark.parametrize("percent", [50, 90, 95, 99, 100])
def test_merged_percentiles_are_within_2_percent_of_the_exact_ones(percent, recordings):
    usage, exact = recordings
    found = percentile_cores(merged(usage.cpu, usage.start_cpu), percent)
    assert found == pytest.approx(exact[math.ceil(len(exact) * percent / 100) - 1], rel=0.02)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """The container `app` of one StatefulSet on three very different nodes, and its exact rates."""
    usage, exact = ClusterUsage(), []
    for number in range(3):
        node = NoisyNode(2)
        for pod in node.pods:
            pod.members["app"]._usual_cores *= 3**number
        recorded = Recorded(tmp_path_factory.mktemp("state"), FakeClock(MIDNIGHT_S - 300), node)
        exact += [
            pod.containers[0].cgroup.cpu_nano_cores / 1e9
            for each in recorded.run(300 * (number + 2))[1:]  # an agent's first rate is left out
            for pod in each.pods
        ]
        body = b"".join(routes.usage_body(recorded.recording, 0, math.inf, {}, None))
        usage.add(UsageReportSchema().load(json.loads(body)))
        recorded.store.close()
    return usage.by_key["shop", "StatefulSet", "web", "app"].usage, sorted(exact)


def test_the_busy_node_counts_by_its_time_and_not_as_half(cluster):
    cluster.add_use("quiet", hours(48))
    cluster.add_use("busy", [hour(47, cores=(1,) * 720, uid="b")])
    [each] = advice()
    assert amounts(each)[0] == 30 and each["cpu"]["peakCores"] == pytest.approx(1, rel=0.02)


def test_the_newest_revision_gives_the_requests_and_the_containers(cluster):
    old = {"declared": Declared(900, None, 900 * MIB, None)}
    cluster.add_use("a", [*hours(**old), *hours(container="dropped", **old)])
    cluster.add_use("b", [hour(5, uid="b", pod_started_s=MIDNIGHT_S + 5 * HOUR_S)])
    assert [(each["container"], each["cpu"]["requestCores"]) for each in advice()] == [("app", 0.2)]


def test_a_throttled_container_is_never_told_to_go_lower(cluster):
    cluster.add_use("a", hours(throttled=300, declared=Declared(200, 250, 256 * MIB, None)))
    [each] = advice()
    assert amounts(each) == (200, 256) and "throttled in 30% of its CPU periods" in each["notes"][0]


def test_after_an_oom_kill_the_advice_is_the_limit_plus_a_quarter(cluster):
    small, raised = Declared(200, None, 64 * MIB, 128 * MIB), Declared(200, None, 160 * MIB, 160 * MIB)
    cluster.add_use("a", hours(oom_kills=1, declared=small))
    [each] = advice()
    assert amounts(each) == (200, 160) and "1 OOM kill at a limit of 128Mi" in each["notes"][0]
    [container] = json.loads(run("deploy/web -o patch").stdout)["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {
        "requests": {"cpu": "200m", "memory": "160Mi"},
        "limits": {"memory": "160Mi"},
    }

    cluster.add_use(
        "b", [hour(0, oom_kills=1, declared=small, uid="b"), hour(5, oom_kills=1, declared=raised, uid="b")]
    )
    [each] = advice()
    assert amounts(each) == (200, 160) and each["memory"]["oomKills"] == 2


def test_a_burst_at_the_start_is_shown_apart_except_in_a_job(cluster):
    cron = {"workload_kind": "CronJob", "workload_name": "nightly", "cores": (), "start_cores": (0.5,) * 12}
    runs = [
        hour(24 * day, uid=f"run-{day}", declared=Declared(100, None, 46 * MIB), **cron) for day in range(3)
    ]
    cluster.add_use("a", [*hours(48, cores=(0.03,) * 400, start_cores=(2,) * 300), *runs])
    web, nightly = advice()
    assert amounts(web)[0] == 30 and "In its first two minutes its CPU use reached 2," in web["notes"][0]
    assert amounts(nightly)[0] == pytest.approx(500, rel=0.03) and nightly["coveredSeconds"] == 2 * DAY_S + 60
    assert nightly["monthlySavingDollars"] == pytest.approx(-0.4 * 0.04 * 730 * 180 / (2 * DAY_S), abs=0.005)


def test_with_too_little_history_it_says_how_much_there_is(cluster):
    cluster.add_use("a", hours(2))
    cluster.add_use("b", hours(2, uid="b"))
    body = json.loads(run("-o json").stdout)
    assert body["recommendations"] == [] and body["tooLittleHistory"][0]["coveredSeconds"] == 2 * HOUR_S
    assert "No advice for 1 container with at most 2h of history; --min-history asks for 3h." in run().stdout
    with pytest.raises(NodeAgentError, match="at most 2h of history"):
        run("deploy/web -o patch")
    assert len(advice("--min-history 90m")) == 1


def test_an_autoscaler_on_utilisation_is_flagged_or_said_to_be_unknown(cluster):
    def autoscaler(name, target):
        metrics = [{"type": "Resource", "resource": {"name": "cpu", "target": {"type": target}}}]
        spec = {"scaleTargetRef": {"kind": "Deployment", "name": name}, "metrics": metrics}
        return {"metadata": {"name": f"{name}-hpa", "namespace": "shop"}, "spec": spec}

    cluster.add_use("a", [*hours(), *hours(uid="b", workload_name="api")])
    cluster.autoscalers = autoscaler("web", "Utilization"), autoscaler("api", "AverageValue")
    assert {each["name"]: "web-hpa" in str(each["notes"]) for each in advice()} == {"web": True, "api": False}
    cluster.autoscalers = None
    assert "Autoscalers weren't checked" in run().stdout


def test_a_patch_has_sidecars_and_leaves_init_containers_alone(cluster):
    cron = {"workload_kind": "CronJob"}
    cluster.add_use(
        "a",
        [
            *hours(**cron),
            *hours(container="proxy", role="sidecar", **cron),
            *hours(container="setup", role="init", **cron),
        ],
    )
    resources = {"requests": {"cpu": "30m", "memory": "46Mi"}}
    spec = {
        "containers": [{"name": "app", "resources": resources}],
        "initContainers": [{"name": "proxy", "resources": resources}],
    }
    patch = {"spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}}
    assert json.loads(run("cj/web -o patch").stdout) == patch
    *command, text = shlex.split(run("-o patch").stdout)
    assert (command, json.loads(text)) == (["kubectl", "-n", "shop", "patch", "cronjob/web", "-p"], patch)
    assert "proxy" not in run("cj/web -c app -o patch").stdout


def test_pod_level_resources_get_the_sum_and_the_saving(cluster):
    shared = {"pod_level": Declared(1000, None, 1024 * MIB, None)}
    cluster.add_use(
        "a", [*hours(declared=Declared(), **shared), *hours(container="b", declared=Declared(100), **shared)]
    )
    pod, *containers = advice()
    assert (pod["container"], amounts(pod)) == ("", (60, 92)) and pod["monthlySavingDollars"] > 0
    assert not any("monthlySavingDollars" in each for each in containers)
    assert json.loads(run("deploy/web -o patch").stdout)["spec"]["template"]["spec"] == {
        "resources": {"requests": {"cpu": "60m", "memory": "92Mi"}},
        "containers": [{"name": "b", "resources": {"requests": {"cpu": "30m"}}}],
    }
    with pytest.raises(InputError, match="resources of its own"):
        run("deploy/web -c b -o patch")


def test_what_is_unknown_is_left_out_and_said(cluster):
    cluster.add_use("a", hours(), prices=None)
    cluster.add_use("b", hours(uid="b", pod="\x1b[2J", workload_kind=None, workload_name=None))
    assert not any("monthlySavingDollars" in each for each in advice())
    shown = run().stdout
    assert "No prices match 1 node" in shown and "has no API server" in shown and "\x1b" not in shown


def test_no_patch_is_printed_while_a_node_is_missing(cluster):
    cluster.add_use("a", hours())
    cluster.add_node("b", lambda request: (503, b"broken"))
    done = run("deploy/web -o patch")
    assert (done.exit_code, done.stdout) == (1, "") and "left out b" in done.stderr


@pytest.mark.parametrize(
    ("flags", "error", "cause"),
    [
        ("web", InputError, "such as deployment/web"),
        ("deploy/web -o patch", InputError, "give -n with one of other, shop"),
        ("deploy/web -c db", NodeAgentError, "found no container db"),
    ],
)
def test_a_mistake_is_named(cluster, flags, error, cause):
    cluster.add_use("a", [*hours(), *hours(namespace="other")])
    with pytest.raises(error, match=cause):
        run(flags)


def test_the_route_includes_the_present_hour_and_the_nodes_prices(tree, stepped, api_server, monkeypatch):
    pod = tree.add_pod("web", ("app", "proxy"))
    sidecar = {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "5m"}}}
    api_server.put("pods", pod.manifest(containers=[{"name": "app"}], initContainers=[sidecar]))
    agent = stepped(kubeconfig=api_server.kubeconfig).step().step()
    body = agent.get("/api/v1/usage?kind=pod&name=web").json
    assert body["prices"] == {"coreHourDollars": 0.031611, "gibHourDollars": 0.004237, "estimated": True}
    assert [(each["container"], each["sidecar"], each["declared"]) for each in body["containers"]] == [
        ("app", False, {}),
        ("proxy", True, {"cpuRequestMillicores": 5}),
    ]
    assert agent.get("/api/v1/usage?namespace=none").json["containers"] == []
    # The test client raises what the server turns into a status.
    with pytest.raises(NotFound, match="the nearest data is at"):
        agent.get("/api/v1/usage?until=2d").get_data()
    monkeypatch.setattr(routes, "MOST_CONTAINERS", 1)
    with pytest.raises(BadRequest, match="name a namespace"):
        agent.get("/api/v1/usage").get_data()
