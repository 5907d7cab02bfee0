"""`history` and `top --at`, on a copied recording and through a cluster."""

import csv
import json
import shlex
import time

import pytest
from click.testing import CliRunner

from nodeagent.cli.main import cli
from nodeagent.client import follower
from nodeagent.client.cluster.agents import ClusterAgents, NodeChoice
from nodeagent.client.cluster.login import Kubeconfig
from nodeagent.client.pod_choice import PodChoice
from nodeagent.errors import InputError
from nodeagent.features.events.model import Event
from nodeagent.features.events.reader import store_event
from nodeagent.features.history.reader import NoDataError, open_recording
from nodeagent.features.pods import command
from nodeagent.features.pods.feeds import FleetFeed, NodeFeed
from nodeagent.features.pods.keys import Controls
from nodeagent.features.pods.replay import report_at
from nodeagent.features.pods.rows import Choice
from nodeagent.model.times import format_time
from tests.support.fake_cluster import FakeCluster
from tests.support.recorded import MIDNIGHT_S
from tests.support.waiting import wait_for

HOSTILE = "=cmd\x1b[2J"


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def copy(recorded, clock):
    """A state directory with two minutes, a gap of four, and two more without the pod web-0001."""
    run = recorded(pods=2)
    run.run(120)
    store_event(
        run.recording,
        Event(clock.wall, "OOMKilled", f"512Mi limit {HOSTILE}", "node", "shop", "web-0000", "app"),
    )
    store_event(run.recording, Event(clock.wall, "Evicted", "another pod's", "node", "shop", "web-0001"))
    clock.advance(240)
    run.node.pods.pop()
    run.run(120)
    run.stop()
    return run.path.parent


def run(line, **options):
    result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False, **options)
    return result.stdout if result.exit_code == 0 else (result.exit_code, result.stdout, result.stderr)


def test_history_draws_use_against_limits_with_gaps_and_events(copy):
    lines = run(f"history shop/web-0000 --state-dir {copy}").splitlines()
    assert lines[0] == "shop/web-0000 on node  2025-06-16 00:00:04 to 00:07:59 UTC"
    cpu, memory, disk = (line for line in lines if line.startswith(("CPU", "Memory", "Disk")))
    assert "request 200m" in cpu and "limit 2000m" in cpu and "limit 1.0 GiB" in memory and "peak" in disk
    bottom = lines[lines.index(memory) + 6].partition("│")[2]
    assert " " not in bottom[:22] + bottom[67:] and bottom[23:66].isspace()
    assert next(line for line in lines if line.startswith("    events")).index("O") == 12 + 21
    assert lines[-2:] == [
        "Nothing was recorded from 00:01:59 to 00:06:04.",
        r"00:01:59 OOMKilled shop/web-0000 app: 512Mi limit =cmd\x1b[2J",
    ]


def test_history_exports_the_same_points_as_csv_and_json(copy):
    body = json.loads(run(f"history web-0000 -n shop -c app --state-dir {copy} -o json"))
    rows = list(csv.DictReader(run(f"history shop/web-0000 -c app --state-dir {copy} -o csv").splitlines()))
    assert len(rows) == 48 and [event["type"] for event in body["events"]] == ["OOMKilled"]
    names = {"node": "node", "namespace": "shop", "pod": "web-0000", "container": "app"}
    assert [{key: value for key, value in row.items() if value} for row in rows] == [
        names | {key: str(value) for key, value in point.items()} for point in body["points"]
    ]
    assert len(json.loads(run(f"history --state-dir {copy} -o json"))["events"]) == 2


def test_top_shows_a_pod_that_has_gone_and_changes_nothing(copy):
    def state():
        return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in [copy, *copy.rglob("*")]}

    before = state()
    then, last = run(f"top --state-dir {copy} --at '2025-06-16 00:01'"), run(f"top --state-dir {copy}")
    assert then.startswith("node  2025-06-16 00:00:59 UTC  2 pods") and "shop/web-0001" in then
    assert last.startswith("node  2025-06-16 00:07:59 UTC  1 pod") and state() == before
    with pytest.raises(NoDataError, match=r"00:01:59Z \(before\) and 2025-06-16T00:06:04Z \(after\)"):
        run(f"top --state-dir {copy} --at '2025-06-16 00:04'")


