"""A pod's or the node's series, the minutes, and the hourly histograms."""

import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack
from msgspec.structs import replace

from nodeagent.agent.settings import load_settings
from nodeagent.errors import InputError
from nodeagent.features.disk.report import report_disks
from nodeagent.features.history.codec import encode_changes, unpack_column
from nodeagent.features.history.model import Gap, bucket_cores
from nodeagent.features.history.query import HistoryQuery, read_history
from nodeagent.features.history.reader import NoDataError
from nodeagent.features.history.settings import RecordSettings
from nodeagent.features.pods.model import OomCount
from nodeagent.features.pods.replay import report_at
from nodeagent.model.cluster import ApiPod
from nodeagent.model.snapshot import PodTotals
from nodeagent.model.times import format_time
from tests.support.recorded import DAY_S, HOUR_S, MIB, MIDNIGHT_S, NoisyPod

NUMBERS = st.none() | st.integers(-(2**62), 2**64 - 1) | st.integers(-9, 9).map(lambda pages: pages * 4096)


@given(st.lists(NUMBERS, min_size=1, max_size=5), NUMBERS)
def test_a_column_is_stored_exactly(values, base):
    _, packed = msgpack.decode(encode_changes([msgpack.encode([value]) for value in values], [base]))
    assert (unpack_column(packed[0], base, len(values)) if packed else [base] * len(values)) == values


def points(run, step_s, pod="web-0000", container=None, since_s=MIDNIGHT_S):
    query = HistoryQuery(since_s, run.clock.wall, step_s, pod and "shop", pod, container)
    return list(filter(None, read_history(run.recording, query)[1]))


def test_each_sample_is_a_point(recorded):
    run = recorded(pods=2)
    before, now = (snapshot.pods[0] for snapshot in run.run(150)[-2:])
    found = points(run, 5)
    point, cgroup, old = found[-1], now.cgroup, before.cgroup
    assert len(found) == 30 and found[0].receive_bytes_per_s is None
    assert point.cpu_cores == point.cpu_peak_cores == pytest.approx(cgroup.cpu_nano_cores / 1e9, abs=1e-5)
    assert (point.working_set_bytes, point.anon_bytes) == (
        cgroup.memory.working_set_bytes,
        cgroup.memory.rss_bytes,
    )
    assert (point.cpu_request_cores, point.cpu_limit_cores, point.memory_limit_bytes) == (0.2, 2, 1024 * MIB)
    assert point.write_bytes_per_s == pytest.approx(
        (cgroup.io[0].write_bytes - old.io[0].write_bytes) / 5, abs=0.5
    )
    assert point.transmit_bytes_per_s == pytest.approx(
        (now.network.primary.tx_bytes - before.network.primary.tx_bytes) / 5, abs=0.5
    )
    assert point.io_pressure_ratio == pytest.approx(
        (cgroup.io_psi.some.total_us - old.io_psi.some.total_us) / 5e6, abs=3e-4
    )
    assert point.disk_bytes == point.ephemeral_bytes > 0 and point.restarts == point.oom_kills == 0

    point, held, old = (
        points(run, 5, container="sidecar")[-1],
        now.containers[1].cgroup.throttling,
        before.containers[1].cgroup.throttling,
    )
    assert point.working_set_bytes == now.containers[1].cgroup.memory.working_set_bytes
    assert point.throttled_ratio == pytest.approx(
        (held.throttled_periods - old.throttled_periods) / (held.periods - old.periods), abs=1e-4
    )
    assert point.memory_limit_bytes == 512 * MIB and point.receive_bytes_per_s is None

    node = points(run, 5, pod=None)[-1]
    assert (node.cpu_limit_cores, node.disk_bytes, node.disk_capacity_bytes) == (4, 40 << 30, 100 << 30)


def test_after_a_day_each_minute_keeps_its_mean_and_its_peak(recorded):
    run = recorded(interval_s=10)
    minute = [snapshot.pods[0].cgroup for snapshot in run.run(HOUR_S + 60)[60:66]]
    cores = [each.cpu_nano_cores / 1e9 for each in minute]
    sizes = [each.memory.working_set_bytes for each in minute]
    fresh = points(run, 60)[10]
    run.clock.advance(DAY_S + HOUR_S)
    run.run(60)
    for point in (fresh, points(run, 10)[10]):
        assert point.time_s == minute[-1].time_s
        assert (point.cpu_cores, point.cpu_peak_cores) == pytest.approx(
            (statistics.mean(cores), max(cores)), abs=2e-5
        )
        assert (point.working_set_bytes, point.working_set_peak_bytes) == (
            round(statistics.mean(sizes)),
            max(sizes),
        )
    report = report_at(run.recording, minute[1].time_s)
    use = report.pods[0].use
    assert report.time_s == minute[-1].time_s and use.working_set_bytes == sizes[-1]
    assert use.cpu_cores == pytest.approx(statistics.mean(cores), abs=2e-5)
    assert len(use.cpu_history_cores) == 11 and use.receive_bytes_per_s > 0


