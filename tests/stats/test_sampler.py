import threading

import pytest

from nodeagent.clock import SystemClock
from nodeagent.model.snapshot import Node, Snapshot
from nodeagent.stats.sampler import Sampler
from tests.support.clock import FakeClock
from tests.support.waiting import wait_for


def test_it_goes_on_past_a_failed_pass_and_a_failing_listener(health):
    passes = iter(range(1, 10**6))

    def collect():
        if (number := next(passes)) == 2:
            raise RuntimeError("once")
        return Snapshot(number, 0, Node("node"))

    sampler = Sampler(collect, Snapshot(0, 0, Node("node")), 0.01, health.source("sampler"), SystemClock())
    sampler.subscribe(lambda snapshot: 1 / 0, health.source("listener"))
    sampler.sample()
    sampler.sample()
    assert (sampler.latest().time_s, health.source("sampler").report().detail) == (1, "once")
    thread = threading.Thread(target=sampler.run)
    thread.start()
    wait_for(lambda: sampler.latest().time_s > 3)
    sampler.stop()
    thread.join()
    assert [report.state for report in health.reports()] == ["ok", "failing"]


def test_routes_agree_while_the_listeners_have_a_snapshot_that_is_not_served_yet(tree, stepped):
    tree.add_pod("old")
    agent, seen, history_lengths = stepped(), [], []

    def look(_=None):
        in_report = [pod["name"] for pod in agent.get("/api/v1/pods").json["pods"]]
        in_metrics = [labels["pod"] for labels, _ in agent.series("/metrics")["nodeagent_pod_info"]]
        seen.append([list(agent.pods()), in_report, in_metrics])
        history_lengths.append(len(agent.get("/stats/old/app").json["stats"]))

    agent.frame.sampler.subscribe(look, agent.frame.health.source("test"))
    tree.add_pod("new")
    agent.step()
    look()
    assert seen == [[["old"]] * 3, [["new", "old"]] * 3]
    assert history_lengths == [1, 2]


@pytest.mark.parametrize(
    ("interval_s", "past_the_second_s", "wait_s"),
    [(5, 0.25, 4.75), (1, 0.25, 0.75), (1, 0.99, 1.01), (0.5, 0.49, 0.51)],
)
def test_the_beat_begins_on_a_whole_second_after_half_an_interval_or_more(
    health, monkeypatch, interval_s, past_the_second_s, wait_s
):
    first, clock, waits_s = Snapshot(0, 0, Node("node")), FakeClock(100 + past_the_second_s), []
    sampler = Sampler(lambda: first, first, interval_s, health.source("sampler"), clock)
    monkeypatch.setattr(sampler._stopping, "wait", lambda seconds: waits_s.append(seconds) or True)
    sampler.run()
    assert waits_s == [pytest.approx(wait_s)]