def test_only_the_flag_selects_a_recording(copy, tree):
    tree.add_pod("live")
    shown = run(f"top --host-root {tree.root} --interval 100ms", env={"NODEAGENT_STATE_DIR": str(copy)})
    assert "default/live" in shown and "shop/" not in shown


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("top --state-dir {copy} -A", "can't go with --state-dir"),
        ("top --state-dir {copy}/none", "No such file"),
        ("top --state-dir {copy}/..", "holds no recording"),
        ("top --at 5m --host-root /", "give --state-dir"),
        ("history -n shop --state-dir {copy}", "name one pod"),
        ("history --since 1m --until 2m", "is after the end"),
        ("history --since 14d --step 5s", "more than 20000 steps"),
    ],
)
def test_a_mistake_is_named(copy, line, cause):
    with pytest.raises(InputError, match=cause):
        run(line.format(copy=copy))


def test_keys_step_through_a_copy_and_never_show_another_moments_table(copy):
    recording = open_recording(copy)
    controls = Controls(Choice(), end_s=recording.last_s())
    feed = NodeFeed(lambda at_s: report_at(recording, at_s), is_a_copy=True)

    def shown_after(keys):
        for key in keys:
            controls.press(key)
        shown = feed.poll(False, controls.at_s)
        return shown.problem or shown.reports[0].time_s - MIDNIGHT_S

    assert [shown_after(keys) for keys in ("", "\x02", ",[", "\x06", "}", "[[[[[[[", "n")] == [
        479,
        474,
        409,
        414,
        479,
        59,
        479,
    ]
    assert "recorded nothing at 2025-06-16T00:04:59Z" in shown_after("[[[")
    assert feed.poll(False, controls.at_s).reports == []


@pytest.fixture
def cluster(tmp_path, tree, stepped, clock, monkeypatch):
    """The node `a` had the pod default/web, `b` has no pods, and `old` ignores `at`."""
    clock.wall = time.time() - 60
    pod = tree.add_pod("web")
    agent = stepped().step().step()
    tree.remove_cgroup(pod.path)
    agent.step(50)

    def answer_as(params):
        def answer(request):
            reply = agent.client.get(
                request.path,
                query_string=params(request.params),
            )
            return reply.status_code, reply.data

        return answer

    fake = FakeCluster(tmp_path)
    fake.add_node("a", answer_as(dict))
    fake.add_node("b", answer_as(lambda params: params | ({"pod": "none"} if "pod" in params else {})))
    monkeypatch.setenv("KUBECONFIG", str(fake.kubeconfig))
    yield fake, answer_as, format_time(clock.wall - 50)
    fake.close()


def test_a_pod_that_has_gone_is_found_on_the_node_that_had_it(cluster):
    [history] = json.loads(run("history default/web -A -o json"))["histories"]
    assert history["node"] == "a" and len(history["points"]) >= 3
    status, _, stderr = run("history default/wbe -A")
    assert status == 1 and "the pod default/wbe is not in the recording" in stderr


def test_an_agent_that_ignores_at_is_left_out(cluster):
    fake, answer_as, then = cluster
    fake.add_node("old", answer_as(lambda params: {}))
    status, stdout, _ = run(f"top -A --at {then} -o json")
    body = json.loads(stdout)
    assert status == 1 and [pod["node"] for pod in body["pods"]] == ["a", "b"]
    assert [(each["node"], each["reason"]) for each in body["unanswered"]] == [("old", "version")]


def test_a_live_top_of_a_cluster_steps_back_and_returns(cluster, clock, monkeypatch):
    monkeypatch.setattr("nodeagent.features.pods.feeds._REDRAW_S", 0)
    agents = ClusterAgents(
        Kubeconfig(cluster[0].kubeconfig, None, {}), "nodeagent", NodeChoice([], ""), PodChoice(), 30
    )
    following = follower.Follower(agents, command._question_at(None))
    following.start()
    feed = FleetFeed(following, command._question_at, None)
    try:
        for at_s, pods in ((None, 0), (clock.wall - 50, 1), (None, 0)):
            shown = wait_for(lambda at_s=at_s: len((shown := feed.poll(False, at_s)).reports) == 2 and shown)
            assert [len(report.pods) for report in shown.reports] == [pods, pods]
    finally:
        following.stop()
