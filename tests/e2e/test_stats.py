"""Freshness, users' own metrics, and the validity of what is served."""

import subprocess
import time

import pytest

from tests.e2e import lab
from tests.support.waiting import wait_for

INTERVAL_S = 5


def containers_of(agent, namespace):
    pods = agent.get_json("/stats/summary")["pods"]
    return {
        pod["podRef"]["name"]: pod["containers"] for pod in pods if pod["podRef"]["namespace"] == namespace
    }


def wait_two_passes(agent):
    """Waits for two more snapshots, however long a busy machine takes over them."""
    seen = set()
    wait_for(lambda: seen.add(agent.get_json("/stats/summary")["time"]) or len(seen) > 2, 60, every_s=0.1)


@pytest.mark.timed
def test_a_pod_comes_and_goes_within_two_intervals(namespace, start_agent):
    agent = start_agent()
    lab.apply(lab.pod_manifest(namespace, "new"))
    lab.wait_until_ready(namespace, "new")
    ready_s = time.monotonic()
    wait_for(lambda: containers_of(agent, namespace).get("new"), 2 * INTERVAL_S, every_s=0.1)
    print(f"listed {time.monotonic() - ready_s:.1f} s after it was Ready")
    # With a grace period, kubectl returns only when the kubelet has stopped the containers.
    lab.kubectl("-n", namespace, "delete", "pod", "new", "--grace-period=1")
    deleted_s = time.monotonic()
    wait_for(lambda: not containers_of(agent, namespace), 2 * INTERVAL_S, every_s=0.1)
    print(f"gone {time.monotonic() - deleted_s:.1f} s after it was deleted")
    assert [r for r in ("/metrics/resource", "/metrics/cadvisor") if namespace in agent.get(r)] == []


@pytest.mark.timed
def test_a_pods_counter_shows_within_two_intervals(namespace, start_agent):
    agent = start_agent()
    write = "printf '# TYPE hits_total counter\\nhits_total{{path=\"/\"}} {}\\n' >/tmp/metrics"
    annotations = {"nodeagent.io/metrics-port": "8080"}
    script = f"{write.format(1)}; exec httpd -f -p 8080 -h /tmp"
    lab.apply(lab.pod_manifest(namespace, "web", script, metadata={"annotations": annotations}))
    lab.wait_until_ready(namespace, "web")

    def shows(value):
        metrics = [
            m for c in containers_of(agent, namespace).get("web", ()) for m in c.get("userDefinedMetrics", ())
        ]
        return [(m["name"], m["type"], m["labels"], m["value"]) for m in metrics] == [
            ("hits_total", "cumulative", {"path": "/"}, value)
        ]

    wait_two_passes(agent)
    assert shows(1)
    lab.kubectl("-n", namespace, "exec", "web", "--", "sh", "-c", write.format(42))
    written_s = time.monotonic()
    wait_for(lambda: shows(42), 2 * INTERVAL_S, every_s=0.1)
    print(f"shown {time.monotonic() - written_s:.1f} s after it was written")


def test_promtool_passes_our_own_metrics(start_agent):
    text = start_agent().get("/metrics")
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "nodeagent_pod_disk_used_bytes" in text
