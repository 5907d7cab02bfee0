"""`nodeagent disk` with growth and paths, against agents behind a fake API server."""

import io
import json
import shlex

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from rich.console import Console

from nodeagent.cli.main import cli
from nodeagent.client.fleet import Answer
from nodeagent.errors import InputError, NodeAgentError
from nodeagent.features.disk import polling
from nodeagent.features.disk.model import (
    DiskReport,
    FilesystemUse,
    NextLimit,
    OwnerUse,
    PathsReport,
    PathUse,
    UnexplainedUse,
)
from nodeagent.features.disk.ranking import ranked
from nodeagent.features.disk.schema import DiskReportSchema, PathsReportSchema
from nodeagent.features.disk.view.paths import draw_paths
from tests.support.fake_cluster import FakeCluster

MIB = 1 << 20
HOSTILE = "/data/[bold]\x1b[2J\n:smile:"
FILESYSTEM = FilesystemUse("/", "sda", "ext4", [], 1, 1000 * MIB, 400 * MIB, 550 * MIB, 450 * MIB, 100 * MIB)
STATIC = [
    OwnerUse("shop", f"static-{n}", "emptydir", "v", 400 * MIB, 2, 1, growth_bytes_per_s=0) for n in range(20)
]
GROWER = OwnerUse(
    "shop",
    "grower",
    "emptydir",
    "data",
    20 * MIB,
    5,
    1,
    growth_bytes_per_s=MIB,
    next_limit=NextLimit("pod", 200 * MIB, 20 * MIB, 180),
    culprit_path=HOSTILE,
)
IN_DATA = {"kind": "emptydir", "name": "data"}
PATHS = ranked(
    [
        PathUse("/data", "directory", 120 * MIB, MIB + 999, 5, **IN_DATA),
        PathUse("/data/static", "file", 100 * MIB, 0, **IN_DATA),
        PathUse(HOSTILE, "file", 20 * MIB, MIB, pid=7, command="d\x1bd", **IN_DATA),
        PathUse(
            "/tmp/held", "file", MIB, 0, kind="deleted_open", name="app", deleted=True, pid=8, command="sh"
        ),
        PathUse("/tmp/map", "file", None, kind="deleted_open", name="app", deleted=True, pid=9, command="db"),
    ]
)
FOUND = PathsReport("b", 0, True, 0, 5, 120 * MIB, PATHS)
STRAYS = replace(
    FOUND,
    paths=[PathUse("/home/dump", "file", 60 * MIB, 0, mount_point="/", on_host=True)],
    filesystems=[UnexplainedUse("/", "sda", 100 * MIB, 50 * MIB, 80 * MIB, 20 * MIB, None, 20 * MIB)],
    problems=["the open files can't be seen"],
)


class Agent:
    def __init__(self, node, owners):
        self.disks = DiskReport(node, 0, [FILESYSTEM], owners, lists_paths=True)
        self.unfinished, self.failure, self.searches = 0, None, []

    def __call__(self, request):
        if request.path == "/api/v1/disk":
            return 200, DiskReportSchema().to_json(self.disks)
        self.searches.append(request.params)
        report = STRAYS if "unexplained" in request.params else FOUND
        if len(self.searches) <= self.unfinished:
            return 202, PathsReportSchema().to_json(replace(report, complete=False, paths=report.paths[:1]))
        return self.failure or (200, PathsReportSchema().to_json(report))


@pytest.fixture
def agents(tmp_path, monkeypatch):
    cluster, agents = FakeCluster(tmp_path), {"a": Agent("a", STATIC), "b": Agent("b", [*STATIC, GROWER])}
    for node, agent in agents.items():
        cluster.add_node(node, agent)
    monkeypatch.setattr(polling, "_ASK_EVERY_S", 0)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NODEAGENT_LOCAL_SOCKET", str(tmp_path / "none.sock"))
    monkeypatch.setenv("NODEAGENT_LISTEN", cluster.url.removeprefix("http://"))  # where no agent is
    yield agents
    cluster.close()


def run(command):
    return CliRunner().invoke(cli, shlex.split(command), catch_exceptions=False)


def lines_of(command):
    return [" ".join(line.split()) for line in run(command).stdout.splitlines()]


@pytest.mark.parametrize("nodes", ["-A", "--node b"])
def test_a_fast_grower_is_first_by_growth_and_is_shown_whatever_its_size(agents, nodes):
    by_growth, by_size = (
        [line for line in lines_of(f"disk {nodes} {sort}") if "shop/" in line]
        for sort in ("--sort growth", "")
    )
    assert by_growth[0].endswith("shop/grower data +1.0 MiB/s")
    assert by_size[-1] == by_growth[0] and len(by_size) < 20
    assert "└ reaches the pod's ephemeral-storage limit of 200.0 MiB in 3 min" in lines_of(f"disk {nodes}")
    assert json.loads(run(f"disk {nodes} --sort growth -o json").stdout)["owners"][0]["pod"] == "grower"
    assert not agents["b"].searches


