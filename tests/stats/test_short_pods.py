"""Pods that start or end between two samples are billed, and counted by workload, for all their CPU time."""

import errno
import shutil
import time

import inotify_simple
import pytest

from nodeagent.features.pods.workloads import CRON_JOB_KEPT_FOR_S, KEPT_FOR_S
from nodeagent.model.times import format_time
from tests.support.clock import FakeClock
from tests.support.cost import ROUND_RATES, node_manifest, write_pricing
from tests.support.node_tree import NodeTree
from tests.support.waiting import wait_for

CPU, PEAK = "nodeagent_workload_cpu_usage_seconds_total", "nodeagent_workload_memory_peak_bytes"


@pytest.fixture
def clock():
    """Cgroups are dated by their files, so the wall clock begins just before the real time."""
    return FakeClock(time.time() - 1)


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def tree(host_root, request):
    tree = NodeTree(host_root, request.param)
    tree.add_pod("old")
    return tree


@pytest.fixture
def start(tree, stepped, api_server, tmp_path):
    """Starts an agent that charges a microcent for each millisecond of CPU, and nothing else."""
    api_server.put("nodes", node_manifest("node"))
    pricing = write_pricing(tmp_path / "pricing.json", ROUND_RATES | {"HourlyMemoryByteCostMicroCents": 0})

    def start_agent(has_api=True, **flags):
        agent = stepped(pricing=pricing, **flags, **{"kubeconfig": api_server.kubeconfig} if has_api else {})
        wait_for(lambda: agent.state("cost") == "ok")
        return agent

    return start_agent


def job_manifest(pod, phase="Running", job="nightly"):
    manifest = pod.manifest(status={"phase": phase}, nodeName="node")
    manifest["metadata"]["ownerReferences"] = [{"kind": "Job", "name": job, "controller": True}]
    return manifest


def tell(api_server, agent, manifest):
    api_server.put("pods", manifest)
    known = lambda: agent.frame.cluster.view().pods.get(manifest["metadata"]["uid"])  # noqa: E731
    wait_for(lambda: known() and known().status["phase"] == manifest["status"]["phase"])


def last_reading(agent, pod):
    lives = list(agent.frame.collector.lifetimes._lives.values())
    return next((life for life in lives if life.uid == pod.uid and life.totals), None)


def exit_app(tree, agent, pod, cpu_ms):
    """Ends the pod's container as a runtime does, and waits until the agent has noticed."""
    tree.set_cgroup(pod.path, cpu_ns=cpu_ms * 10**6)
    peak_name = "memory.peak" if tree.version == 2 else "memory.max_usage_in_bytes"
    tree.cgroup_file(pod.path, peak_name).write_text(f"{cpu_ms * 1000}\n")
    tree.remove_cgroup(pod.members["app"].path)
    wait_for(
        lambda: (
            (life := last_reading(agent, pod))
            and life.is_final
            and (life.totals.cpu_usage_ns, life.totals.memory_peak_bytes) == (cpu_ms * 10**6, cpu_ms * 1000)
        )
    )


def billed_ms(agent):
    """Takes a sample, and returns the report's rows and problems once it has been priced."""

    def report():
        return agent.get("/api/v1/cost?by=pod").json

    before_s = report()["nodes"][0]["billedSeconds"]
    agent.step()
    wait_for(lambda: report()["nodes"][0]["billedSeconds"] > before_s)
    return {row["name"]: row["microcents"] for row in report()["rows"]}, report()["nodes"][0]["problems"]


def by_workload(agent, name):
    return {labels["workload_name"]: value for labels, value in agent.series("/metrics").get(name, ())}


def missed(agent):
    return agent.series("/metrics")["nodeagent_pods_missed_total"][0][1]


def test_a_job_that_no_sample_saw_is_billed_and_reaches_its_workload(tree, start, api_server):
    agent = start()
    for name, cpu_ms in (("first", 3500), ("second", 4000)):
        pod = tree.add_pod(name)
        tell(api_server, agent, job_manifest(pod))
        exit_app(tree, agent, pod, cpu_ms)
        tree.remove_cgroup(pod.path)
        api_server.delete("pods", name)
    rows, problems = billed_ms(agent)
    assert (rows["default/first"], rows["default/second"], problems) == (3500, 4000, [])
    assert by_workload(agent, CPU) == {"old": 0, "nightly": 7.5}
    assert (by_workload(agent, PEAK)["nightly"], missed(agent)) == (4_000_000, 0)


