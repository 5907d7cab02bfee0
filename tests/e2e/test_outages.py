"""The agent goes on when the node's daemons don't."""

import time

import pytest

from nodeagent.model.times import parse_time_s
from tests.e2e import lab
from tests.support.stepped import samples_of
from tests.support.waiting import wait_for

# The agent never calls the kubelet, so that outage shares the API server's. Both run during containerd's,
# because the kubelet's reaction to it reaches the agent through the API.
DAEMONS_OF_SOURCE = {"cri": ("containerd",), "api": ("apiserver", "kubelet")}


def zoo_figures(agent):
    """Returns which figures each pod and container of the zoo has, and asserts that they are fresh."""
    found = {}
    for pod in agent.get_json("/stats/summary")["pods"]:
        if pod["podRef"]["namespace"] == "zoo-node-v1":
            for stats in (pod, *pod["containers"]):
                found[pod["podRef"]["name"], stats.get("name")] = stats.keys()
                assert time.time() - parse_time_s(stats["cpu"]["time"]) < 10
    return found


def is_up(agent, source):
    return ({"source": source}, 1) in samples_of(agent.get("/metrics"))["nodeagent_source_up"]


@pytest.mark.parametrize("fault", [lab.stopped, lab.frozen])
@pytest.mark.parametrize("source", DAEMONS_OF_SOURCE)
@pytest.mark.exclusive
def test_every_route_answers_with_fresh_numbers_and_the_source_recovers(
    source, fault, namespace, start_agent
):
    agent = start_agent()
    before = zoo_figures(agent)
    with fault(*DAEMONS_OF_SOURCE[source]):
        until_s = time.monotonic() + 25
        while time.monotonic() < until_s:
            assert all(agent.get(route) for route in lab.ROUTES)
            assert zoo_figures(agent) == before
            time.sleep(1)
        # A frozen API server is like a quiet one until the watch times out.
        if (fault, source) != (lab.frozen, "api"):
            assert not is_up(agent, source)
    lab.apply(lab.pod_manifest(namespace, "after"))
    lab.wait_until_ready(namespace, "after")

    def knows_the_new_pod():
        rows = samples_of(agent.get("/metrics/cadvisor"))["container_memory_rss"]
        # Only the runtime knows a sandbox's image.
        images = {labels["image"] for labels, _ in rows if labels["pod"] == "after" and labels["name"]}
        from_cri = images and "unknown" not in images
        infos = samples_of(agent.get("/metrics"))["nodeagent_pod_info"]
        return from_cri and any(
            labels["pod"] == "after" and labels.get("workload_kind") for labels, _ in infos
        )

    wait_for(lambda: is_up(agent, "cri") and is_up(agent, "api") and knows_the_new_pod(), 120, every_s=1)
