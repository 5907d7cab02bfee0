"""`nodeagent why` on real pods: one for each cause, and five healthy ones."""

import json
import time
from typing import NamedTuple

import pytest

from tests.e2e import lab
from tests.support.waiting import wait_for

BOTH_NODES = [pytest.param("node-v1", marks=pytest.mark.slow), pytest.param("node-v2", marks=pytest.mark.vm)]
SPIN = "while :; do :; done"
REST = "exec sleep 9999"
# Both spin on one CPU, so that the test leaves the other to the node.
SPIN_ON_ONE_CPU = f"exec taskset 1 sh -c '{SPIN}'"


class Sample(NamedTuple):
    script: str
    shows: tuple[str, ...] = ()  # what its first finding must say
    limits: dict | None = None
    requests: dict | None = None
    size_limit: str | None = None  # of the emptyDir at /data


SICK = {
    "cpu_throttled": Sample(SPIN, ("limit of 50m", "sh (pid"), {"cpu": "50m"}),
    "cpu_contention": Sample(SPIN_ON_ONE_CPU, ("/neighbour (", "It requests 50m"), requests={"cpu": "50m"}),
    "memory_growth": Sample(
        """exec awk 'BEGIN { for (;;) { kept[n++] = sprintf("%1000000s", n); system("sleep 1") } }'""",
        ("limit of 512.0 MiB", "awk (pid"),
        {"memory": "512Mi"},
    ),
    "memory_thrash": Sample(
        "for n in $(seq 16); do dd if=/dev/zero of=/data/$n bs=1M count=4 conv=fsync; done; "
        "while :; do for n in /data/*; do dd if=$n of=/dev/null bs=1M 2>&-; done; sleep 0.5; done",
        ("refaults", "limit of 32.0 MiB"),
        {"memory": "32Mi"},
    ),
    "io_wait": Sample(
        "for n in 1 2 3 4; do while :; do "
        "dd if=/dev/zero of=/data/$n bs=1M count=8 oflag=direct conv=fsync,notrunc 2>&-; "
        "done & done; wait",
        ("vda",),
        requests={"cpu": "500m"},
    ),
    "disk_growth": Sample(
        "mkdir -p /data/a/b; while :; do head -c 1048576 /dev/zero; sleep 1; done >/data/a/b/dump",
        ("emptyDir data", "evicted", "/data/a/b/dump"),
        size_limit="600Mi",
    ),
    "network_loss": Sample(
        "httpd -f -p 8080 & sleep 2; kill -STOP $!; "
        f"for n in $(seq 20); do sleep 9999 | nc 127.0.0.1 8080 & done; {REST}",
        ("listen queue overflowed",),
    ),
    "restarting": Sample("sleep 1; exit 3", ("code 3",)),
}
HEALTHY = {
    "idle": Sample(REST),
    "busy": Sample(SPIN, requests={"cpu": "500m"}),
    "steady": Sample("dd if=/dev/zero bs=54M count=1 | sleep 9999", limits={"memory": "64Mi"}),
    "reader": Sample(
        "for n in $(seq 14); do dd if=/dev/zero of=/data/$n bs=1M count=4 conv=fsync; done; "
        "while :; do for n in /data/*; do dd if=$n of=/dev/null bs=256k 2>&-; done; sleep 3; done",
        limits={"memory": "64Mi"},
    ),
    "logger": Sample("while :; do seq 2000; sleep 1; done"),
}
NEIGHBOUR = Sample(SPIN_ON_ONE_CPU, requests={"cpu": "400m"})
GROUPS = [
    ("cpu_throttled", "memory_growth", "disk_growth", "network_loss", "restarting"),
    ("cpu_contention",),
    ("memory_thrash", "io_wait"),
]


@pytest.fixture(scope="module", params=BOTH_NODES)
def agent(request, tmp_path_factory):
    """One agent for all the long tests of a node, because it takes long to start on node-v2."""
    agent = lab.Agent(request.param, (), tmp_path_factory.mktemp("why") / "agent.log")
    try:
        yield agent.wait_until_ready()
    finally:
        agent.stop()
        print(agent.log.read_text())


def start(namespace, node, samples):
    def manifest(name, sample):
        # Without a request of its own, a pod would be given its limit, for which the node may have no room.
        requests = dict.fromkeys(sample.limits or (), "1m" if "cpu" in (sample.limits or ()) else "1Mi")
        container = {
            "resources": {"limits": sample.limits, "requests": requests | (sample.requests or {})},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }
        volumes = [{"name": "data", "emptyDir": {"sizeLimit": sample.size_limit}}]
        return lab.pod_manifest(namespace, pod_name(name), sample.script, node, container, volumes=volumes)

    lab.apply(*(manifest(name, sample) for name, sample in samples.items()))
    lasting = [pod_name(name) for name in samples if name != "restarting"]
    lab.wait_until_ready(namespace, *lasting)