@pytest.mark.parametrize("cost_pods", ["scheduled", "running"])
def test_a_job_is_billed_once_through_every_stage_of_its_end(tree, start, api_server, cost_pods):
    agent = start(cost_pods=cost_pods)
    pod = tree.add_pod("job")
    tell(api_server, agent, job_manifest(pod))
    assert billed_ms(agent)[0]["default/job"] == 3000
    exit_app(tree, agent, pod, 4200)
    tell(api_server, agent, job_manifest(pod, "Succeeded"))
    assert billed_ms(agent)[0]["default/job"] == 4200 and "job" not in agent.pods()
    tree.remove_cgroup(pod.path)
    for _ in range(2):
        assert billed_ms(agent)[0]["default/job"] == 4200
    assert (by_workload(agent, CPU)["nightly"], missed(agent)) == (4.2, 0)


def test_without_the_api_a_job_is_named_by_its_log_directory(tree, start):
    agent = start(has_api=False)
    pod = tree.add_pod("job")
    exit_app(tree, agent, pod, 3500)
    tree.remove_cgroup(pod.path)
    assert billed_ms(agent)[0]["default/job"] == 3500


def test_a_pod_that_vanishes_with_its_containers_is_counted_as_missed(tree, start):
    agent = start()
    pod = tree.add_pod("job")
    agent.step().step(20)
    tree.set_cgroup(pod.path, cpu_ns=4 * 10**9)  # it still works when it is no longer young
    agent.step()
    with agent.frame.collector.lifetimes._lock:  # the agent gets no CPU meanwhile
        tree.remove_cgroup(pod.path)
    [problem] = billed_ms(agent)[1]
    assert "1 pod ended before all the CPU time could be read" in problem and missed(agent) == 1
    assert agent.frame.health.source("short_pods").report().detail == problem


def test_a_pod_that_works_after_what_seemed_its_last_reading_is_missed_too(tree, start):
    agent, pod = start(), tree.add_pod("job")
    exit_app(tree, agent, pod, 3500)
    agent.step(20)
    tree.set_cgroup(pod.path, cpu_ns=9 * 10**9)
    agent.step()
    with agent.frame.collector.lifetimes._lock:
        tree.remove_cgroup(pod.path)
    assert missed(agent.step()) == 1


@pytest.mark.parametrize(("has_stopped", "count"), [(True, 0), (False, 1)])
def test_a_nameless_pod_from_before_the_agent_is_missed_only_if_it_still_ran(tree, start, has_stopped, count):
    pod = tree.add_pod("deleted")
    for logs in ("/var/log/pods", "/var/log/containers"):
        shutil.rmtree(tree.path(logs))
        tree.path(logs).mkdir()
    if has_stopped:
        tree.remove_cgroup(pod.members["app"].path)
    agent = start()
    tree.remove_cgroup(pod.path)
    assert missed(agent.step().step()) == count


@pytest.mark.parametrize(("started_ago_s", "count"), [(-2, 1), (3600, 0)])
def test_a_pod_that_only_the_api_tells_of_is_missed_if_it_ran_after_the_start(
    tree, start, api_server, clock, started_ago_s, count
):
    agent = start()
    state = {"terminated": {"startedAt": format_time(clock.wall - started_ago_s)}}
    status = {"phase": "Succeeded", "containerStatuses": [{"name": "app", "state": state}]}
    tell(api_server, agent, {"metadata": {"name": "job", "uid": "unseen"}, "spec": {}, "status": status})
    assert missed(agent.step().step()) == count


def test_without_inotify_the_samples_are_whole_and_health_gives_the_remedy(tree, start, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(inotify_simple.INotify, "add_watch", refuse)
    agent = start()
    pod = tree.add_pod("job")
    agent.step(20).step()
    tree.add_container(pod, "late")
    assert agent.step().container("job", "late")
    report = agent.frame.health.source("short_pods").report()
    assert report.state == "failing" and "fs.inotify.max_user_watches" in report.remedy


@pytest.mark.parametrize(("job", "kept_for_s"), [("once", KEPT_FOR_S), ("daily-{}", CRON_JOB_KEPT_FOR_S)])
def test_a_workload_outlasts_its_pods_for_a_while(tree, start, api_server, clock, job, kept_for_s):
    agent, pod = start(), tree.add_pod("job")
    tell(api_server, agent, job_manifest(pod, job=job.format(int(clock.wall // 60))))
    exit_app(tree, agent, pod, 3500)
    tree.remove_cgroup(pod.path)
    name = job.partition("-")[0]
    assert by_workload(agent.step().step(kept_for_s - 1), CPU)[name] == 3.5
    assert (name in by_workload(agent, PEAK)) == (kept_for_s == KEPT_FOR_S)
    assert name not in by_workload(agent.step(), CPU)