def test_only_the_pods_node_is_searched_and_it_is_asked_until_the_search_is_complete(agents):
    agents["b"].unfinished = 2
    lines = lines_of("disk shop/grower -A")
    assert (agents["a"].searches, agents["b"].searches) == ([], [{"pod": "shop/grower"}] * 3)
    spelled = r"/data/[bold]\x1b[2J\n:smile:"
    assert lines[lines.index("USED INODES GROWTH GROWING") :] == [
        "USED INODES GROWTH GROWING",
        rf"20.0 MiB +1.0 MiB/s {spelled} emptydir data, written by d\x1bd (pid 7)",
        "",
        "USED INODES GROWTH LARGEST",
        "120.0 MiB 5 +1.0 MiB/s /data/ emptydir data",
        "100.0 MiB 0 /data/static",
        rf"20.0 MiB +1.0 MiB/s {spelled} written by d\x1bd (pid 7)",
        "",
        "USED INODES GROWTH DELETED, BUT STILL HELD",
        "1.0 MiB 0 /tmp/held in app, held by sh (pid 8)",
        "unknown - /tmp/map in app, mapped by db (pid 9)",
    ]
    assert f"└ growing: {spelled}" in lines


def test_json_keeps_its_keys_and_gains_the_paths(agents):
    body = json.loads(run("disk shop/grower -A -o json").stdout)
    assert body.keys() >= {"nodes", "filesystems", "owners", "unanswered"} and body["pathsComplete"]
    assert (
        body["paths"][0].items()
        >= {"path": HOSTILE, "usedBytes": 20 * MIB, "growthBytesPerSecond": MIB}.items()
    )
    assert "usedBytes" not in body["paths"][-1]


def test_at_the_end_of_the_wait_what_was_found_is_shown_as_unfinished(agents):
    agents["b"].unfinished = 99
    text = run("disk shop/grower -A --wait 0s").stdout
    assert "Not finished: 5 files and directories" in text and "written by" in text
    assert json.loads(run("disk shop/grower -A --wait 0s -o json").stdout)["pathsComplete"] is False


def test_a_search_that_fails_or_is_lacking_never_looks_like_an_empty_pod(agents):
    agents["b"].failure = 429, b"429 Too Many Requests: 4 searches are under way"
    with pytest.raises(NodeAgentError, match=r"paths can't be listed: .*4 searches are under way"):
        run("disk shop/grower -A")
    agents["b"].disks = replace(agents["b"].disks, lists_paths=None)
    done = run("disk shop/grower -A -o json")
    assert "too old" in done.stderr and "paths" not in json.loads(done.stdout)


def test_unexplained_space_is_broken_down_for_each_node(agents):
    lines = lines_of("disk --unexplained -A")
    assert lines[:3] == ["a", "/ sda, 100.0 MiB unexplained", "60.0 MiB files that no pod or image owns"]
    assert [line.split()[0] for line in lines[3:7]] == ["20.0", "unknown", "20.0", "50.0"]
    assert lines.count("60.0 MiB 0 /home/dump") == lines.count("Left out: the open files can't be seen") == 2
    assert [each["node"] for each in json.loads(run("disk --unexplained -A -o json").stdout)["nodes"]] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("other", ["shop/grower -A", "-n shop", "--at 5m", "--state-dir ."])
def test_unexplained_space_has_no_pod_and_no_past(agents, other):
    with pytest.raises(InputError, match="--unexplained"):
        run(f"disk --unexplained {other}")


def test_in_a_narrow_terminal_no_part_of_a_path_is_cut():
    path, screen = "/data/" + "0123456789" * 20, io.StringIO()
    report = replace(FOUND, paths=[PathUse(path, "file", MIB, 0, **IN_DATA)])
    draw_paths(Console(file=screen, width=60), [Answer("b", report)], "bytes", 10, names_nodes=False)
    assert path in "".join(screen.getvalue().split())
    assert " \n" not in screen.getvalue()
    assert max(map(len, screen.getvalue().splitlines())) <= 60


def test_with_no_agent_the_command_searches_the_node_itself(tree, monkeypatch):
    monkeypatch.setattr("nodeagent.features.disk.searches._LONGEST_SETTLING_S", 0)
    tree.add_pod("web")
    body = json.loads(run(f"disk default/web --host-root {tree.root} --interval 100ms -o json").stdout)
    assert body["pathsComplete"] and "/written" in [use["path"] for use in body["paths"]]
