import signal
import time

import pytest
import yaml

from nodeagent.model.times import parse_time_s
from tests.e2e import lab
from tests.e2e.prometheus import running_prometheus, static_job
from tests.e2e.scaling import (
    Autoscaler,
    counting_deployment,
    installed_with_component,
    replicas,
    running_pods,
    traffic,
    workload,
)
from tests.support.waiting import wait_for

AGENT_FLAGS = ["--interval", "2s"]
WINDOW_S = 8
COOLDOWN_S = 20
# Kapacitor's documented example, with a short window and a target that the emulated node can serve.
REQUESTS_RULE = {
    "resourceNameTag": "deployment",
    "min": 1,
    "max": 100,
    "vars": {"target": 2.0},
    "replicas": 'lambda: int(ceil("total_requests" / target))',
    "source": {
        "userMetric": "requests_total",
        "as": "total_requests",
        "period": f"{WINDOW_S}s",
        "every": "4s",
    },
}
MEMORY = {"metric": "memory", "period": "4s"}


@pytest.fixture
def start_autoscaler(namespace, tmp_path):
    started = []

    def start(rules, *flags, agent=None):
        reach = ["--agent-scheme", "http", "--agent-port", agent.url.rpartition(":")[2]] if agent else []
        started.append(
            Autoscaler(namespace, rules, [*reach, *flags], tmp_path / f"autoscaler-{len(started)}.log")
        )
        return started[-1]

    yield start
    for autoscaler in started:
        autoscaler.stop()
        print(autoscaler.log.read_text())


@pytest.fixture(scope="module")
def vm_agent(tmp_path_factory):
    agent = lab.Agent("node-v2", AGENT_FLAGS, tmp_path_factory.mktemp("vm") / "agent.log")
    try:
        yield agent.wait_until_ready()
    finally:
        agent.stop()


@pytest.fixture
def start_native_agent(vm_agent, tmp_path):
    """Starts node-v1's agent, on the port of node-v2's."""
    port, started = vm_agent.url.rpartition(":")[2], []

    def start():
        agent = lab.Agent("node-v1", [*AGENT_FLAGS, "--listen", f"0.0.0.0:{port}"], tmp_path / "agent.log")
        agent.url = f"http://{lab.NODE_IPS['node-v1']}:{port}"
        started.append(agent)
        return agent.wait_until_ready()

    yield start
    for agent in started:
        agent.stop()


def start_on_both_nodes(namespace):
    lab.apply(counting_deployment(namespace, "web", 2))
    pods = running_pods(namespace, "web", 2)
    assert {pod["spec"]["nodeName"] for pod in pods} == {"node-v1", "node-v2"}
    return pods


def scale_events(namespace):
    path = f"/api/v1/namespaces/{namespace}/events"
    return lab.read_api(path, fieldSelector="source=nodeagent-autoscaler")["items"]


@pytest.mark.vm
def test_requests_on_both_nodes_scale_it_up_and_after_the_cooldown_down(
    namespace, start_native_agent, start_autoscaler
):
    pods, agent = start_on_both_nodes(namespace), start_native_agent()
    with traffic(pods, per_second=7):  # 4 replicas; either node's half alone would give 2
        autoscaler = start_autoscaler([REQUESTS_RULE | {"decreaseCooldown": f"{COOLDOWN_S}s"}], agent=agent)
        autoscaler.wait_for(lambda: 4 in autoscaler.counts(), "4 replicas")
        autoscaler.wait_for(lambda: autoscaler.metric("coverage_ratio") == 1, "every pod to count")
    with traffic([pod for pod in pods if pod["spec"]["nodeName"] == "node-v1"], per_second=3):
        autoscaler.wait_for(lambda: autoscaler.counts()[-1] < 4, "a first decrease")
    autoscaler.wait_for(lambda: autoscaler.counts()[-1] == 1, "1 replica")

    points = autoscaler.points()
    tags = {"deployment": "web", "namespace": namespace, "kind": "deployments", "resource": "web"}
    assert all(point["tags"] == tags for point in points)
    decreased_s = [
        parse_time_s(item["time"]) for item in points if item["fields"]["new"] < item["fields"]["old"]
    ]
    assert decreased_s[-1] - decreased_s[-2] >= COOLDOWN_S
    assert autoscaler.metric("cooldown_drops_total") > 0
    assert replicas(namespace, "deployment/web") == 1
    autoscaler.wait_for(lambda: len(scale_events(namespace)) == len(points), "an Event for each change")


