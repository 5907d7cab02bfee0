"""While a pod's own counters stand still its containers aren't read, and nothing is missed by that."""

import pytest

from nodeagent.stats.cgroups import FULL_READ_EVERY_S
from tests.support.node_tree import PSI
from tests.support.waiting import wait_for

NO_PRESSURE = "some avg10=0.00 avg60=0.00 avg300=0.00 total=5\n"


@pytest.fixture
def web(tree, api_server):
    pod = tree.add_pod("web")
    api_server.put("pods", pod.manifest())
    return pod


@pytest.fixture
def agent(web, api_server, stepped):
    """Its pod has been idle for a while. `reads` lists the cgroups that were read since."""
    agent = stepped(kubeconfig=api_server.kubeconfig)
    hierarchy, agent.reads = agent.frame.collector.hierarchy, []
    read = hierarchy.cpu_usage_ns
    hierarchy.is_the_kernels = True
    hierarchy.cpu_usage_ns = lambda path: agent.reads.append(path) or read(path)
    return agent


def settle(tree, agent):
    for path in tree.root.rglob("*.pressure"):
        path.write_text(NO_PRESSURE)
    for _ in range(5):
        agent.step()
    agent.reads.clear()


def test_only_the_pod_is_read_and_that_dates_its_containers(tree, web, agent):
    settle(tree, agent)
    pod = agent.step().pods()["web"]
    assert [path for path in agent.reads if path.startswith(web.path)] == [web.path]
    assert pod["containers"][0]["cpu"]["time"] == agent.summary()["time"]
    agent.step(FULL_READ_EVERY_S)
    assert web.members["app"].path in agent.reads


def test_an_idle_container_is_read_only_when_its_own_full_read_is_due(tree, web, agent):
    settle(tree, agent)
    for _ in range(2 * FULL_READ_EVERY_S // 5):
        agent.step(5)
    assert 2 <= agent.reads.count(web.members["app"].path) <= 4


def test_a_full_read_of_the_pod_finds_a_container_that_moved_no_counter(tree, web, agent):
    settle(tree, agent)
    tree.add_container(web, "late")
    assert agent.step(FULL_READ_EVERY_S).container(name="late")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cpu.stat", "usage_usec 3000001\n"),
        ("memory.current", "1\n"),
        ("memory.stat", "anon 1\n"),
        ("memory.swap.current", "1\n"),
        ("io.stat", "254:0 rbytes=8192 wbytes=8192 rios=2 wios=2 dbytes=0\n"),
        ("io.pressure", NO_PRESSURE.replace("5", "6")),
    ],
)
def test_any_move_of_the_pod_has_its_containers_listed_and_read(name, text, tree, web, agent):
    settle(tree, agent)
    tree.set_cgroup(web.members["app"].path, usage=9999)
    tree.add_container(web, "late")
    tree.cgroup_file(web.path, name).write_text(text)
    assert agent.step().container()["memory"]["usageBytes"] == 9999
    assert agent.container(name="late")


def test_a_container_whose_pressure_is_still_falling_is_read(tree, web, agent):
    settle(tree, agent)
    app = web.members["app"].path
    tree.cgroup_file(app, "cpu.pressure").write_text(PSI)
    agent.step(FULL_READ_EVERY_S).step().step()
    tree.cgroup_file(app, "cpu.pressure").write_text(PSI.replace("1.50", "1.25"))
    assert agent.step().container()["cpu"]["psi"]["some"]["avg10"] == 1.25


def test_a_resize_shows_as_soon_as_the_api_tells_of_it(tree, web, api_server, agent):
    settle(tree, agent)
    tree.set_cgroup(web.members["app"].path, limit=1 << 20)
    api_server.put("pods", web.manifest(status={"observedGeneration": 2}))
    wait_for(lambda: "observedGeneration" in agent.frame.cluster.view().pods[web.uid].status)
    assert agent.step().container()["memory"]["availableBytes"] == (1 << 20) - 3072
