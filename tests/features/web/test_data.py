"""The figures behind the pages, from an agent, a copied recording and a cluster."""

import csv
import subprocess
import sys

import pytest

from nodeagent.client.cluster.agents import ClusterAgents, NodeChoice
from nodeagent.client.cluster.login import Kubeconfig
from nodeagent.client.pod_choice import PodChoice
from nodeagent.features.web.local_server import create_ui, open_copy
from nodeagent.features.web.nodes import Nodes, run_on_one_loop
from nodeagent.features.web.pages import Site
from tests.support.fake_cluster import status
from tests.support.overviews import made_up_agent


def client_of(site, nodes):
    return create_ui(site, nodes, lambda: None).test_client()


@pytest.fixture
def cluster_client(cluster):
    def start():
        kubeconfig, every_pod = Kubeconfig(cluster.kubeconfig, None, {}), PodChoice.parse(None, None, None)
        fleet = ClusterAgents(
            kubeconfig, "nodeagent", NodeChoice([], "", finds_bare_nodes=True), every_pod, 20, False
        )
        fleet.log_in()
        return client_of(Site("cluster", "fake"), Nodes(fleet, run_on_one_loop()))

    return start


def test_an_agent_serves_the_page_and_its_own_reports(tree, stepped):
    tree.add_pod("web")
    agent = stepped().step().step()
    assert 'href="./ui/"' in agent.get("/", headers={"Accept": "text/html"}).text
    assert 'data-kind="node" data-name="node"' in agent.get("/ui/").text
    assert agent.get("/ui/data/pods?node=node").json == agent.get("/api/v1/pods").json
    [row] = agent.get("/ui/data/cluster").json["nodes"]
    assert (row["name"], row["pods"], row["events"]) == ("node", 1, 0)
    found = agent.get("/ui/data/search?text=DEFAULT/w").json["pods"]
    assert found == [{"namespace": "default", "name": "web", "node": "node", "present": True}]
    agent.step_until(lambda: len(agent.get("/ui/data/cost?by=namespace").json["rows"]) == 2)
    rows = csv.DictReader(agent.get("/ui/data/cost.csv?by=namespace").text.splitlines())
    assert [row["namespace"] for row in rows] == ["(idle)", "default"]


def test_files_are_sent_again_only_if_they_have_changed(tree, stepped):
    client = stepped().client
    script = client.get("/ui/static/app.js")
    assert script.content_type.startswith("text/javascript")
    assert (
        client.get("/ui/static/app.js", headers={"If-None-Match": script.headers["ETag"]}).status_code == 304
    )
    for name in ("none.js", "..%2Fpages.py", "__pycache__"):
        assert client.get(f"/ui/static/{name}").status_code == 404


@pytest.mark.parametrize(
    ("query", "status_code", "words"),
    [
        ("history?node=other", 404, "there is no node other"),
        ("history?node=node&pod=shop/none", 404, "shop/none"),
        ("history?node=node&since=401d", 400, "at most 400 days"),
        ("history?node=node&since=1h&until=2h", 400, "after the end"),
        ("pods?node=node&at=2025-06-16T00:04:00Z", 404, "00:06:04"),
        ("pods", 400, "node"),
        ("cost", 502, "only a running agent"),
        ("paths?node=node&pod=shop/web-0000", 502, "only a running agent"),
        ("other", 404, "the pages' data are"),
    ],
)
def test_a_failure_has_a_status_and_names_its_cause(copy, query, status_code, words):
    reply = client_of(*open_copy(copy)).get(f"/ui/data/{query}")
    assert reply.status_code == status_code and words in reply.text, reply.text


def test_a_copy_ends_at_its_last_sample_and_is_left_unchanged(copy):
    def state():
        return {path: path.stat().st_mtime_ns for path in copy.rglob("*")}

    before, client = state(), client_of(*open_copy(copy))
    overview = client.get("/ui/data/cluster").json
    assert (overview["nodes"][0]["pods"], overview["nodes"][0]["problems"]) == (2, [])
    assert [each["type"] for each in overview["events"]] == ["OOMKilled", "Gap"]
    found = client.get("/ui/data/search?text=web").json["pods"]
    assert [(each["name"], each["present"]) for each in found] == [
        ("web-0000", True),
        ("web-0001", True),
        ("web-0002", False),
    ]
    [workload] = client.get("/ui/data/advice?minHistory=60").json["workloads"]
    assert workload["patch"].startswith("kubectl -n shop patch statefulset/web ")
    assert state() == before


def test_the_cluster_keeps_the_newest_events_and_names_who_is_missing(cluster, cluster_client):
    cluster.add_node("a", made_up_agent("a", events=40))
    cluster.add_node("b", made_up_agent("b", events=40, free_gib=5))
    cluster.add_node("down", lambda request: status(503, "connection refused"))
    cluster.add_node("bare")
    whole = cluster_client().get("/ui/data/cluster").json
    assert [(each["name"], each["events"]) for each in whole["nodes"]] == [("a", 40), ("b", 40)]
    assert sorted(name for cause in whole["unanswered"] for name in cause["nodes"]) == ["bare", "down"]
    times = [each["time"] for each in whole["events"]]
    assert (len(times), whole["omittedEvents"]) == (50, 30) and times == sorted(times, reverse=True)
    assert [(each["node"], each["usedRatio"]) for each in whole["disks"]] == [("b", 0.95)]


def test_an_upgrades_gaps_do_not_hide_an_older_oom_kill(cluster, cluster_client):
    cluster.add_node("a", made_up_agent("a"))
    cluster.add_node("b", made_up_agent("b", events=50, event_type="Gap", oldest_s=59))
    events = cluster_client().get("/ui/data/cluster").json["events"]
    assert [each["type"] for each in events] == ["Gap"] * 49 + ["OOMKilled"]


def test_a_recording_that_is_turned_off_is_a_note_and_no_problem(tree, stepped):
    whole = stepped(record_max_size=0).step().get("/ui/data/cluster").json
    assert whole["nodes"][0]["problems"] == [] and "--record-max-size" in " ".join(whole["notes"])


@pytest.mark.parametrize("query", ["cost", "cost.csv", "advice", "search?text=web", "pods?node=down"])
def test_no_answer_is_never_an_empty_one(cluster, cluster_client, query):
    cluster.add_node("down", lambda request: status(503, "connection refused"))
    reply = cluster_client().get(f"/ui/data/{query}")
    assert reply.status_code == 502 and "connection refused" in reply.text


def test_an_agent_whose_pages_nobody_opens_does_not_load_them(tree, tmp_path):
    script = """
import sys
from tests.support.clock import FakeClock
from tests.support.stepped import SteppedAgent
agent = SteppedAgent(*sys.argv[1:], FakeClock()).step()
agent.get("/metrics")
print(*sorted(name.rpartition(".")[2] for name in sys.modules if name.startswith("nodeagent.features.web.")))
agent.agent.stop()
"""
    done = subprocess.run([sys.executable, "-c", script, tree.root, tmp_path], capture_output=True, text=True)
    assert done.stdout.split() == ["model", "routes", "schema"], done.stderr
