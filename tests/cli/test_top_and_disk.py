import io
import json
import os
import subprocess
import sys
import termios

import click
import pytest
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from nodeagent.client.fleet import Target, Unanswered
from nodeagent.client.remote_agent import RemoteAgent
from nodeagent.client.views.local import unless_absent
from nodeagent.client.views.terminal import make_console
from nodeagent.features.disk.model import DiskReport, FilesystemUse, OpenFile, OwnerUse
from nodeagent.features.disk.schema import DiskReportSchema
from nodeagent.features.disk.view import draw, draw_fleet
from nodeagent.features.pods import feeds
from nodeagent.features.pods.feeds import Reports
from nodeagent.features.pods.keys import Controls
from nodeagent.features.pods.model import NamedUse, PodReport, PodUse, Use
from nodeagent.features.pods.rows import Choice
from nodeagent.features.pods.view import render, render_live
from tests.support.node_tree import NodeTree

MIB = 1 << 20
HOSTILE = "[bold]\x1b]0;title\x07\x9b2J\n:smile:\u202e"
SPELLED_OUT = r"[bold]\x1b]0;title\x07\x9b2J\n:smile:\u202e"
LONG_NAME = "a-workload-with-a-very-long-name-indeed-5d8f7c9b6d-x7k2p"
BUSY = Use(
    1.5, working_set_bytes=90 * MIB, memory_limit_bytes=100 * MIB, cpu_history_cores=[0, 0.75, 1.5] * 7
)
PODS = PodReport(
    "node",
    0,
    Use(),
    [
        PodUse("shop", "idle", "1", Use(0.0, disk_bytes=5 << 30, oom_kills=0)),
        PodUse("shop", LONG_NAME, "2", BUSY, [NamedUse("app", BUSY)], "Burstable", "Deployment", HOSTILE),
        PodUse("batch", "job", "3", Use(oom_kills=2), finished=True),
    ],
    [],
)
DISKS = DiskReport(
    "node",
    0,
    [FilesystemUse("/", "/dev/sda", "ext4", ["kubelet"], 1, 1000, 500, 500, 250, 150, 100, 10, 5, 2.0, 250)],
    [
        OwnerUse(
            "shop", LONG_NAME, "deleted_open", "app", 64 * MIB, 1, 1, files=[OpenFile(HOSTILE, MIB, 7, "sh")]
        ),
        OwnerUse("shop", "db", "pvc", "data", 9 * MIB, 2, 600, "/pv", "store", None, 10 * MIB, 0.5, True),
        OwnerUse("shop", "web", "logs", "app", MIB, 1, 1, "/var/log/pods/x"),
    ],
)


def drawn(width, action):
    console = Console(file=io.StringIO(), width=width)
    action(console)
    lines = console.file.getvalue().splitlines()
    assert all(line.isprintable() and cell_len(line) <= width for line in lines)
    return lines


def top_lines(width, choice, height=None):
    return drawn(width, lambda console: console.print(render(PODS, choice, width, height)))


@pytest.mark.parametrize("width", [80, 160])
def test_top_keeps_its_figures_and_the_end_of_a_long_name(width):
    header, busy, *_ = top_lines(width, Choice())[2:]
    assert header.split()[-1] in ("OOM", "WORKLOAD")
    assert {"1500m", "90Mi", "90%"} <= set(busy.split())
    assert "x7k2p" in busy
    assert "▁▅█" in busy


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        (Choice("oom"), ["batch/job", f"shop/{LONG_NAME}", "shop/idle"]),
        (Choice("disk", "shop"), ["shop/idle", f"shop/{LONG_NAME}"]),
        (Choice("cpu", "shop", containers=True), [f"shop/{LONG_NAME}/app", "shop/idle"]),
    ],
)
def test_top_sorts_and_filters(choice, names):
    assert [line.split()[0] for line in top_lines(240, choice)[3:]] == names


def screen(keys, width=80, shown=None):
    controls = Controls(Choice())
    for key in keys:
        controls.press(key)
    return drawn(
        width, lambda console: console.print(render_live(shown or Reports([PODS]), controls, width, 24))
    )


@pytest.mark.parametrize(
    ("keys", "status", "first", "rows"),
    [
        ("", "s sort: cpu", "x7k2p", 3),
        ("sss", "s sort: disk", "shop/idle", 3),
        ("SS", "s sort: oom", "batch/job", 3),
        ("c", "c pods", "/app", 3),
        ("p", "PAUSED", "x7k2p", 3),
        ("/IDq\x7f", "filter: ID ", "shop/idle", 1),
        ("/deployment\rc", "filter: deployment  Enter why", "/app", 1),
        ("/job\r\x1b", "s sort: cpu", "x7k2p", 3),
        ("?s", "s sort: cpu", "x7k2p", 3),
    ],
)
def test_tops_keys_sort_filter_and_pause(keys, status, first, rows):
    lines = screen(keys)
    assert status in lines[1] and first in lines[3] and len(lines) == 3 + rows


