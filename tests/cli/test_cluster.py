"""The views with -A and --node, against a fake API server. The lab tests hold the real one to the same."""

import csv
import json
import os
import shlex
import ssl
import subprocess
import sys
import threading
import time

import pytest
from click.testing import CliRunner

from nodeagent import __version__
from nodeagent.cli.main import cli
from nodeagent.client import fleet, follower
from nodeagent.client.cluster import api
from nodeagent.client.cluster.agents import ClusterAgents, NodeChoice
from nodeagent.client.cluster.login import Kubeconfig
from nodeagent.client.pod_choice import PodChoice
from nodeagent.config.access import AccessSettings
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.pods.schema import PodReportSchema
from nodeagent.server.access.tls import server_context
from tests.support.certificates import Certificate
from tests.support.docs import ROOT
from tests.support.fake_cluster import USER_TOKEN, FakeCluster, Request, agent_pod, kind_of, status
from tests.support.waiting import wait_for

TIME = "2026-01-01T00:00:00Z"
VIEWS = ["top", "disk", "startup", "cost report", "check"]


def agent(node, size, version=__version__, state="ok"):
    """An agent with the pods shop/web-NODE and tools/job-NODE. Its figures grow with `size`."""
    pods = [("shop", f"web-{node}", size), ("tools", f"job-{node}", size / 10)]
    row = {"name": "shop", "microcents": size * 10**8, "monthlyDollars": 1}
    filesystem = {"mountPoint": "/", "device": "sda", "type": "ext4", "roles": [], "ageSeconds": 1}
    filesystem |= {"capacityBytes": 10, "usedBytes": size, "availableBytes": 10 - size}
    bodies = {
        "pods": {
            "node": node,
            "time": TIME,
            "use": {"cpuCores": size, "cpuLimitCores": 4},
            "cgroups": [],
            "pods": [
                {"namespace": space, "name": name, "uid": name, "use": {"cpuCores": cores}}
                | {"containers": [{"name": "app", "use": {"cpuHistoryCores": [0, cores]}}]}
                for space, name, cores in pods
            ],
        },
        "disk": {
            "node": node,
            "time": TIME,
            "filesystems": [filesystem | {"podsBytes": size, "unexplainedBytes": 0}],
            "owners": [
                {"namespace": space, "pod": name, "kind": "logs", "name": "app", "ageSeconds": 1}
                | {"usedBytes": int(used * 100), "usedInodes": 1}
                for space, name, used in pods
            ],
        },
        "startup": {
            "pods": [
                {"podRef": {"namespace": space, "name": name, "uid": name}, "outcome": "measured"}
                | {
                    "workload": {"kind": "Deployment", "name": name[:3]},
                    "creationTime": TIME,
                    "runningTime": TIME,
                }
                | {"sliSeconds": seconds, "totalSeconds": seconds}
                for space, name, seconds in pods
            ],
            "stuck": [],
            "starting": [],
            "sli": {"rule": "classic", "count": 2, "objectiveSeconds": 5},
        },
        "cost": {"strategy": "usage", "by": "namespace", "estimated": False, "total": row, "rows": [row]}
        | {"nodes": [{"node": node, "start": TIME, "billedSeconds": 60, "gapSeconds": 0}]},
        "health": {"node": node, "version": version, "pods": 2}
        | {"sources": [{"name": "cri", "state": state, "detail": "no socket", "remedy": "start it"}]},
    }
    return lambda request: (200, bodies[request.path.removeprefix("/api/v1/")])


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = FakeCluster(tmp_path)
    cluster.add_node("a", agent("a", 1), {"pool": "small"})
    cluster.add_node("b", agent("b", 3), {"pool": "large"})
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NODEAGENT_LOCAL_SOCKET", str(tmp_path / "none.sock"))
    monkeypatch.setenv("NODEAGENT_LISTEN", cluster.url.removeprefix("http://"))  # where no agent is
    yield cluster
    cluster.close()


def run(command):
    return CliRunner().invoke(cli, shlex.split(command), catch_exceptions=False)


def as_json(command):
    return json.loads(run(f"{command} -o json").stdout)


