"""`nodeagent rightsize` on real pods."""

import json
import math
import time

import pytest

from tests.e2e import lab
from tests.support.waiting import wait_for

MIB = 2**20
# It holds 40 MiB, and spins until it has used three ticks of CPU for each second of its life, on any node.
STEADY = """
dd if=/dev/zero of=/memory/held bs=1M count=39
touch /memory/ran
measure() {
    read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system cuser csystem _ </proc/self/stat
    used=$((user + system + cuser + csystem))
}
read -r began _ </proc/uptime; measure; first=$used
while sleep 1; do
    read -r now _ </proc/uptime
    while measure; [ $((used - first)) -lt $((3 * (${now%.*} - ${began%.*}))) ]; do :; done
done
"""
HOG = "dd if=/dev/zero of=/dev/null bs=100M count=1"


def deployment(namespace, name, script, resources, nodes=("node-v1",)):
    container = {"resources": resources, "volumeMounts": [{"name": "memory", "mountPath": "/memory"}]}
    if script is STEADY:  # filling its memory can take seconds of CPU, which is not its steady use
        check = {"exec": {"command": ["test", "-e", "/memory/ran"]}}
        container["startupProbe"] = check | {
            "periodSeconds": 2,
            "timeoutSeconds": 30,
            "failureThreshold": 120,
        }
    pod = lab.pod_manifest(
        namespace,
        name,
        script,
        container=container,
        volumes=[{"name": "memory", "emptyDir": {"medium": "Memory"}}],
    )
    labels = {"app": name}
    if len(nodes) > 1:
        del pod["spec"]["nodeName"]
        spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
        pod["spec"] |= {
            "tolerations": [{"operator": "Exists"}],
            "topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": labels}}],
        }
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    spec = {
        "replicas": len(nodes),
        "selector": {"matchLabels": labels},
        "template": template,
        "strategy": {"type": "Recreate"},
    }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": pod["metadata"], "spec": spec}


def rightsize(agents, namespace, *flags):
    urls = [flag for agent in agents for flag in ("--agent", agent.url)]
    return lab.on_node(
        "node-v1", *lab.nodeagent_command("node-v1"), "rightsize", "-n", namespace, *urls, *flags
    )


def uses(agents, namespace, workload):
    """Returns the present use of each of the workload's pods, with its node and the time."""
    reports = [agent.get_json("/api/v1/pods") for agent in agents]
    return {
        (report["node"], pod["name"], report["time"]): pod["containers"][0]["use"]
        for report in reports
        for pod in report["pods"]
        if (pod["namespace"], pod.get("workloadName")) == (namespace, workload) and pod["containers"]
    }


def percentile_95_cores(found):
    """Returns it from the live reports' last 20 samples, which are all that young agents have taken.

    Like the advice, it leaves out an agent's first rate.
    """
    rates = sorted(cores for use in found.values() for cores in use["cpuHistoryCores"][1:])
    return rates[math.ceil(len(rates) * 0.95) - 1]


def wait_until_rolled_out(namespace, name):
    lab.kubectl("-n", namespace, "rollout", "status", f"deployment/{name}", "--timeout=400s")


@pytest.mark.parametrize(
    ("nodes", "watched_s"),
    [(("node-v1",), 20), pytest.param(("node-v1", "node-v2"), 60, marks=pytest.mark.vm)],
)
def test_advice_follows_the_use_and_its_patch_applies(nodes, watched_s, namespace, start_agent):
    requests = {"requests": {"cpu": "200m", "memory": "256Mi"}}
    tight = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "10m"}}
    small = {"requests": {"cpu": "100m", "memory": "32Mi"}, "limits": {"memory": "32Mi"}}
    lab.apply(
        deployment(namespace, "web", STEADY, requests, nodes),
        deployment(namespace, "throttled", "while :; do :; done", tight),
        deployment(
            namespace,
            "killed",
            f"[ -e /memory/ran ] || {{ touch /memory/ran; {HOG}; }}; exec sleep 9999",
            small,
        ),
    )
    for name in ("web", "throttled", "killed"):
        wait_until_rolled_out(namespace, name)
    agents = [start_agent(node=node) for node in nodes]
    time.sleep(watched_s)
    before = uses(agents, namespace, "web")
    found = json.loads(rightsize(agents, namespace, "--min-history", "10s", "-o", "json"))
    after, by_name = uses(agents, namespace, "web"), {each["name"]: each for each in found["recommendations"]}

    assert {node for node, _, _ in after} == set(nodes) == set(found["nodes"])
    cpu, memory = by_name["web"]["cpu"], by_name["web"]["memory"]
    # The advice saw the samples of `before`, and perhaps some more of `after`.
    low, high = sorted(map(percentile_95_cores, (before, after)))
    peak_bytes = max(use["workingSetBytes"] for use in after.values())
    print(f"95th percentile {low} to {high}, working set {peak_bytes}; advice {cpu} {memory}")
    assert 0.8 * low <= cpu["recommendedCores"] <= 1.2 * high
    assert memory["recommendedBytes"] == pytest.approx(1.15 * peak_bytes, rel=0.2)
    for name, (cores, size_bytes) in {"throttled": (0.01, 32 * MIB), "killed": (0.1, 40 * MIB)}.items():
        assert (
            by_name[name]["cpu"]["recommendedCores"] >= cores
            and by_name[name]["memory"]["recommendedBytes"] >= size_bytes
        )
        assert "only a lower bound" in by_name[name]["notes"][0]

    patch = rightsize(agents, namespace, "deployment/web", "--min-history", "10s", "-o", "patch")
    lab.kubectl("-n", namespace, "patch", "deployment/web", "-p", patch)
    wait_until_rolled_out(namespace, "web")

    def unused_now():
        now = [
            use
            for (_, pod, _), use in uses(agents, namespace, "web").items()
            if use["cpuRequestCores"] != 0.2
        ]
        return len(now) == len(nodes) and all(use.get("workingSetBytes", 0) > 39 * MIB for use in now) and now

    for use in wait_for(unused_now, 240, "the new pods", 2):
        assert use["cpuRequestCores"] < 0.1 and use["memoryRequestBytes"] - use["workingSetBytes"] < 16 * MIB
