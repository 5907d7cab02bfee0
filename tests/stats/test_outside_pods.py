"""Which cgroups of a Snapshot belong to no pod."""

import pytest

from nodeagent.stats.outside_pods import OutsidePods


@pytest.mark.parametrize("uid", [None, "abc-123"])
def test_no_cgroup_of_a_pod_is_among_them_as_pods_come(tree, stepped, uid):
    outside, agent = OutsidePods(), stepped()
    pods = [tree.add_pod("web")]
    expected = ["/", tree.kubepods, pods[0].path.rpartition("/")[0]]
    assert outside.paths(agent.step().frame.sampler.latest()) == expected

    pods.append(tree.add_pod("batch", qos="besteffort", uid=uid))
    snapshot = agent.step().frame.sampler.latest()
    assert [pod.name for pod in snapshot.pods] == ["batch", "web"]
    assert outside.paths(snapshot) == sorted([*expected, pods[1].path.rpartition("/")[0]])