def words(text):
    return [line.split() for line in text.splitlines() if line.strip()]


def test_top_sorts_every_nodes_pods_together(cluster):
    done = run("top -A")
    headline, header, *rows = words(done.stdout)
    assert (done.exit_code, headline[:2], headline[3:]) == (
        0,
        ["2", "nodes"],
        ["4", "pods", "CPU", "4.00", "of", "8"],
    )
    assert [header[:3], *(row[:3] for row in rows)] == [
        ["POD", "NODE", "CPU"],
        ["shop/web-b", "b", "3000m"],
        ["shop/web-a", "a", "1000m"],
        ["tools/job-b", "b", "300m"],
        ["tools/job-a", "a", "100m"],
    ]
    assert [row[0] for row in words(run("top -A -c -n tools").stdout)[2:]] == [
        "tools/job-a/app",
        "tools/job-b/app",
    ]
    report = as_json("top -A -n shop")
    assert [(pod["node"], pod["name"]) for pod in report["pods"]] == [("b", "web-b"), ("a", "web-a")]
    assert report["pods"][0]["containers"][0]["use"] == {"cpuHistoryCores": [0, 3]}
    assert ([node["node"] for node in report["nodes"]], report["unanswered"]) == (["a", "b"], [])


def test_only_a_node_that_was_named_is_shown_without_a_node_column(cluster):
    assert words(run("top --node-selector pool=small").stdout)[1][:2] == ["POD", "NODE"]
    headline, header, *_ = words(run("top --node a").stdout)
    assert (headline[0], header[:2]) == ("a", ["POD", "CPU"])


def test_disk_puts_the_fullest_filesystem_and_its_owners_first(cluster):
    lines = words(run("disk -A --limit 1").stdout)
    assert [line[:3] for line in lines[:3]] == [
        ["NODE", "FILESYSTEM", "FULL"],
        ["b", "/", "30%"],
        ["a", "/", "10%"],
    ]
    assert [line[3:6] for line in lines[4:6]] == [["b", "logs", "shop/web-b"], ["a", "logs", "shop/web-a"]]
    assert lines[6][-3:] == ["--limit", "shows", "more."]
    assert [owner["node"] for owner in as_json("disk -A -n tools")["owners"]] == ["b", "a"]
    assert "and 1 more, with 30 B" in run("disk --node b --limit 1").stdout


def test_startups_percentiles_are_of_all_the_chosen_pods_whatever_the_limit(cluster):
    report = as_json("startup -A -n shop --sort slowest --limit 1")
    assert [(pod["node"], pod["sliSeconds"]) for pod in report["pods"]] == [("b", 3)]
    assert (report["sli"]["count"], report["sli"]["p50Seconds"], report["sli"]["p99Seconds"]) == (2, 1, 3)
    lines = words(run("startup -A --workload deploy/job").stdout)
    assert [line[:2] for line in lines[:3]] == [["POD", "NODE"], ["tools/job-a", "a"], ["tools/job-b", "b"]]


def test_costs_add_up_and_a_csv_names_the_node_that_it_lacks(cluster):
    assert as_json("cost report -A --by namespace")["total"]["dollars"] == 4
    assert cluster.requests[-1].params["by"] == "namespace"
    cluster.add_node("c", lambda request: (503, b"the ledger is damaged"))
    done = run("cost report -A -o csv")
    [row] = csv.DictReader(done.stdout.splitlines())
    assert (done.exit_code, row["dollars"], row["missing_nodes"]) == (1, "4.00000000", "c")


def test_a_cost_total_names_a_node_that_has_no_agent(cluster):
    cluster.add_node("bare")
    done = run("cost report -A -o csv")
    [row] = csv.DictReader(done.stdout.splitlines())
    assert (done.exit_code, row["dollars"], row["missing_nodes"]) == (1, "4.00000000", "bare")


def test_the_costs_of_many_nodes_have_one_line_of_coverage(cluster):
    for name in "cdef":
        cluster.add_node(name, agent(name, 1))
    assert run("cost report -A").stdout.splitlines()[1] == f"6 nodes: 1m billed on each since {TIME}"


