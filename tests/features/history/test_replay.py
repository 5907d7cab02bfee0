"""What the routes give for a past moment, beside what they served then."""

import random

import pytest
from msgspec.structs import replace

from nodeagent.features.disk.report import report_disks
from nodeagent.features.disk.schema import DiskReportSchema
from nodeagent.features.history.reader import open_recording
from nodeagent.features.pods.replay import report_at
from nodeagent.features.pods.report import PodReporter
from nodeagent.features.pods.schema import PodReportSchema
from nodeagent.model.times import format_time
from tests.support.node_tree import NodeTree, net_dev
from tests.support.recorded import write_recording
from tests.support.replay import differences

LIMITED = {"requests": {"cpu": "250m"}, "limits": {"cpu": "1", "memory": "2Mi", "ephemeral-storage": "1Gi"}}


class BusyNode:
    def __init__(self, host_root, api_server, version):
        self.tree, self.api, self.chance = NodeTree(host_root, version), api_server, random.Random(1)
        self.pods, self.cpu_ns = {}, 10**10

    def add(self, name):
        pod = self.pods[name] = self.tree.add_pod(name)
        self.api.put("pods", pod.manifest(containers=[{"name": "app", "resources": LIMITED}]))

    def work(self):
        self.cpu_ns += self.chance.randrange(10**9)
        for pod in self.pods.values():
            for path in (pod.path, pod.members["app"].path):
                self.tree.set_cgroup(path, self.cpu_ns, self.chance.randrange(2000, 10**7), quota_us=100_000)
            self.tree.write(f"/proc/{pod.members[''].pid}/net/dev", net_dev(eth0=self.cpu_ns // 777))


@pytest.mark.parametrize("version", [1, 2])
def test_a_hundred_moments_are_replayed_as_they_were_served(
    host_root, api_server, stepped, tmp_path, version
):
    node = BusyNode(host_root, api_server, version)
    node.add("web")
    agent, served = stepped(kubeconfig=api_server.kubeconfig).measure_disks(), []
    for moment in range(100):
        if moment in (10, 30):
            node.add(f"job-{moment}")
        if moment == 40:
            name = "memory.events" if version == 2 else "memory.oom_control"
            node.tree.cgroup_file(node.pods["job-10"].members["app"].path, name).write_text("oom_kill 1\n")
            agent.step(400)  # everything is read afresh
        if moment == 45:
            node.tree.remove_cgroup(node.pods.pop("job-10").path)
        if moment == 60:
            node.tree.remove_cgroup(node.pods["web"].members["app"].path)
            node.tree.add_container(node.pods["web"], "app")
        if moment == 70:
            agent.agent.stop()
            agent.clock.advance(3)
            agent = stepped(kubeconfig=api_server.kubeconfig).measure_disks()
        node.work()
        agent.step()
        served.append((agent.get("/api/v1/pods").json, agent.get("/api/v1/disk").json))
        write_recording(agent)

    assert any(pod.get("finished") and pod["use"]["oomKills"] for pod in served[50][0]["pods"])
    assert {len(pods["pods"]) for pods, _ in served} >= {1, 2, 3} and served[20][1]["owners"]
    for pods, _ in served:
        assert differences(pods, agent.get("/api/v1/pods", query_string={"at": pods["time"]}).json) == []
    agent.agent.stop()
    copy = open_recording(tmp_path / "state")
    for _, disk in served:
        at_s = DiskReportSchema().load(disk).time_s
        assert (
            differences(disk, DiskReportSchema().planned_dump(report_disks(copy.moment_at(at_s).snapshot)))
            == []
        )
    assert differences(served[-1][0], PodReportSchema().planned_dump(report_at(copy, None))) == []


def test_a_machine_without_pods_replays_its_services(host_root, stepped):
    NodeTree(host_root, pods=False).set_cgroup("/system.slice/sshd.service")
    agent = stepped().step()
    served = agent.get("/api/v1/pods").json
    assert "/system.slice/sshd.service" in [each["name"] for each in served["cgroups"]]
    assert differences(served, agent.step().step().get("/api/v1/pods?at=10s").json) == []


def test_a_time_with_no_data_names_the_nearest(tree, stepped, clock):
    agent = stepped().step()
    before = format_time(clock.wall)
    agent.step(600)
    reply = agent.client.get("/api/v1/pods?at=5m")
    assert reply.status_code == 404
    assert f"nearest data is at {before} (before) and {format_time(clock.wall)} (after)" in reply.text
    assert "(after)" in agent.client.get("/api/v1/pods?at=2001-01-01T00:00:00Z").text
    assert "(before)" in agent.client.get("/api/v1/pods?at=2101-01-01T00:00:00+01:00").text


@pytest.mark.parametrize(
    "at", ["", "14:05", "1405", "-5m", "2025-13-01T00:00:00Z", "0001-01-01T00:00:00Z", "nan"]
)
def test_a_bad_time_is_refused(tree, stepped, at):
    reply = stepped().client.get("/api/v1/pods", query_string={"at": at})
    assert reply.status_code == 400 and reply.text.startswith("Bad Request: at: ")


def test_with_a_size_of_0_nothing_is_recorded(tree, stepped, tmp_path):
    agent = stepped(record_max_size=0).step()
    for path in ("/api/v1/pods?at=1s", "/api/v1/history", "/api/v1/history/pods"):
        reply = agent.client.get(path)
        assert reply.status_code == 404 and "--record-max-size is 0" in reply.text
    agent.agent.stop()
    assert agent.state("recording") == "absent" and not (tmp_path / "state/recording").exists()


@pytest.fixture
def ten_minutes(tree, stepped, clock):
    """An agent whose container has used a second of CPU in each of 120 samples, and their time range."""
    pod, start_s = tree.add_pod("web"), clock.wall
    agent = stepped(history="30s", interval="5s")
    for sample in range(120):
        tree.set_cgroup(pod.members["app"].path, cpu_ns=(2 + sample) * 10**9)
        agent.step()
        write_recording(agent)
    return agent, pod, {"start": format_time(start_s), "end": format_time(clock.wall)}


def cpu_seconds(info):
    return [sample["cpu"]["usage"]["total"] // 10**9 for sample in info["stats"]]


def test_a_stats_request_reaches_into_the_recording(ten_minutes, tree):
    agent, pod, times = ten_minutes
    assert len(agent.get("/stats/web/app").json["stats"]) == 7
    assert cpu_seconds(agent.get("/stats/web/app", query_string=times).json) == list(range(1, 122))
    assert len(agent.get("/stats/", query_string=times).json["stats"]) == 121
    below = agent.get(
        "/stats/container", query_string=times | {"containerName": pod.path, "subcontainers": True}
    )
    assert cpu_seconds(below.json[pod.members["app"].path]) == list(range(1, 122))

    tree.remove_cgroup(pod.path)
    agent.step()
    path = f"/stats/default/web/{pod.uid}/app"
    assert agent.client.get(path).status_code == 404
    assert cpu_seconds(agent.get(path, query_string=times).json) == list(range(1, 122))
    assert agent.client.get("/stats/default/web/another/app", query_string=times).status_code == 404


def test_too_long_a_stats_request_is_refused_unless_it_ends_now(ten_minutes, monkeypatch, clock):
    agent, _, times = ten_minutes
    monkeypatch.setattr("nodeagent.features.kubelet.recorded.MOST_SAMPLES_OF_ONE", 20)
    assert cpu_seconds(agent.get("/stats/web/app", query_string=times).json) == list(range(101, 122))
    reply = agent.client.get("/stats/web/app", query_string=times | {"end": format_time(clock.wall - 60)})
    assert reply.status_code == 400 and "at most 100 s" in reply.text


def test_a_container_that_is_named_late_is_replayed_as_it_was_served(recorded, clock):
    run = recorded()
    reporter = PodReporter(run.node.snapshot(clock.wall, clock.monotonic), 2)
    for is_named in (False, False, True):
        clock.advance(5)
        snapshot = run.node.snapshot(clock.wall, clock.monotonic)
        if not is_named:
            snapshot = replace(snapshot, pods=(replace(snapshot.pods[0], containers=()),))
        reporter.follow(snapshot)
        run.recorder.record(snapshot, {})
    served, replayed = map(
        PodReportSchema().planned_dump, (reporter.report(), report_at(run.recording, None))
    )
    assert len(served["pods"][0]["containers"]) == 2 and differences(served, replayed) == []