@pytest.mark.vm
def test_with_one_agent_stopped_it_never_scales_down(namespace, start_native_agent, start_autoscaler):
    pods, agent = start_on_both_nodes(namespace), start_native_agent()
    # The load is all on node-v1, so without that agent the Deployment looks idle.
    with traffic([pod for pod in pods if pod["spec"]["nodeName"] == "node-v1"], per_second=8):
        autoscaler = start_autoscaler([REQUESTS_RULE | {"max": 2}], agent=agent)
        autoscaler.wait_for(lambda: autoscaler.metric("coverage_ratio") == 1, "every pod to count")
        agent.stop()
        autoscaler.wait_for(lambda: autoscaler.metric("desired_replicas") == 1, "the wish to decrease")
        time.sleep(3 * WINDOW_S)
    assert (autoscaler.points(), replicas(namespace, "deployment/web")) == ([], 2)
    assert "only increases are allowed: 1 of 2 pods are not counted" in autoscaler.log.read_text()
    assert "held (incomplete): 2 -> 1 must wait" in autoscaler.log.read_text()
    start_native_agent()
    autoscaler.wait_for(lambda: autoscaler.counts() == [1], "the decrease, now that both agents answer")


def test_a_cpu_rule_works_through_prometheus(namespace, start_agent, start_autoscaler, tmp_path):
    script = "while :; do [ -e /tmp/busy ] || sleep 1; done"
    lab.apply(
        workload(namespace, "web", 1, script=script, container={"resources": {"limits": {"cpu": "200m"}}})
    )
    [pod], agent = running_pods(namespace, "web", 1), start_agent(*AGENT_FLAGS)
    in_pod = ["-n", namespace, "exec", pod["metadata"]["name"], "--"]
    usage = f'container_cpu_usage_seconds_total{{namespace="{namespace}",container!=""}}'
    query = f"sum by (pod) (rate({usage}[12s]) and on (instance) up == 1)"
    with running_prometheus(tmp_path, [static_job("agent", agent.url + "/metrics/cadvisor")], "2s") as server:
        source = {"query": query, "url": server.url, "as": "cores", "period": "4s"}
        rule = {"resourceName": "web", "max": 3, "replicas": 'int(ceil("cores" / 0.03))', "source": source}
        autoscaler = start_autoscaler([rule])
        lab.kubectl(*in_pod, "touch", "/tmp/busy")
        autoscaler.wait_for(lambda: 3 in autoscaler.counts(), "3 replicas")
        lab.kubectl(*in_pod, "rm", "/tmp/busy")
        autoscaler.wait_for(lambda: autoscaler.counts()[-1] == 1, "1 replica")
        assert replicas(namespace, "deployment/web") == 1
        agent.stop()
        autoscaler.wait_for(lambda: autoscaler.holds() == {"web": "no_data"}, "the lost agent to be noticed")


def test_every_kind_is_scaled_but_not_a_target_with_an_hpa_or_0_replicas(
    namespace, start_agent, start_autoscaler
):
    kinds = ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"]
    lab.apply(*(workload(namespace, kind.lower(), 1, kind) for kind in kinds))
    lab.apply(workload(namespace, "paused", 0), workload(namespace, "taken", 1))
    lab.kubectl("-n", namespace, "autoscale", "deployment/taken", "--min=1", "--max=5")
    targets = [{"kind": kind, "resourceName": kind.lower()} for kind in kinds]
    targets += [{"resourceName": "paused"}, {"resourceName": "taken"}]
    rules = [target | {"replicas": "2", "source": MEMORY} for target in targets]
    autoscaler = start_autoscaler(rules, agent=start_agent(*AGENT_FLAGS))
    autoscaler.wait_for(lambda: len(scale_events(namespace)) == 4, "four changes")

    assert [replicas(namespace, f"{kind}/{kind.lower()}") for kind in kinds] == [2, 2, 2, 2]
    assert [replicas(namespace, f"deployment/{name}") for name in ("paused", "taken")] == [0, 1]
    log = autoscaler.log.read_text()
    assert f"deployments/paused in {namespace}: held (paused): it has 0 replicas" in log
    assert f"deployments/taken in {namespace}: held (hpa): HorizontalPodAutoscaler taken scales it" in log
    lab.kubectl("-n", namespace, "delete", "hpa/taken")
    autoscaler.wait_for(lambda: replicas(namespace, "deployment/taken") == 2, "it to be scaled now")
    autoscaler.stop()
    lab.kubectl("-n", namespace, "delete", "replicationcontrollers", "--all")


