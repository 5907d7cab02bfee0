"""Containers' waits for a CPU, which on cgroup v1 are added up from their tasks."""

import shutil

import pytest

from nodeagent.stats import run_queues
from tests.support.node_tree import NodeTree


@pytest.fixture
def tree(host_root):
    return NodeTree(host_root, 1)


@pytest.fixture
def members(tree):
    return tree.add_pod("web", containers=("app", "sidecar")).members


@pytest.fixture
def waits_after(tree, members, stepped):
    """Gives a function that lets the containers, and the node, work for a second at so many millicores."""
    agent = stepped().step(20)
    paths = {"app": members["app"].path, "sidecar": members["sidecar"].path, "node": "/"}

    def work(**millicores):
        for name, rate in millicores.items():
            counter = tree.cgroup_file(paths[name], "cpuacct.usage")
            counter.write_text(f"{int(counter.read_text()) + rate * 10**6}\n")
        snapshot = agent.step(1).frame.sampler.latest()
        cgroups = [container.cgroup for container in snapshot.pods[0].containers]
        assert all(snapshot.cgroups[cgroup.path] is cgroup for cgroup in cgroups)
        return [cgroup.activity.run_queue_wait_ns for cgroup in cgroups]

    return work


def set_tasks(tree, member, waits_ns):
    shutil.rmtree(tree.path(f"/proc/{member.pid}/task"), ignore_errors=True)
    for task_id, wait_ns in waits_ns.items():
        tree.write(f"/proc/{member.pid}/task/{task_id}/schedstat", f"999 {wait_ns} 9\n")


def test_the_counter_keeps_the_waits_of_tasks_that_have_ended(tree, members, waits_after):
    steps = [({1: 10, 2: 20}, 30), ({1: 15}, 35), ({1: 15, 3: 4}, 39), ({1: 2, 3: 4}, 41)]
    for tasks, total_ns in steps:
        set_tasks(tree, members["app"], tasks)
        assert waits_after(app=500) == [total_ns, None]


def test_a_quiet_container_is_read_only_on_a_saturated_node(tree, members, waits_after):
    set_tasks(tree, members["app"], {1: 10})
    set_tasks(tree, members["sidecar"], {2: 20})
    assert waits_after(app=21, sidecar=19, node=1500) == [10, None]
    assert waits_after(app=19) == [None, None]
    set_tasks(tree, members["app"], {1: 12})
    assert waits_after(app=3, node=1900) == [12, None]


def test_containers_take_turns_when_they_have_more_tasks_than_a_pass_reads(
    tree, members, waits_after, monkeypatch
):
    monkeypatch.setattr(run_queues, "MOST_READS_PER_PASS", 5)
    set_tasks(tree, members["app"], dict.fromkeys(range(10), 1))
    set_tasks(tree, members["sidecar"], {20: 7})
    found = [waits_after(app=500, sidecar=500) for _ in range(4)]
    assert found == [[None, None], [None, 7], [None, 7], [10, 7]]


def test_a_wait_that_cannot_be_read_is_unknown(tree, members, waits_after):
    set_tasks(tree, members["app"], {1: "garbled"})
    assert waits_after(app=500, sidecar=500) == [None, None]
