"""Startup latency against the times that the kubelet's own tracker logs."""

import json
import re
import statistics
import time

import pytest

from nodeagent.model.times import parse_time_s
from tests.e2e import lab
from tests.support.exposition import samples_named
from tests.support.waiting import wait_for

BUSYBOX = "lab.test/busybox:1"
SLI, TOTAL = "nodeagent_pod_start_sli_duration_seconds", "nodeagent_pod_start_total_duration_seconds"


def started_pods(agent, namespace):
    pods = agent.get_json("/api/v1/startup")["pods"]
    return {pod["podRef"]["name"]: pod for pod in pods if pod["podRef"]["namespace"] == namespace}


def wait_for_ready(agent, namespace, names):
    def all_ready():
        pods = started_pods(agent, namespace)
        return all("readySeconds" in pods.get(name, ()) for name in names) and pods

    return wait_for(all_ready, 180, "the agent to record the pods", 1)


def view(agent, namespace):
    command = [*lab.nodeagent_command("node-v1"), "startup", "--agent", agent.url, "-n", namespace]
    return lab.on_node("node-v1", *command)


def metric(agent, name, **labels):
    samples = samples_named(agent.get("/metrics"), name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def assert_each_pod_counted_once(agent):
    """Checks the histograms against every listed pod of the node, since they have no labels."""

    def histograms_hold_the_listed_pods():
        pods = agent.get_json("/api/v1/startup")["pods"]
        for name, key in ((TOTAL, "totalSeconds"), (SLI, "sliSeconds")):
            figures = [pod[key] for pod in pods if key in pod]
            served = metric(agent, f"{name}_count"), metric(agent, f"{name}_sum")
            if served != pytest.approx((len(figures), sum(figures))):
                return False
        return True

    wait_for(histograms_hold_the_listed_pods, 60, every_s=1)
    logged = re.findall(r"Observed pod startup duration .* uid=(\S+)", agent.log.read_text())
    assert logged
    assert len(logged) == len(set(logged))


def kubelet_figures(namespace):
    """(total, SLI) by pod, from the logged times. The logged durations can be inflated."""
    figures = {}
    for line in (lab.STATE / "log/kubelet.log").read_text(errors="replace").splitlines():
        if "Observed pod startup duration" in line and (pod := re.search(f'pod="{namespace}/(.*?)"', line)):
            at = {key: parse_time_s(f"{t}Z") for key, t in re.findall(r'(\w+)="(\S+ \S+) \+0000 UTC', line)}
            total_s = at["observedRunningTime"] - at["podCreationTimestamp"]
            figures[pod[1]] = total_s, total_s - (at["lastFinishedPulling"] - at["firstStartedPulling"])
    return figures


def varied_pods(namespace, wave):
    def slow(seconds, use):
        return f"lab.test/slow-{seconds}:{namespace}-{wave}-{use}"

    def pod(name, **options):
        return lab.pod_manifest(namespace, f"{name}-{wave}", **options)

    setup = {"name": "setup", "image": BUSYBOX, "command": ["sleep", "2"]}
    two = [{"name": "app", "image": slow(1, "a")}, {"name": "second", "image": slow(1, "b")}]
    return [
        pod("cached"),
        pod("always", container={"imagePullPolicy": "Always"}),
        pod("slow", container={"image": slow(2, "c")}),
        pod("two", containers=two),
        pod("init", initContainers=[setup]),
        pod("init-pull", container={"image": slow(0, "d")}, initContainers=[setup | {"image": slow(1, "e")}]),
    ]


@pytest.mark.exclusive
@pytest.mark.timed
def test_thirty_pods_match_the_kubelet(namespace, start_agent):
    agent, current = start_agent(), start_agent("--startup-sli", "current")
    names = []
    for wave in range(5):
        manifests = varied_pods(namespace, wave)
        lab.apply(*manifests)
        names += [manifest["metadata"]["name"] for manifest in manifests]
        lab.wait_until_ready(namespace, f"slow-{wave}")
    pods = wait_for_ready(agent, namespace, names)
    # The kubelet logs a pod on the next watch event after it ran, and there may be none.
    lab.kubectl("-n", namespace, "annotate", "pods", "--all", "poked=true")
    wait_for(lambda: len(kubelet_figures(namespace)) == 30, 60, "the kubelet's lines", 1)
    expected = kubelet_figures(namespace)
    for column, key in enumerate(("totalSeconds", "sliSeconds")):
        errors_s = [abs(pods[name][key] - expected[name][column]) for name in names]
        print(f"{key}: median error {statistics.median(errors_s):.4f} s, worst {max(errors_s):.4f} s")
        assert statistics.median(errors_s) <= 0.05
        assert max(errors_s) <= 0.5
    for pod in pods.values():
        assert sum(pod["phaseSeconds"].values()) == pytest.approx(pod["readySeconds"], abs=1e-4)
    assert pods["slow-0"]["phaseSeconds"]["image_pull"] >= 2
    assert pods["init-0"]["phaseSeconds"]["init_containers"] >= 2
    assert_each_pod_counted_once(agent)
    assert metric(agent, "nodeagent_pod_ready_duration_seconds_count", namespace=namespace) == 30
    assert "SLI of 30 pods (classic)" in view(agent, namespace)

    by_current_rule = wait_for_ready(current, namespace, names)["init-pull-0"]
    excused_s = by_current_rule["totalSeconds"] - by_current_rule["sliSeconds"]
    init_s = excused_s - by_current_rule["phaseSeconds"]["image_pull"]
    assert 1.5 < init_s <= by_current_rule["phaseSeconds"]["init_containers"]


def test_a_pod_that_never_starts_is_stuck_and_in_no_histogram(namespace, start_agent):
    agent = start_agent()
    never = lab.pod_manifest(namespace, "never", container={"image": "lab.test/missing:1"})
    lab.apply(never, lab.pod_manifest(namespace, "fine"))

    def stuck_reasons():
        stuck = agent.get_json("/api/v1/startup")["stuck"]
        return {p["podRef"]["name"]: p["reason"] for p in stuck if p["podRef"]["namespace"] == namespace}

    assert wait_for(stuck_reasons, 120, every_s=1) == {"never": "ImagePullBackOff"}
    assert list(wait_for_ready(agent, namespace, ["fine"])) == ["fine"]
    assert_each_pod_counted_once(agent)
    labels = {"namespace": namespace, "pod": "never", "reason": "ImagePullBackOff"}
    wait_for(lambda: metric(agent, "nodeagent_pod_starting_age_seconds", **labels) > 0, every_s=1)
    assert re.search(rf"STUCK.*{namespace}/never +\S+ +ImagePullBackOff", view(agent, namespace), re.DOTALL)

    restarted = start_agent()
    wait_for(lambda: f'"{namespace}"' in restarted.get("/api/v1/startup"), every_s=1)
    assert started_pods(restarted, namespace) == {}


@pytest.mark.timed
def test_a_cpu_limit_that_slows_a_start_shows(node, namespace, start_agent):
    agent = start_agent("--startup-events", "false", node=node)
    busy = "timeout 6 sh -c 'while :; do :; done'; touch /tmp/ready; sleep 1000"
    app = {
        "imagePullPolicy": "Never",
        "resources": {"limits": {"cpu": "100m"}},
        "readinessProbe": {
            "exec": {"command": ["ls", "/tmp/ready"]},
            "periodSeconds": 1,
            "timeoutSeconds": 9,
        },
    }
    lab.apply(lab.pod_manifest(namespace, "limited", busy, node, container=app))
    pod = wait_for_ready(agent, namespace, ["limited"])["limited"]
    assert pod["sliSeconds"] == pod["totalSeconds"]
    assert pod["usage"]["throttledSeconds"] > pod["usage"]["cpuSeconds"] > 0
    assert pod["usage"]["peakMemoryBytes"] > 0


@pytest.mark.exclusive
def test_without_permission_it_says_so_and_recovers_when_that_is_given(namespace, start_agent, tmp_path):
    def permit(resources):
        rule = {"apiGroups": [""], "resources": resources, "verbs": ["list", "watch"]}
        common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": namespace}}
        binding = {
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": namespace},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
        }
        lab.apply(
            common | {"kind": "ClusterRole", "rules": [rule]},
            common | {"kind": "ClusterRoleBinding"} | binding,
        )

    def warnings():
        return " ".join(agent.get_json("/api/v1/startup")["warnings"])

    config = json.loads(lab.kubectl("config", "view", "--minify", "-o", "json"))
    config["clusters"] = json.loads(lab.kubectl("config", "view", "--flatten", "-o", "json"))["clusters"]
    config["users"][0]["user"] = {"token": lab.kubectl("-n", namespace, "create", "token", "default")}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    agent = start_agent("--kubeconfig", tmp_path / "kubeconfig")
    assert 'cannot list resource "pods"' in warnings()
    assert agent.get_json("/stats/summary")["node"]["cpu"]
    try:
        permit(["pods", "nodes"])
        wait_for(lambda: not warnings(), 60, every_s=1)
        lab.apply(lab.pod_manifest(namespace, "pulls", container={"imagePullPolicy": "Always"}))
        pod = wait_for_ready(agent, namespace, ["pulls"])["pulls"]
        assert (pod["outcome"], "totalSeconds" in pod, "sliSeconds" in pod) == ("pulls_unknown", True, False)
        assert "let the agent list events" in warnings()
    finally:
        lab.kubectl("delete", "clusterrole,clusterrolebinding", namespace)


@pytest.mark.exclusive
def test_an_api_outage_in_a_rollout_counts_no_pod_twice(namespace, start_agent):
    agent = start_agent()

    def pod_names():
        return [pod["metadata"]["name"] for pod in lab.pods_in(namespace)]

    def deploy(image):
        template = lab.pod_manifest(namespace, "web", container={"image": image})
        spec = {
            "replicas": 6,
            "selector": {"matchLabels": {"app": "web"}},
            "strategy": {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 0}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": template["spec"]},
        }
        lab.apply(
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": template["metadata"], "spec": spec}
        )

    deploy(BUSYBOX)
    wait_for(lambda: len(pod_names()) == 6, 120, every_s=0.5)
    wait_for_ready(agent, namespace, pod_names())
    deploy(f"lab.test/slow-4:{namespace}")
    wait_for(lambda: len(pod_names()) == 9, 120, every_s=0.2)
    seen_before_outage = pod_names()
    with lab.stopped("apiserver"):
        time.sleep(8)
        wait_for(lambda: '"api: ' in agent.get("/api/v1/startup"), what="a warning", every_s=1)
    lab.kubectl("-n", namespace, "rollout", "status", "deployment/web", "--timeout=180s")
    pods = wait_for_ready(agent, namespace, seen_before_outage)
    print({name: (pod["outcome"], pod["estimated"], pod["totalSeconds"]) for name, pod in pods.items()})
    assert 9 <= len(pods) <= 12
    assert_each_pod_counted_once(agent)