@pytest.mark.parametrize("forbidden", [set(), {"list nodes"}], ids=["admin", "viewer"])
def test_check_gives_each_nodes_state_and_names_those_without_an_agent(cluster, forbidden):
    cluster.forbidden = forbidden
    assert run("check -A").exit_code == 0
    cluster.add_node("bare")
    cluster.add_node("newer", agent("newer", 1, version="9.0"))
    cluster.add_node("sick", agent("sick", 1, state="failing"))
    cluster.add_node("windows", labels={"kubernetes.io/os": "windows"})
    done = run("check -A")
    assert [line[:3] for line in words(done.stdout)[1:-1]] == [
        ["a", "ok", __version__],
        ["b", "ok", __version__],
        ["bare", "no_agent", "-"],
        ["newer", "version", "9.0"],
        ["sick", "failing", __version__],
    ]
    assert done.exit_code == 1 and "cri: no socket; start it" in done.stdout and "Linux" in done.stderr
    assert [each["node"] for each in as_json("check -A")["unanswered"]] == ["bare"]
    assert "As the running agent reports it" in run("check --node sick").stdout


REFUSED = "error trying to reach service: dial tcp 10.0.0.3:10355: connect: connection refused"


@pytest.mark.parametrize(
    ("answer", "options", "reason", "error"),
    [
        (status(503, REFUSED), {}, "down", "can't reach port 10355 of its agent: connection refused"),
        (status(503, "net/http: TLS handshake timeout"), {}, "slow", "doesn't answer"),
        ((401, b"send a bearer token\n"), {}, "version", "(lab.test/nodeagent:1) is too old"),
        ((404, b"no such route"), {}, "version", "doesn't serve /api/v1/pods"),
        ((200, {"pods": 3}), {}, "version", "no pods report that this version can read"),
        ((401, b"the token is not valid"), {}, "refused", "401: the token is not valid"),
        ((500, b"\x1b[2J"), {}, "error", "answered 500"),
        (None, {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}, "down", "CrashLoopBackOff"),
        (None, {"env": {"NODEAGENT_LISTEN": "127.0.0.1:10355"}}, "down", "loopback"),
    ],
)
def test_a_node_that_gives_no_report_is_named_and_the_rest_is_shown(cluster, answer, options, reason, error):
    cluster.add_node("c", lambda request: answer, **options)
    done = run("top -A")
    assert done.exit_code == 1 and done.stdout.startswith("2 of 3 nodes") and "shop/web-a" in done.stdout
    last = done.stdout.splitlines()[-1]
    assert last.startswith("left out c: ") and error in last and last.isprintable()
    [unanswered] = as_json("top -A")["unanswered"]
    assert (unanswered["node"], unanswered["agent"], unanswered["reason"]) == (
        "c",
        "nodeagent/agent-c",
        reason,
    )


def test_a_frozen_agent_is_left_at_the_deadline(cluster):
    cluster.add_node("c", cluster.frozen)
    report = as_json("top -A --timeout 2s")
    assert [node["node"] for node in report["nodes"]] == ["a", "b"]
    assert [(each["node"], each["error"]) for each in report["unanswered"]] == [("c", "no answer in 2 s")]


def test_when_no_agent_can_be_reached_the_other_way_is_offered(cluster):
    cluster.add_node("c", lambda request: status(503, "dial tcp 10.0.0.3:10355: i/o timeout"))
    assert "give --port-forward" in run("top --node c").stderr
    assert "--port-forward" not in run("top -A").stderr
    assert "answered 404 when asked to forward" in run("top --node c --port-forward").stderr