def slow_down_its_disk(namespace, name):
    """node-v2's disk is in the host's memory and its CPU is emulated, so a writer there lacks only CPU."""
    [pod] = lab.pods_in(namespace, fieldSelector=f"metadata.name={pod_name(name)}")
    cgroup = f"/sys/fs/cgroup/kubepods.slice/*/*{pod['metadata']['uid'].replace('-', '_')}.slice"
    lab.on_node("node-v2", "sh", "-ec", f'cd {cgroup}; echo "$(cat /sys/block/vda/dev) wbps=8000000" >io.max')
    time.sleep(60)  # so that the minute which is judged is all of that disk


def pod_name(name):
    return name.replace("_", "-")


def verdict(agent, namespace, name, query=""):
    return agent.get_json(f"/api/v1/why?pod={namespace}/{pod_name(name)}{query}")


def wait_for_cause(agent, namespace, cause, timeout_s=180):
    """Returns the first verdict that has the cause first, with all that it must say."""
    seen = {}

    def is_explained():
        if lab.answers(f"{agent.url}/api/v1/why?pod={namespace}/{pod_name(cause)}"):
            seen.update(verdict(agent, namespace, cause))
        first = (seen.get("findings") or [{}])[0]
        return first.get("cause") == cause and all(text in json.dumps(first) for text in SICK[cause].shows)

    try:
        wait_for(is_explained, timeout_s, cause, 3)
    finally:
        print(json.dumps(seen | {"processes": seen.get("processes", [])[:3]}))
    return seen


def why(*arguments):
    return lab.on_node("node-v1", *lab.nodeagent_command("node-v1"), "why", *arguments)


def test_a_crash_loop_and_an_overflowing_listener_are_explained_now_and_afterwards(namespace, start_agent):
    """Neither cause depends on how much CPU time the machine has to spare."""
    agent = start_agent("--interval", "1s")
    start(namespace, "node-v1", {cause: SICK[cause] for cause in ("network_loss", "restarting")})
    listener = wait_for_cause(agent, namespace, "network_loss")
    assert ("httpd", "stopped") in [(each["name"], each["state"]) for each in listener["processes"]]
    assert "127.0.0.1" not in json.dumps(listener)  # an argument of nc
    crashing = wait_for_cause(agent, namespace, "restarting")

    lab.kubectl("-n", namespace, "delete", "pod", "restarting")
    wait_for(lambda: verdict(agent, namespace, "restarting")["state"] == "gone", 60, "the pod's end", 1)
    shown = why("restarting", "-n", namespace, "--agent", agent.url)
    assert "The pod is gone." in shown
    assert verdict(agent, namespace, "restarting")["uid"] == crashing["uid"]


@pytest.mark.parametrize("causes", GROUPS, ids="+".join)
def test_each_sick_pod_gets_its_cause_first(agent, causes, namespace):
    node = agent.node
    neighbours = {"neighbour": NEIGHBOUR} if "cpu_contention" in causes else {}
    start(namespace, node, {cause: SICK[cause] for cause in causes} | neighbours)
    if "io_wait" in causes and node == "node-v2":
        slow_down_its_disk(namespace, "io_wait")
    for cause in causes:
        wait_for_cause(agent, namespace, cause)
    time.sleep(10)  # the verdict must hold, and not have been luck
    print(
        lab.on_node(
            "node-v1", *lab.nodeagent_command("node-v1"), "top", "--agent", agent.url, "-n", namespace
        )
    )
    for cause in causes:
        now = verdict(agent, namespace, cause)
        assert [each["cause"] for each in now["findings"]][:1] == [cause], json.dumps(now)
        then = verdict(agent, namespace, cause, f"&at={now['time']}")
        if cause == "network_loss" or (cause, node) == ("io_wait", "node-v1"):  # only the present shows these
            assert any(cause in each["subjects"] for each in then["unchecked"]), then
        else:
            assert [each["cause"] for each in then["findings"]][:1] == [cause], json.dumps(then)


@pytest.mark.timed
@pytest.mark.parametrize("names", [("idle", "steady", "reader", "logger"), ("busy",)], ids="+".join)
def test_healthy_pods_get_no_finding(agent, names, namespace):
    """The busy one runs apart. It needs a free node, and on two cores the others would really wait for it."""
    start(namespace, agent.node, {name: HEALTHY[name] for name in names})
    time.sleep(80)  # so that the minute which is judged holds none of their start
    for name in names * 2:
        found = verdict(agent, namespace, name)
        print(json.dumps(found), flush=True)
        assert (found["findings"], found["state"]) == ([], "running"), found
        assert found["processes"]
        assert not [each for each in found["unchecked"] if "memory_growth" in each["subjects"]], found
    pods = agent.get_json("/api/v1/pods")["pods"]
    use = {pod["name"]: pod["use"] for pod in pods if pod["namespace"] == namespace}
    if "busy" in names:
        assert use["busy"]["cpuCores"] > 0.5
    else:
        assert 0.83 < use["steady"]["workingSetBytes"] / use["steady"]["memoryLimitBytes"] < 0.92
        assert use["reader"]["cacheBytes"] > 0.8 * use["reader"]["memoryLimitBytes"]
