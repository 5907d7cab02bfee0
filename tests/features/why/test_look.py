"""The look at a pod's tasks, on this machine's real processes."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from nodeagent.clock import SystemClock
from nodeagent.features.why import look
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import Container, Pod
from nodeagent.sources.cgroup.v2 import HierarchyV2
from nodeagent.sources.host import HostRoot
from nodeagent.sources.socket_counters import read_socket_counters
from nodeagent.sources.tasks import Task, TaskSource

NAME = "a) R (b\n\x1b[31mxy"  # fifteen bytes, from which on psutil would turn to the command line
BUSY = """
import sys, threading
open("/proc/self/comm", "w").write(sys.argv[1])
threading.Thread(target=sys.stdin.read).start()
kept = b"x" * (20 << 20)
print(flush=True)
while True: pass
"""


@pytest.fixture
def busy():
    command = [f"{NAME} --password=secret", "-c", BUSY, NAME]
    environment = {"PYTHONHOME": sys.base_prefix}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, executable=sys.executable, env=environment, **pipes) as process:
        process.stdout.readline()
        yield process
        process.kill()


def look_at(root, host="/", clock=None, sleep=None, **pids_by_cgroup):
    containers = []
    for path, pids in pids_by_cgroup.items():
        directory = root / path.replace("_", "/")
        directory.mkdir(parents=True)
        (directory / "cgroup.procs").write_text("".join(f"{pid}\n" for pid in pids))
        if "_" not in path:
            containers.append(Container(path, path, None, 0, CgroupSample(f"/{path}", 0, 0, 0, 0)))
    pod = Pod("uid", "shop", "web", "Burstable", 0, containers[0].cgroup, tuple(containers))
    timing = (clock, sleep or clock.advance) if clock else (SystemClock(),)
    return look.Watcher(HostRoot(host), HierarchyV2(str(root)), *timing).look_at(pod)


def test_a_process_in_a_nested_cgroup_has_its_figures_and_its_name_but_no_argument(tmp_path, busy):
    seen = look_at(tmp_path, app=[2**22 + 1], app_nested=[busy.pid])
    (process,) = seen.processes
    assert (process.pid, process.name, process.container, process.threads) == (busy.pid, NAME, "app", 2)
    assert process.cpu_cores > 0
    assert process.memory_bytes > process.anon_bytes > 20 << 20
    assert process.write_bytes_per_s == 0
    assert seen.cpu_waits["app"].running_cores > 0
    assert "secret" not in repr(seen)
    assert seen.omission is None


def test_a_crowded_container_is_cut_short_and_hides_no_other(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(look, "MOST_PROCESSES", 4)
    seen = look_at(tmp_path, clock=clock, crowded=range(2**22 + 1, 2**22 + 50), quiet=[os.getpid()])
    assert [process.container for process in seen.processes] == ["quiet"]
    assert "only 4 processes" in seen.omission


def test_hidden_processes_are_not_taken_for_none(tmp_path, clock):
    seen = look_at(tmp_path, clock=clock, app=[0, 0])
    assert "hostPID" in seen.omission
    assert (seen.blocked_ratio, seen.sockets_after) == (None, None)


@pytest.mark.parametrize(("place", "ratio"), [("io_schedule", 1), ("0", 1), ("kernel_clone", 0)])
def test_a_blocked_thread_counts_unless_it_waits_for_its_child(tmp_path, clock, place, ratio):
    task = tmp_path / "host/proc/7/task/8"
    task.mkdir(parents=True)
    (task / "stat").write_text("8 (db) S (x) D 1 7 7\n")
    (task / "wchan").write_text(place)
    assert look_at(tmp_path, tmp_path / "host", clock, app=[7]).blocked_ratio == ratio


def test_a_scripts_commands_are_seen_blocked_although_each_ends_at_once(tmp_path, clock):
    pids = itertools.count(7)

    def run_the_next(seconds=0):
        pid = next(pids)
        (task := tmp_path / f"host/proc/{pid}/task/{pid}").mkdir(parents=True)
        (task / "stat").write_text(f"{pid} (sync) D 1 7 7\n")
        if seconds:
            (tmp_path / "app/cgroup.procs").write_text(f"{pid}\n")
            shutil.rmtree(tmp_path / f"host/proc/{pid - 1}")
            clock.advance(seconds)

    run_the_next()
    seen = look_at(tmp_path, tmp_path / "host", clock, run_the_next, app=[7])
    assert [(each.name, each.ratio) for each in seen.waiters] == [("sync", 1)]


@pytest.mark.parametrize("text", ["", "garbage\n", "Tcp: OutSegs\nTcp: x\n"])
def test_garbled_files_give_no_figures(tmp_path, text):
    for name in ("net/snmp", "net/netstat", "task/7/stat", "task/7/schedstat"):
        (tmp_path / "proc/7" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "proc/7" / name).write_text(text)
    tasks = TaskSource(HostRoot(tmp_path))
    found = tasks.counters(7), tasks.scheduler_times(Task(7, 7)), read_socket_counters(HostRoot(tmp_path), 7)
    assert found == (None, None, None)


def test_a_full_listen_queue_shows_in_the_kernels_counters():
    before = read_socket_counters(HostRoot(), os.getpid())
    with ExitStack() as sockets:
        server = sockets.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1))
        for _ in range(8):
            client = sockets.enter_context(socket.socket())
            client.setblocking(False)
            client.connect_ex(server.getsockname())
        after = read_socket_counters(HostRoot(), os.getpid())
    assert after.listen_overflows > before.listen_overflows
    assert after.sent_segments > before.sent_segments