def test_a_pod_that_ran_for_seconds_stays_in_the_minutes(recorded):
    run = recorded()
    run.run(10)
    run.node.pods.append(NoisyPod("job", run.node._chance))
    ran = [snapshot.pods[1].cgroup for snapshot in run.run(10)]
    run.node.pods.pop()
    run.run(120)
    run.stop()
    run.clock.advance(2 * DAY_S)
    run = recorded()
    run.run(60)
    assert len(run.files("samples")) == 1
    [point] = points(run, 60, "job")
    assert (point.time_s, point.working_set_peak_bytes) == (
        ran[-1].time_s,
        max(c.memory.working_set_bytes for c in ran),
    )
    assert [pod.name for pod in report_at(run.recording, ran[0].time_s).pods] == ["job", "web-0000"]


def test_a_pod_that_no_sample_saw_has_its_totals(recorded, clock):
    run = recorded()
    passed = PodTotals("uid", "shop", "quick", None, 7, clock.wall, 1_250_000_000, 40 * MIB, True)
    clock.advance(5)
    run.recorder.record(replace(run.node.snapshot(clock.wall, clock.monotonic), passing_pods=(passed,)), {})
    [point] = points(run, 5, "quick")
    assert (point.cpu_total_s, point.memory_peak_bytes, point.cpu_cores) == (1.25, 40 * MIB, None)


def test_a_pod_that_has_just_finished_is_replayed_with_its_latest_manifest(recorded, clock):
    run = recorded()
    clock.advance(5)
    running = run.node.snapshot(clock.wall, clock.monotonic)
    [pod] = running.pods
    finished = ApiPod.from_manifest(pod.api.manifest | {"status": {"phase": "Succeeded"}})
    passed = PodTotals(pod.uid, pod.namespace, pod.name, pod.api, 7, clock.wall, 10**9, MIB, True)
    cluster = replace(running.cluster, pods={pod.uid: finished})
    run.recorder.record(replace(running, pods=(), passing_pods=(passed,), cluster=cluster), {})
    assert len(report_disks(run.recording.moment_at(None).snapshot).owners) == 4

    clock.advance(5)
    deleted = replace(running, time_s=clock.wall, pods=(), cluster=replace(cluster, pods={}))
    run.recorder.record(deleted, {pod.uid: OomCount(pod.namespace, pod.name, 1, finished)})
    assert report_disks(run.recording.moment_at(None).snapshot).owners == report_disks(deleted).owners == []


def test_no_rate_spans_a_gap(recorded, clock):
    run = recorded()
    end_s = run.run(30)[-1].time_s
    clock.advance(300)
    start_s = run.run(30)[0].time_s
    assert [point.write_bytes_per_s is None for point in points(run, 5)] == [True, *[False] * 5] * 2
    for since_s, until_s in ((0, math.inf), (end_s + 100, end_s + 200), (end_s + 100, math.inf)):
        assert run.recording.gaps(since_s, until_s) == [Gap(end_s, start_s)]
    assert run.recording.gaps(start_s + 1, math.inf) == []


def test_a_histogram_gives_each_percentile_within_2_percent(recorded):
    run = recorded()
    containers = [snapshot.pods[0].containers[0].cgroup for snapshot in run.run(HOUR_S + 60)[:720]]
    [use, _], [present, _] = filter(None, run.recording.hourly_use(0, math.inf, bool))
    assert (use.first_s, use.facts.container, use.facts.workload_name) == (MIDNIGHT_S + 4, "app", "web")
    assert use.facts.declared.cpu_request_millicores == 100 and sum(present.cpu_samples.values()) == 12
    assert sum(use.start_cpu_samples.values()) == 23  # without the agent's first
    counted = sorted(bucket_cores(bucket) for bucket, count in use.cpu_samples.items() for _ in range(count))
    assert counted == pytest.approx(sorted(each.cpu_nano_cores / 1e9 for each in containers[24:]), rel=0.02)
    assert use.working_set_peak_bytes == max(each.memory.working_set_bytes for each in containers)
    assert use.periods == containers[-1].throttling.periods - containers[0].throttling.periods