@pytest.mark.parametrize("view", VIEWS)
def test_no_answer_at_all_gives_no_empty_report(cluster, view):
    done = run(f"{view} --node typo -o json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report.pop("unanswered")[0]["reason"]) == (1, "no_agent")
    assert not any(report.values()) if view == "check" else report == {}


def test_only_so_many_agents_are_asked_at_once_and_every_page_of_them_is(cluster, monkeypatch):
    monkeypatch.setattr(fleet, "AT_ONCE", 3)
    monkeypatch.setattr(api, "_PAGE_ITEMS", 4)
    places = threading.Semaphore(3)

    def counted(request):
        if not places.acquire(blocking=False):
            return 500, b"too many at once"
        time.sleep(0.05)
        places.release()
        return agent("n", 1)(request)

    for index in range(9):
        cluster.add_node(f"n{index}", counted)
    report = as_json("top -A")
    # Each is listed under the API server's name for it, and not under the one that it claims.
    assert (len({node["node"] for node in report["nodes"]}), report["unanswered"]) == (11, [])


def test_an_agent_that_is_busy_is_asked_again(cluster):
    answers = [(429, b"too many", {"Retry-After": "1"})]
    cluster.add_node("c", lambda request: answers.pop() if answers else agent("c", 1)(request))
    assert (run("top --node c").exit_code, cluster.asked_nodes()) == (0, ["c", "c"])


def test_an_answer_that_is_too_large_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(api, "MAX_BODY_BYTES", 2**20)
    cluster.add_node("c", lambda request: (200, bytes(2**21)))
    assert as_json("top -A")["unanswered"][0]["error"] == "the answer is over 1 MiB"


def test_only_the_daemonsets_pods_are_asked_and_they_get_only_a_token_for_agents(cluster):
    seen = []
    cluster.add_node("c", lambda request: seen.append(request) or (302, b"", {"Location": "/api/v1/secrets"}))
    cluster.add_node(
        "plain", lambda request: seen.append(request) or (500, b""), env={"NODEAGENT_AUTH": "none"}
    )
    cluster.pods += [agent_pod("tenant", namespace="shop"), agent_pod("unowned", owner=None)]
    cluster.forbidden = {"list nodes"}  # so that a token for the API server is made too
    run("check -A")
    assert cluster.asked_nodes() == ["a", "b", "c", "plain"]
    assert {request.headers.get("x-nodeagent-token") for request in seen} == {
        "reader-token-for-nodeagent",
        None,
    }
    assert USER_TOKEN not in repr(seen) and "secrets" not in repr(cluster.requests)
    assert {
        r.body["spec"]["expirationSeconds"] for r in cluster.requests if kind_of(r) == "create token"
    } == {600}


@pytest.mark.parametrize("lacking", ["list pods", "create token", "proxy"])
def test_a_user_without_the_role_is_told_the_command_that_grants_it(cluster, lacking):
    cluster.forbidden = {lacking}
    try:
        message = run("top -A").stderr
    except NodeAgentError as error:
        message = str(error)
    assert shlex.split(message.partition("grants that with: ")[2]) == [
        *shlex.split("kubectl -n nodeagent create rolebinding nodeagent-viewer-jo-o-neil-example-com"),
        "--role=nodeagent-viewer",
        "--user=Jo O'Neil@example.com",
    ]


def test_a_cluster_that_cannot_be_asked_says_why(cluster):
    with pytest.raises(NodeAgentError, match=r"namespace other .* give --agent-namespace"):
        run("top -A --agent-namespace other")
    cluster.has_reader_account = False
    with pytest.raises(NodeAgentError, match="from an older release; upgrade"):
        run("top -A")
    cluster.accepted_token = "another"
    with pytest.raises(NodeAgentError, match="refuses the kubeconfig's credentials"):
        run("top -A")
    cluster.close()
    with pytest.raises(
        NodeAgentError, match=f"no answer from the API server at {cluster.url}: Connection refused"
    ):
        run("top -A")


@pytest.mark.parametrize("view", ["top", "disk", "startup"])
@pytest.mark.parametrize(("forbidden", "asked"), [(set(), ["b"]), ({"get pod"}, ["a", "b"])])
def test_a_view_that_is_given_a_pod_finds_its_node(cluster, view, forbidden, asked):
    cluster.add_pod("shop", "web-b", "b")
    cluster.forbidden = forbidden
    done = run(f"{view} shop/web-b")
    assert (done.exit_code, cluster.asked_nodes()) == (0, asked)
    assert [word for line in words(done.stdout) for word in line if "-b" in word or "-a" in word] == [
        "shop/web-b"
    ]
    with pytest.raises(NodeAgentError, match="shop/gone on any of the 2 nodes"):
        run(f"{view} gone -n shop")


def test_selectors_pick_pods_and_nodes_and_spare_the_other_nodes(cluster):
    cluster.add_pod("tools", "job-a", "a", {"app": "job"})
    assert [pod["name"] for pod in as_json("top -l app=job")["pods"]] == ["job-a"]
    assert [node["node"] for node in as_json("check -l pool=large")["nodes"]] == ["b"]
    assert as_json("cost report --node-selector pool=large")["total"]["dollars"] == 3
    assert cluster.asked_nodes() == ["a", "b", "b"]
    with pytest.raises(NodeAgentError, match="give --node-selector"):
        run("top -l pool=large")
    with pytest.raises(NodeAgentError, match="no Linux node matches"):
        run("top --node-selector pool=none")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("top -A --agent node-1", "--agent can't go with --all-nodes"),
        ("disk --node a --host-root /", "--host-root can't go with --node"),
        ("top -A --node a", "either"),
        ("top --node a/../b", "--node: 'a/../b' is not a Kubernetes name"),
        ("top -A --agent-namespace ../x", "--agent-namespace"),
        ("top -A -l ''", "--selector: it is empty"),
        ("top web", "write NAMESPACE/web"),
        ("top shop/web -n tools", "not in the namespace tools"),
        ("startup --kubeconfig file", "add -A"),
        ("top -A --context other", "no context 'other', only: fake"),
        ("top -A --kubeconfig /no/such", "/no/such: No such file"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(cluster, command, cause):
    with pytest.raises(InputError, match=cause):
        run(command)
    assert cluster.requests == []


def test_the_kubeconfig_is_found_as_kubectl_finds_it(cluster, tmp_path, monkeypatch):
    (tmp_path / "first").write_text("current-context: elsewhere")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/missing:{tmp_path}/first:{cluster.kubeconfig}")
    assert run("check --context fake").exit_code == 0
    monkeypatch.delenv("KUBECONFIG")
    assert run(f"startup -A --kubeconfig {cluster.kubeconfig}").exit_code == 0
    with pytest.raises(InputError, match=r"no ~/\.kube/config"):
        run("top -A")
    (tmp_path / ".kube").mkdir()
    cluster.kubeconfig.rename(tmp_path / ".kube/config")
    assert run("top -A").exit_code == 0


def plugin(script, **options):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
        | options
    }


def test_an_exec_plugin_runs_once_whatever_the_agents_answer(cluster, tmp_path):
    credential = json.dumps({"status": {"token": USER_TOKEN}})
    script = f"echo \"$KUBERNETES_EXEC_INFO\" >>{tmp_path}/runs; echo '{credential}'"
    cluster.write_kubeconfig(plugin(script, provideClusterInfo=True))
    cluster.add_node("old", lambda request: (401, b"send a bearer token"))
    assert len(as_json("top -A")["nodes"]) == 2
    info = json.loads((tmp_path / "runs").read_text())
    assert info["spec"] == {"interactive": False, "cluster": {"server": cluster.url}}


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (plugin("exit 3"), "failed with exit status 3"),
        (plugin("echo hello"), "printed no token or certificate"),
        (
            plugin("", command="no-such-plugin", installHint="Install\nit."),
            "can't be run: No such .*; Install it.",
        ),
        (plugin("", interactiveMode="Always"), "needs a terminal"),
    ],
)
def test_an_exec_plugin_that_fails_is_named(cluster, user, cause):
    cluster.write_kubeconfig(user)
    with pytest.raises(NodeAgentError, match=cause):
        run("top -A")


