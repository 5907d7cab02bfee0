import json
import time

import pytest
from click.testing import CliRunner

from nodeagent.errors import NodeAgentError
from nodeagent.features.events.command import events
from nodeagent.features.events.model import Event, EventReport
from nodeagent.features.events.schema import EventReportSchema
from nodeagent.features.history.reader import Recording
from tests.support.fake_cluster import FakeCluster


@pytest.fixture(autouse=True)
def _in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def busy(scene):
    """The pods web and db have restarted, in that order, and calm has not."""
    pods = scene.add_pod("web"), scene.add_pod("db", namespace="data")
    scene.add_pod("calm")
    scene.start().run()
    for pod in pods:
        pod.restart()
        scene.run()
    return scene


def run(*arguments):
    return CliRunner().invoke(events, list(map(str, arguments)), catch_exceptions=False)


def test_a_query_narrows_the_events_and_says_what_its_limit_left_out(busy):
    def pods(**query):
        return [event["pod"] for event in busy.events(**query)]

    assert pods() == ["web", "db"]
    assert (pods(namespace="shop"), pods(since="30s"), pods(until="30s")) == (["web"], ["db"], ["web"])
    assert pods(type="evicted,Gap") == pods(namespace="shop", pod="calm") == []
    assert (pods(limit=1), busy.report(limit=1)["omitted"]) == (["db"], 1)


@pytest.mark.parametrize(
    ("query", "status", "said"),
    [
        ("limit=10001", 400, "limit: Must be greater than or equal to 1 and less than or equal to 10000"),
        ("since=soon", 400, "since: "),
        ("since=1m&until=2m", 400, "since: it is after the end"),
        ("type=Crash", 400, "is not one of OOMKilled, Evicted"),
        ("pod=web", 400, "give its namespace too"),
    ],
)
def test_a_wrong_query_is_refused(busy, query, status, said):
    reply = busy.client.get(f"/api/v1/events?{query}")
    assert (reply.status_code, said in reply.text) == (status, True), reply.text


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["shop/wbe"], "recorded no pod shop/wbe"), (["--until", "2020-01-01"], "the nearest data is at 2025")],
)
def test_a_pod_or_a_time_that_was_not_recorded_is_no_empty_list(busy, arguments, said):
    busy.stop()
    with pytest.raises(NodeAgentError, match=said):
        run("--state-dir", busy.state_dir, *arguments)


@pytest.mark.parametrize(
    ("interrupt", "cause"),
    [
        (lambda scene: scene.restart(600), "the agent was not running"),
        (lambda scene: scene.clock.advance(595), "the agent was stalled, or could not read the node"),
        (lambda scene: scene.clock.step_wall(595), "the clock was set forward, or the node was suspended"),
    ],
)
def test_a_gap_is_one_event_with_its_cause_in_every_range_that_it_touches(scene, interrupt, cause):
    scene.add_pod("web")
    interrupt(scene.start().run())
    assert scene.run().lines() == scene.lines(since="2m") == [f"Gap: no samples for 10m; {cause}"]
    assert "10m of this range were not recorded" in scene.report(namespace="shop")["warnings"][-1]
    assert scene.counted("Gap") == 1


def test_a_gap_tells_of_a_reboot(scene, clock):
    scene.start().run().stop()
    scene.boot_s = clock.wall_s() + 100
    assert scene.restart(86400 * 3).run().lines(since="4d") == ["Gap: no samples for 3d; the node restarted"]


def test_a_later_versions_notes_are_shown_or_counted(scene, clock):
    recording = scene.start().frame.offered(Recording)
    later = {
        "time_s": clock.wall_s(),
        "type": "Throttled",
        "message": "new",
        "evidence": {"ratio": 1},
        "more": 1,
    }
    recording.add_note("events", clock.wall_s(), json.dumps(later).encode())
    recording.add_note("events", clock.wall_s(), b"\xff not an event")
    assert scene.lines() == ["Throttled: new"]
    assert "1 of the stored events can't be read by this version" in scene.report()["warnings"]


def test_a_copy_gives_its_last_day_with_no_agent(busy):
    served = busy.events()
    busy.stop()
    assert json.loads(run("--state-dir", busy.state_dir, "-o", "json").stdout)["events"] == served
    assert run("--state-dir", busy.state_dir, "web", "-n", "shop").stdout.splitlines()[1] == (
        "15:07:00 Restarted shop/web app: exit code 1 (Error) after 20s; restart 1"
    )


def test_the_clusters_events_come_in_order_of_time_and_stay_text(tmp_path):
    def agent(node, *times_s):
        found = [
            Event(time_s, "Restarted", "[red]\x1b[2J", "false", "shop", node, "app") for time_s in times_s
        ]
        body = EventReportSchema().to_json(EventReport(node, 0, 9, found, warnings=["no API"]))
        return lambda request: (200, body)

    cluster = FakeCluster(tmp_path)
    try:
        cluster.add_node("a", agent("a", 1, 3))
        cluster.add_node("bb", agent("bb", 2))
        asked = "-A", "--kubeconfig", cluster.kubeconfig
        table, as_json = run(*asked).stdout, json.loads(run(*asked, "-o", "json", "--limit", 2).stdout)
    finally:
        cluster.close()
    assert table.splitlines()[1:] == [
        r"1970-01-01 00:00:01 a  Restarted shop/a app: [red]\x1b[2J",
        r"1970-01-01 00:00:02 bb Restarted shop/bb app: [red]\x1b[2J",
        r"1970-01-01 00:00:03 a  Restarted shop/a app: [red]\x1b[2J",
        "Note: a, bb: no API",
    ]
    assert ([event["node"] for event in as_json["events"]], as_json["omitted"]) == (["bb", "a"], 1)


def test_a_gap_stays_one_event_after_its_hour_is_summed_up_and_one_that_no_agent_saw_is_found(scene):
    scene.start().run(120).restart(3600).run(400).restart(3600).run(400).stop()
    recording = scene.state_dir / "recording"
    assert list(recording.glob("*.minutes"))
    assert [line.partition(";")[2] for line in scene.restart().lines()] == [" the agent was not running"] * 2
    scene.stop()
    for notes in recording.glob("*.events"):
        notes.unlink()
    assert scene.restart().lines() == ["Gap: no samples for 60m"] * 2