def test_a_pipe_with_a_windows_code_page_gets_the_table(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", "surrogateescape"))
    make_console().print(render(PODS, Choice(), 80))
    assert b"1500m ????????" in sys.stdout.buffer.getvalue()


def test_tops_help_lists_its_keys():
    assert [line.split()[0] for line in screen("?")[2:]] == [
        "↑,",
        "Enter",
        "s,",
        "cpu,",
        "/",
        "Esc",
        "c",
        "←,",
        "[,",
        "{,",
        "n",
        "p,",
        "?,",
        "q",
    ]


def test_a_paused_top_asks_nobody(monkeypatch):
    monkeypatch.setattr(feeds, "PERIOD_S", 0)
    unread = [PODS, PODS]
    feed = feeds.NodeFeed(lambda at_s: unread.pop())
    assert feed.poll(is_paused=True) is feed.poll(is_paused=True) and len(unread) == 1
    assert feed.poll(is_paused=False).reports == [PODS] and not unread


@pytest.mark.parametrize("width", [80, 100, 160])
def test_long_node_names_leave_top_and_disk_their_figures(width):
    node = "ip-10-120-33-107.eu-central-1.compute.internal"
    down = [Unanswered(Target(f"n{index}", "pod"), "down", f"cause {index % 5}") for index in range(30)]
    lines = screen("", width, Reports([replace(PODS, node=node)], 31, down))
    assert lines[0].startswith("1 of 31 nodes") and lines[2] == "left out n0, n5, n10 and 3 more: cause 0"
    assert lines[4].startswith("and 3 more problems") and "OOM" in lines[5] and "x7k2p" in lines[6]
    filesystems = [(node, DISKS.filesystems[0])] * 12
    lines = drawn(width, lambda console: draw_fleet(console, filesystems, {node: DISKS}, None, 15))
    assert lines[1].endswith("4 min") and lines[11].startswith("and 2 more, at most 50% full")


def test_with_no_agent_a_view_that_reads_the_machine_says_how_to_ask_the_cluster(tmp_path, capsys):
    agent = RemoteAgent(f"unix://{tmp_path}/none.sock", is_default=True)
    with click.Context(click.Command("top")):
        assert unless_absent(agent, lambda: agent.get_json("/")) is None
    assert "add -A" in capsys.readouterr().err


def test_top_counts_the_rows_that_do_not_fit():
    lines = top_lines(80, Choice(), height=5)
    assert (len(lines), lines[-1]) == (5, "and 2 more; --once shows all")


@pytest.mark.parametrize("width", [80, 160])
def test_disk_draws_a_bar_and_says_what_is_behind_each_hidden_owner(width):
    lines = drawn(width, lambda console: draw(console, DISKS, 2))
    assert lines[1] == "50% full, 1000 B in all, inodes 50%, +2 B/s, full in 4 min"
    assert lines[2].count("·") == 2 * lines[2].count("█") == len(lines[2]) // 2
    text = "\n".join(lines)
    assert "held by sh" in text
    assert "≥9.0 MiB" in text
    assert "└ /pv, claim store" in text
    assert lines[-1].startswith("and 1 more, with 1.0 MiB")


def test_text_from_pods_stays_text():
    assert SPELLED_OUT in "".join(top_lines(240, Choice()))
    assert SPELLED_OUT in "".join(drawn(240, lambda console: draw(console, DISKS, 9)))


def test_the_disk_report_survives_the_wire():
    schema = DiskReportSchema()
    assert schema.load(json.loads(schema.to_json(DISKS))) == DISKS


def run(*arguments):
    return subprocess.run([sys.executable, "-m", "nodeagent", *arguments], capture_output=True, text=True)


def test_with_no_agent_and_no_pods_top_lists_the_services_as_plain_text(tmp_path):
    tree = NodeTree(tmp_path, pods=False)
    for path in ("/system.slice", "/system.slice/cron.service"):
        tree.set_cgroup(path)
    done = run("top", "--host-root", tmp_path, "--interval", "100ms")
    assert [line.split()[0] for line in done.stdout.splitlines()[2:]] == [
        "CGROUP",
        "/system.slice",
        "/system.slice/cron.service",
    ]
    assert "\x1b" not in done.stdout


def test_with_no_agent_disk_measures_the_node(tmp_path):
    NodeTree(tmp_path).add_pod("web")
    report = json.loads(run("disk", "--host-root", tmp_path, "--interval", "100ms", "-o", "json").stdout)
    assert [(owner["pod"], owner["kind"]) for owner in report["owners"]] == [
        ("web", "rootfs"),
        ("web", "logs"),
    ]


@pytest.mark.parametrize("view", ["top", "disk"])
def test_a_view_that_cannot_name_the_pods_says_why_it_shows_none(view, tmp_path):
    NodeTree(tmp_path).add_pod("web")
    done = run(view, "--host-root", tmp_path, "--interval", "100ms", "--pod-logs-dir", "/elsewhere")
    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert "run as root, and give --pod-logs-dir" in done.stderr


@pytest.mark.parametrize("view", ["top", "disk"])
def test_an_agent_that_was_named_is_not_replaced_by_this_machine(view, tmp_path):
    done = run(view, "--agent", f"unix://{tmp_path}/none.sock")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "no agent answers" in done.stderr


def test_in_a_terminal_top_stays_until_q_and_leaves_the_terminal_as_it_was(tmp_path):
    NodeTree(tmp_path).add_pod("web")
    ours, theirs = os.openpty()
    before = termios.tcgetattr(theirs)
    command = [sys.executable, "-m", "nodeagent", "top", "--host-root", tmp_path, "--interval", "100ms"]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, env={"TERM": "xterm", "LANG": "C.UTF-8"})
    try:
        shown = b""
        while shown.count(b"default/web") < 2:
            shown += os.read(ours, 4096)
        os.write(ours, b"q")
        assert process.wait(20) == 0
        assert termios.tcgetattr(theirs) == before
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