@pytest.fixture
def tls_cluster(tmp_path):
    """It demands a client certificate, which the kubeconfig's exec plugin gives."""
    ca = Certificate(tmp_path, "ca")
    server, user = Certificate(tmp_path, "server", ca), Certificate(tmp_path, "user", ca)
    tls = server_context(
        AccessSettings(auth="certificate", client_ca=ca.cert, tls_cert=server.cert, tls_key=server.key)
    )
    tls.verify_mode = ssl.CERT_REQUIRED
    cluster = FakeCluster(tmp_path, tls)
    credential = {"clientCertificateData": user.cert.read_text(), "clientKeyData": user.key.read_text()}
    (tmp_path / "credential").write_text(json.dumps({"status": credential}))
    cluster.write_kubeconfig(plugin(f"cat {tmp_path}/credential"), {"certificate-authority": "ca.crt"})
    cluster.accepted_token = None
    cluster.add_node("a", agent("a", 1))
    yield cluster
    cluster.close()


# The libraries are imported first, because they choose their own code by the platform.
WITHOUT_LINUX = """
import asyncio, json, os, shutil, ssl, subprocess, sys, tempfile, urllib.request, uuid
import click.testing, httpx2, psutil, rich.console
for name in "fcntl grp pwd resource termios tty inotify_simple pyroute2".split():
    sys.modules[name] = None
for name in "geteuid getuid memfd_create pread statvfs O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_PATH".split():
    delattr(os, name)
sys.platform = "another"
from nodeagent.cli.main import cli
for command in sys.argv[1:]:
    done = click.testing.CliRunner().invoke(cli, command.split())
    print(json.dumps([done.exit_code, str(done.exception or "")]))
"""


