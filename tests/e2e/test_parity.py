"""Every value against the kubelet's."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e import lab
from tests.e2e.kubelet import assert_parity, kubelet_of
from tests.e2e.prometheus import running_prometheus, static_job
from tests.lab.parity import flatten
from tests.support.waiting import wait_for

DASHBOARD_QUERIES = {  # with the share and the amount by which the two may differ
    'sum by (pod) (rate(container_cpu_usage_seconds_total{JOB, image!=""}[2m]))': (0.15, 0.001),
    'sum by (pod) (container_memory_working_set_bytes{JOB, container!=""})': (0.01, 16384),
    "sum by (pod) (rate(container_cpu_cfs_throttled_periods_total{JOB}[2m]))"
    " / sum by (pod) (rate(container_cpu_cfs_periods_total{JOB}[2m]) > 0)": (0, 0.1),
    'sum by (pod) (rate(container_network_transmit_bytes_total{JOB, pod!="host-network"}[2m]))': (0.15, 20),
}


DROP_IN_FLAGS = ("--cadvisor-metrics", "all", "--volume-stats", "true")


def assert_equals_its_kubelet(agent, routes="summary,resource,cadvisor-all,volumes"):
    assert_parity("node-v1", "--agent", agent.url, "--kubelet", kubelet_of(agent.node), "--routes", routes)


def wait_until_only_the_zoo_is_listed(node):
    """Waits for the kubelet to drop the last test's pods, or parity.py would wait for them to settle."""

    def lists_only_the_zoo():
        pods = json.loads(lab.get(kubelet_of(node) + "/stats/summary"))["pods"]
        return all(pod["podRef"]["namespace"].startswith("zoo-") for pod in pods)

    with contextlib.suppress(AssertionError):  # Pods that stay are compared like the zoo's.
        wait_for(lists_only_the_zoo, 60, every_s=1)


@pytest.mark.exclusive
@pytest.mark.timed
def test_every_route_equals_the_kubelets(node, start_agent):
    """Compares the full set of families and the default one side by side, since both mostly wait."""
    wait_until_only_the_zoo_is_listed(node)
    full, default = start_agent(*DROP_IN_FLAGS, node=node), start_agent(node=node)
    with ThreadPoolExecutor() as pool:
        comparison = pool.submit(assert_equals_its_kubelet, default, "cadvisor")
        assert_equals_its_kubelet(full)
        comparison.result()


@pytest.mark.slow
def test_they_do_with_the_crowd(crowd, start_agent):
    assert_equals_its_kubelet(start_agent(*DROP_IN_FLAGS))


def test_without_the_api_and_the_runtime_no_figure_is_missing(node, start_agent):
    agent = start_agent("--cri-endpoint", "none", node=node, api=False)
    theirs = flatten({"pods": json.loads(lab.get(kubelet_of(node) + "/stats/summary"))["pods"]}, "", {})
    ours = flatten(agent.get_json("/stats/summary"), "", {})
    wanted = {path for path in theirs if "[zoo-" in path and ".psi." not in path and ".io." not in path}
    # A claim's directory has its PersistentVolume's name; only the API knows the pod's name for it.
    assert {path for path in wanted - ours.keys() if "volume[data]" not in path} == set()
    assert f"pods[zoo-{node}/storage].volume[zoo-{node}].usedBytes" in ours
    assert len(wanted) > 700


@pytest.mark.timed
def test_dashboard_queries_agree_in_a_real_prometheus(namespace, start_agent, tmp_path):
    lab.apply(
        lab.pod_manifest(namespace, "talker", f"ping -i 0.1 -s 1000 {lab.NODE_IPS['node-v1']} >/dev/null")
    )
    lab.wait_until_ready(namespace, "talker")
    urls = {"kubelet": kubelet_of("node-v1"), "agent": start_agent().url}
    jobs = [static_job(job, f"{url}/metrics/cadvisor") for job, url in urls.items()]
    with running_prometheus(tmp_path, jobs) as prometheus:
        wait_for(lambda: prometheus.query("count(up offset 150s) == 2"), 240, every_s=1)
        for query, (share, amount) in DASHBOARD_QUERIES.items():
            # Half a minute back, where the kubelet's samples have arrived too.
            at_s = prometheus.query("vector(time() - 25)")[0][1]
            theirs, ours = (
                {
                    labels["pod"]: value
                    for labels, value in prometheus.query(
                        query.replace("JOB", f'job="{job}", namespace=~"zoo-.*|{namespace}"'), time=at_s
                    )
                }
                for job in urls
            )
            print(query, {pod: (theirs[pod], ours.get(pod)) for pod in theirs if theirs[pod]})
            assert any(theirs.values())
            assert ours == pytest.approx(theirs, rel=share, abs=amount), query