def test_a_burst_in_an_agents_first_rate_is_no_peak(recorded):
    run = recorded()
    first = run.node.snapshot(run.clock.wall_s(), run.clock.monotonic_s())
    [pod, *_] = first.pods
    burst = [replace(each, cgroup=replace(each.cgroup, cpu_nano_cores=64 * 10**9)) for each in pod.containers]
    run.recorder.record(replace(first, pods=[replace(pod, containers=burst)]), {})
    rates = [snapshot.pods[0].containers[0].cgroup.cpu_nano_cores / 1e9 for snapshot in run.run(30)]
    [[use, *_]] = filter(None, run.recording.hourly_use(0, math.inf, bool))
    assert sum(use.start_cpu_samples.values()) == len(rates)
    assert bucket_cores(max(use.start_cpu_samples)) == pytest.approx(max(rates), rel=0.02)


def test_what_is_missing_is_named(recorded):
    run = recorded()
    last = format_time(run.run(60)[-1].time_s)
    run.node.pods.clear()
    run.run(600)
    with pytest.raises(NoDataError, match=f"shop/web-0000 has no samples from .* nearest data is at {last}$"):
        points(run, 5, since_s=run.clock.wall - 60)
    with pytest.raises(NoDataError, match="the pod shop/wbe is not in the recording"):
        points(run, 5, "wbe")
    with pytest.raises(NoDataError, match="has no container db; it has app, sidecar"):
        points(run, 5, container="db")


def test_the_route_streams_a_history_and_lists_pods_that_have_gone(tree, stepped):
    pod = tree.add_pod("web")
    agent = stepped().step().step()
    tree.remove_cgroup(pod.path)
    body = agent.step().step().get("/api/v1/history?pod=default/web").json
    assert (body["node"], body["pod"], body["stepSeconds"], body["gaps"]) == ("node", "web", 5, [])
    assert [point["workingSetBytes"] for point in body["points"][:3]] == [16384 - 1024] * 3
    assert len(agent.get("/api/v1/history?since=12s").json["points"]) == 3
    assert [each["uid"] for each in agent.get("/api/v1/history/pods").json["pods"]] == [pod.uid]
    assert agent.get("/api/v1/history/pods?namespace=shop").json["pods"] == []


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("since=14d&step=5s", 400, "give a step of at least 61s"),
        ("since=401d", 400, "at most 400 days"),
        ("since=1m&until=2m", 400, "since: it is after the end"),
        ("step=0", 400, "step: '0' is not between"),
        ("pod=web", 400, "give namespace too"),
        ("namespace=default", 400, "give pod too"),
        ("pod=shop/web&namespace=default", 400, "pod: it is not in the namespace"),
        ("container=app", 400, "give pod too"),
        ("since=3d&until=2d", 404, "the nearest data is at"),
    ],
)
def test_the_route_refuses_with_the_cause(tree, stepped, query, status, cause):
    reply = stepped().client.get(f"/api/v1/history?{query}")
    assert reply.status_code == status and cause in reply.text


@pytest.mark.parametrize(
    ("text", "size_bytes"),
    [
        ("256MiB", 256 * MIB),
        ("256mi", 256 * MIB),
        ("1.5 GiB", 1536 * MIB),
        ("100MB", 10**8),
        ("2048KiB", 2 * MIB),
        ("0MiB", 0),
    ],
)
def test_a_size_is_read_as_people_write_it(text, size_bytes):
    assert load_settings({"record-max-size": text}, {}).of(RecordSettings).max_size_bytes == size_bytes


@pytest.mark.parametrize("text", ["256", "-1GiB", "2TiB", "lots", "0.5"])
def test_a_size_that_makes_no_sense_is_refused(text):
    with pytest.raises(InputError, match="record-max-size"):
        load_settings({"record-max-size": text}, {})


def test_pods_that_come_and_go_are_written_before_their_minute_ends(recorded, clock):
    run, start_s = recorded(), clock.wall
    for step in range(4):
        clock.advance(5)
        passed = [
            PodTotals(f"{step}-{n}", "shop", f"job-{step}-{n}", None, 7, start_s, 10**9, MIB, True)
            for n in range(300)
        ]
        run.recorder.record(
            replace(run.node.snapshot(clock.wall, clock.monotonic), passing_pods=tuple(passed)), {}
        )
    run.recorder.write()
    assert [len(block.times_s) for block in run.recorder.unstored()] == [1]
    assert [points(run, 5, f"job-{step}-299")[0].cpu_total_s for step in range(4)] == [1] * 4


def test_a_pod_with_a_number_beyond_64_bits_is_recorded_with_its_manifest(recorded, clock):
    run = recorded()
    clock.advance(5)
    snapshot = run.node.snapshot(clock.wall, clock.monotonic)
    [pod] = snapshot.pods
    run.recorder.record(replace(snapshot, pods=(replace(pod, cgroup=replace(pod.cgroup, inode=2**70)),)), {})
    [found] = run.recording.moment_at(None).snapshot.pods
    assert found.cgroup.inode == 2**62 and found.api.workload == pod.api.workload