def test_the_views_need_nothing_that_only_linux_has(tls_cluster, tmp_path):
    commands = ["--help", *(f"{view} -A" for view in VIEWS), f"top --host-root {tmp_path}", "serve"]
    environ = os.environ | {"KUBECONFIG": str(tls_cluster.kubeconfig), "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", WITHOUT_LINUX, *commands], env=environ, capture_output=True)
    assert done.returncode == 0, done.stderr
    *views, local, serve = map(json.loads, done.stdout.splitlines())
    assert views == [[0, ""]] * 6
    assert "only Linux can be read" in local[1] and "only on Linux" in serve[1]


@pytest.mark.parametrize("view", VIEWS)
def test_agent_may_be_repeated_in_every_view(view, api_server, cluster):
    for name in ("pods", "disk", "startup", "cost", "health"):
        for node in "ab":
            answer = agent(node, 1)(Request("GET", f"/api/v1/{name}", {}, {}))
            api_server.routes["GET", f"/{node}/api/v1/{name}"] = lambda request, answer=answer: answer
    done = run(f"{view} -o json " + " ".join(f"--agent {api_server.url}/{node}" for node in "abc"))
    report = json.loads(done.stdout)
    assert (done.exit_code, len(report["nodes"]), cluster.requests) == (1, 2, [])
    assert [each["agent"] for each in report["unanswered"]] == [f"{api_server.url}/c"]


@pytest.mark.parametrize("view", ["startup", "cost report"])
def test_with_no_agent_a_view_says_how_to_ask_the_cluster(view, cluster):
    cluster.close()
    with pytest.raises(NodeAgentError, match=r"no agent answers .*; add -A"):
        run(view)


def test_a_live_view_waits_for_no_node_and_follows_new_agents_and_credentials(cluster, monkeypatch):
    monkeypatch.setattr(follower, "PERIOD_S", 0.02)
    monkeypatch.setattr(follower, "RELIST_S", 0.1)
    monkeypatch.setattr(api, "_LOG_IN_BEFORE_EXPIRY_S", 0)
    cluster.add_node("frozen", cluster.frozen)
    agents = ClusterAgents(Kubeconfig(None, None, os.environ), "nodeagent", NodeChoice(), PodChoice(), 100)
    live = follower.Follower(agents, fleet.Question("pods", PodReportSchema, lambda report: report))
    live.start()
    try:
        wait_for(lambda: cluster.asked_nodes().count("a") >= 3)
        cluster.write_kubeconfig({"token": "renewed"})
        cluster.accepted_token = "renewed"
        cluster.add_node("new", agent("new", 1))
        wait_for(lambda: [answer.node for answer in live.latest().answered] == ["a", "b", "new"])
        assert cluster.asked_nodes().count("frozen") == 1
    finally:
        live.stop()
