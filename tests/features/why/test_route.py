"""The route, on a made-up node."""

import json
import threading

import pytest
from click.testing import CliRunner

from nodeagent.cli.main import cli
from nodeagent.features.why import look, present
from nodeagent.model.times import format_time
from tests.support.recorded import write_recording

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _short_look(monkeypatch):
    monkeypatch.setattr(look, "LOOK_S", 0)


def leak(tree, agent, pod, steps=8):
    for step in range(1, steps + 1):
        for path in (pod.path, pod.members["app"].path):
            tree.set_cgroup(path, cpu_ns=(5 + step) * 10**9, usage=step * 5 * MIB, limit=100 * MIB)
            stat = tree.cgroup_file(path, "memory.stat")
            stat.write_text(stat.read_text().replace("anon 2048", f"anon {step * 5 * MIB}"))
        agent.step()


def why(agent, query="pod=default/web"):
    return agent.get(f"/api/v1/why?{query}").json


def causes(verdict):
    return [finding["cause"] for finding in verdict["findings"]]


def reasons(verdict):
    return {subject: each["reason"] for each in verdict["unchecked"] for subject in each["subjects"]}


def test_the_present_the_past_and_a_pod_that_is_gone_get_the_same_finding(tree, stepped, clock):
    pod = tree.add_pod("web")
    agent = stepped()
    leak(tree, agent, pod)
    now, then_s = why(agent), clock.wall_s()
    assert (causes(now), now["state"], now["windowSeconds"]) == (["memory_growth"], "running", 40)

    tree.remove_cgroup(pod.path)
    for _ in range(10):
        write_recording(agent.step(60))
    then, gone = why(agent, "pod=web&namespace=default&at=10m"), why(agent)
    assert (then["state"], gone["state"]) == ("running", "gone")
    assert then["time"] == gone["time"] == format_time(then_s)
    assert then["findings"] == gone["findings"]
    assert causes(then) == ["memory_growth"]
    assert "processes" not in then
    assert "recording holds no processes" in reasons(then)["processes"]

    assert why(agent, "pod=default/web&at=9m")["state"] == "gone"
    reply = agent.client.get("/api/v1/why?pod=default/web&at=1m")
    assert reply.status_code == 404
    assert f"the last sample before that is of {format_time(then_s)}" in reply.text


def test_a_copy_of_the_recording_gives_the_same_verdict_with_no_agent(tree, stepped, tmp_path):
    pod = tree.add_pod("web")
    agent = stepped()
    leak(tree, agent, pod)
    served = why(agent, "pod=default/web&at=0s")
    agent.agent.stop()
    command = ["why", "--state-dir", str(tmp_path / "state"), "-o", "json", "-n", "default"]
    for flags in (["web"], ["web", "--at", served["time"]]):
        assert json.loads(CliRunner().invoke(cli, command + flags, catch_exceptions=False).stdout) == served
    assert "has no pod default/other" in str(CliRunner().invoke(cli, [*command, "other"]).exception)


def test_without_a_recording_the_first_sample_is_enough_for_rates(tree, stepped, clock):
    pod, hog = tree.add_pod("web"), tree.add_pod("hog")
    agent = stepped(record_max_size=0)
    clock.advance(2)
    tree.set_cgroup("/", cpu_ns=10**12 + 4 * 10**9)
    tree.set_cgroup(hog.path, cpu_ns=7 * 10**9)
    pressure = tree.cgroup_file(pod.members["app"].path, "cpu.pressure")
    pressure.write_text(pressure.read_text().replace("2500000", "4000000"))
    verdict = why(agent)
    assert causes(verdict) == ["cpu_contention"]
    assert "The CPU went to default/hog (2000m)." in verdict["findings"][0]["evidence"]
    assert "recording, which is off" in reasons(verdict)["memory_growth"]
    assert agent.client.get("/api/v1/why?pod=default/web&at=1m").status_code == 404


def test_a_pod_that_never_started_does_not_pass_for_a_healthy_one(tree, stepped, api_server):
    waiting = {"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    metadata = {"name": "web", "namespace": "default", "uid": "1"}
    status = {"phase": "Pending", "containerStatuses": [waiting]}
    api_server.put("pods", {"metadata": metadata, "spec": {"nodeName": "node"}, "status": status})
    verdict = why(stepped(kubeconfig=api_server.kubeconfig))
    assert verdict["state"] == "waiting"
    assert "ImagePullBackOff" in verdict["notes"][0]
    assert reasons(verdict)["cpu_throttled"] == "no container was seen running"


@pytest.mark.parametrize(
    ("query", "status", "text"),
    [
        ("", 400, "pod: Missing"),
        ("pod=web", 400, "NAMESPACE/NAME"),
        ("pod=a/web&namespace=b", 400, "NAMESPACE/NAME"),
        ("pod=../../etc", 400, "not a Kubernetes name"),
        ("pod=default/web&at=soon", 400, "at: "),
        ("pod=default/other", 404, "node has no pod default/other"),
        ("pod=default/web&at=2001-01-01T00:00:00Z", 404, "2001-01-01"),
    ],
)
def test_a_mistake_is_named(tree, stepped, query, status, text):
    tree.add_pod("web")
    reply = stepped().client.get(f"/api/v1/why?{query}")
    assert (reply.status_code, text in reply.text) == (status, True), reply.text


def test_a_look_that_hangs_costs_only_the_processes_and_is_not_repeated(tree, stepped, monkeypatch):
    tree.add_pod("web")
    released, looks = threading.Event(), []
    monkeypatch.setattr(look.Watcher, "look_at", lambda self, pod: looks.append(pod) or released.wait(60))
    monkeypatch.setattr(present, "LONGEST_WAIT_S", 0.01)
    agent = stepped().step()
    first, second = why(agent), why(agent)
    released.set()
    assert "gave no answer" in reasons(first)["processes"]
    assert "has not returned" in reasons(second)["processes"]
    assert len(looks) <= 1


def test_asking_again_tells_whether_an_old_pods_losses_go_on(tree, stepped, clock):
    pod = tree.add_pod("web")
    net = f"/proc/{pod.members[''].pid}/net"
    tree.write(f"{net}/snmp", "Tcp: OutSegs RetransSegs\nTcp: 5 0\nUdp: RcvbufErrors\nUdp: 0\n")
    tree.write(f"{net}/netstat", "TcpExt: ListenOverflows\nTcpExt: 100\n")
    clock.wall = 4e9  # long after the files were made
    agent = stepped().step()
    assert "Ask again" in reasons(why(agent))["network_loss"]
    tree.write(f"{net}/netstat", "TcpExt: ListenOverflows\nTcpExt: 107\n")
    assert why(agent.step(30))["findings"][0]["evidence"] == [
        "A listen queue overflowed 7 times in the last 30 s."
    ]
