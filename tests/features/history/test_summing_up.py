"""Summing an hour up takes little memory, however many pods came and went in it."""

import math
import tracemalloc

from nodeagent.features.history.codec import SegmentDecoder
from nodeagent.features.history.hourly_use import HourlyUse
from nodeagent.features.history.minutes import encode_minutes
from nodeagent.features.pods.replay import report_at
from tests.support.recorded import DAY_S, NoisyPod

PODS_A_MINUTE = 100


def churn(run, minutes):
    """Replaces every pod but the first each minute, and returns the Snapshots."""
    snapshots = []
    for minute in minutes:
        run.node.pods[1:] = [NoisyPod(f"job-{minute}-{n}", run.node._chance) for n in range(PODS_A_MINUTE)]
        snapshots += run.run(60)
    return snapshots


def peak_bytes_of_summing_up(run):
    [segment] = run.files("samples")
    decoder = SegmentDecoder(segment.read_bytes(), is_of_minutes=False)
    tracemalloc.start()
    try:
        encode_minutes(HourlyUse().counting(decoder.blocks(decoder.spans(), lambda subject: True)))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_pod_that_has_gone_keeps_only_its_containers_sums(recorded):
    run = recorded(interval_s=60)
    churn(run, range(8))
    before_bytes = peak_bytes_of_summing_up(run)
    churn(run, range(8, 16))
    added_containers = 8 * PODS_A_MINUTE * 2
    assert peak_bytes_of_summing_up(run) - before_bytes < added_containers * 2048


def test_every_pod_is_in_the_minutes_although_their_blocks_end_early(recorded):
    run = recorded(interval_s=60)
    snapshots = churn(run, range(8))
    run.stop()
    run.clock.advance(2 * DAY_S)
    run = recorded()
    run.run(60)
    until_s = snapshots[-1].time_s
    blocks = run.recording.timeline.blocks(0, until_s, lambda subject: True)
    assert [(block.is_of_minutes, len(block.times_s)) for block in blocks] == [(True, 6), (True, 2)]
    assert [gap.start_s for gap in run.recording.gaps(0, math.inf)] == [until_s]
    for snapshot in snapshots:
        report = report_at(run.recording, snapshot.time_s)
        assert {pod.name: pod.use.working_set_bytes for pod in report.pods} == {
            pod.name: pod.cgroup.memory.working_set_bytes for pod in snapshot.pods
        }