def test_of_two_controllers_one_writes_and_the_other_takes_over(namespace, start_agent, start_autoscaler):
    lab.apply(workload(namespace, "web", 1))
    agent = start_agent(*AGENT_FLAGS)
    # Either would write at every tick, if it were allowed to.
    rule = {"resourceName": "web", "currentField": "now", "replicas": '"now" + 1', "max": 4, "source": MEMORY}
    both = [start_autoscaler([rule], agent=agent) for _ in range(2)]
    for _ in range(2):
        lab.kubectl("-n", namespace, "scale", "deployment/web", "--replicas=1")
        both[0].wait_for(lambda: replicas(namespace, "deployment/web") == 4, "4 replicas")
    standby, leader = sorted(both, key=lambda autoscaler: autoscaler.metric("leader"))
    assert (leader.counts()[-3:], standby.counts(), standby.metric("leader")) == ([2, 3, 4], [], 0)

    leader.stop(signal.SIGKILL)
    killed_s = time.time()
    lab.kubectl("-n", namespace, "scale", "deployment/web", "--replicas=3")
    standby.wait_for(lambda: standby.counts() == [4], "the standby to write")
    print(f"the standby wrote {parse_time_s(standby.points()[0]['time']) - killed_s:.1f} s after the kill")
    assert replicas(namespace, "deployment/web") == 4


def test_the_component_scales_every_kind_with_its_own_accounts(namespace, tmp_path):
    [shipped] = yaml.safe_load((lab.ROOT / "deploy/components/autoscaler/rules.yaml").read_text())
    others = ["ReplicaSet", "ReplicationController", "StatefulSet"]
    rules = [shipped | {"vars": {"target": 0.01}, "max": 2}]
    rules += [
        {"kind": kind, "resourceName": kind.lower(), "replicas": "2", "source": MEMORY} for kind in others
    ]
    limit = {"resources": {"limits": {"cpu": "50m"}}}
    busy = [
        workload(namespace, name, 1, script="while :; do :; done", container=limit)
        for name in ("web", "unlabelled")
    ]
    busy[0]["metadata"]["labels"] = {"nodeagent.io/autoscale": "cpu"}

    with installed_with_component(namespace, [rule | {"namespace": namespace} for rule in rules], tmp_path):
        lab.apply(*busy, *(workload(namespace, kind.lower(), 1, kind) for kind in others))
        wait_for(lambda: len(scale_events(namespace)) == 4, 240, "four changes", 2)
        scaled = {event["involvedObject"]["name"] for event in scale_events(namespace)}
        assert scaled == {"web", *map(str.lower, others)}
        assert [replicas(namespace, f"deployment/{name}") for name in ("web", "unlabelled")] == [2, 1]
        lab.kubectl("-n", namespace, "rollout", "status", "deployment/nodeagent-autoscaler", "--timeout=120s")

        def may(account, *action):
            user = f"--as=system:serviceaccount:{namespace}:{account}"
            return lab.kubectl("auth", "can-i", user, *action, check=False).strip()

        scale = ["update", "deployments", "--subresource=scale"]
        assert [may(account, *scale) for account in ("nodeagent", "nodeagent-autoscaler-reader")] == [
            "no",
            "no",
        ]
        assert [may("nodeagent-autoscaler", *action) for action in (scale, scale[:2])] == ["yes", "no"]
    lab.kubectl("-n", namespace, "delete", "replicationcontrollers", "--all")
