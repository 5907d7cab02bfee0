"""The two sets of families on /metrics/cadvisor, on cgroup v1 and v2."""

import os
import shutil

import pytest

from nodeagent.stats import descriptors
from nodeagent.stats.details import BUSY_EVERY_S, IDLE_EVERY_S, MACHINE_EVERY_S
from nodeagent.stats.turns import FULL_READ_EVERY_S
from tests.support.cadvisor_files import add_cgroup_files, add_machine_files, add_process_files, set_threads
from tests.support.node_tree import MEMORY_TOTAL_BYTES, NodeTree

ROUTE = "/metrics/cadvisor"
OWNER_LABELS = {"container", "id", "image", "name", "namespace", "pod"}
COSTLY_FILES = ("/fd", "/limits", "/pids.max", "/memory.min", "/memory.soft_limit_in_bytes")
SLOW_FILES = ("/pids.current", "/memory.failcnt", "/cpuinfo", "/machine-id")


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def tree(request, host_root):
    made = NodeTree(host_root, version=request.param)
    add_machine_files(made)
    return made


@pytest.fixture
def pod(tree):
    made = tree.add_pod("web")
    add_cgroup_files(tree, made.path)
    add_cgroup_files(tree, made.members["app"].path, reserved_bytes=4096)
    add_process_files(tree, made.members["app"].pid)
    return made


@pytest.fixture
def app(pod):
    return pod.members["app"]


@pytest.fixture
def opened(monkeypatch):
    """Lists the paths that this process opens or scans from now on."""
    paths = []

    def recording(function):
        def record(path, *arguments, **options):
            paths.append("" if isinstance(path, int) else os.fsdecode(path))
            return function(path, *arguments, **options)

        return record

    monkeypatch.setattr(os, "open", recording(os.open))
    monkeypatch.setattr(os, "scandir", recording(os.scandir))
    return paths


def row(agent, path):
    """Returns a cgroup's values by short name, followed by the values of any further labels."""
    return {
        " ".join(
            [name.removeprefix("container_"), *(v for k, v in labels.items() if k not in OWNER_LABELS)]
        ): n
        for name, samples in agent.series(ROUTE).items()
        for labels, n in samples
        if labels.get("id") == path
    }


def test_the_common_set_of_a_container(tree, app, clock, stepped):
    is_v1 = tree.version == 1
    expected = {
        "cpu_user_seconds_total": 0.06 if is_v1 else 0.0006,
        "cpu_system_seconds_total": 0.04 if is_v1 else 0.0004,
        "last_seen": int(clock.wall),
        "memory_failcnt_total": 7 if is_v1 else 0,  # the parser adds _total to a counter's name
        "memory_max_usage_bytes": 8192,
        "oom_events_total": 0,
        "processes": 1,
        "spec_cpu_shares": 2,
        "threads": 5,
    }
    found = row(stepped(), app.path)
    assert {name: found.get(name) for name in expected} == expected


def test_what_the_full_set_adds_to_a_container(tree, app, stepped):
    common, full = row(stepped(), app.path), row(stepped(cadvisor_metrics="all"), app.path)
    expected = {
        "cpu_load_average_10s": 0,
        "cpu_load_d_average_10s": 0,
        "file_descriptors": 3,
        "sockets": 1,
        "ulimits_soft max_open_files": 1024,
        "threads_max": 0,
        "memory_kernel_usage": 256 if tree.version == 1 else 0,
        "memory_mapped_file": 128,
        "memory_total_active_file_bytes": 512,
        "memory_total_inactive_file_bytes": 1024,
        "spec_memory_reservation_limit_bytes": 4096,
        "spec_memory_swap_limit_bytes": 0,
    }
    for scope in ("container", "hierarchy"):
        expected |= {
            f"memory_failures_total pgfault {scope}": 30,
            f"memory_failures_total pgmajfault {scope}": 3,
        }
    for state in ("iowaiting", "running", "sleeping", "stopped", "uninterruptible"):
        expected[f"tasks_state {state}"] = 0
    if tree.version == 2:
        expected["blkio_device_usage_total /dev/vda 254 0 Read"] = 8192
        expected["blkio_device_usage_total /dev/vda 254 0 Write"] = 4096
    assert {name: full[name] for name in full.keys() - common.keys() if "fs_" not in name} == expected


def test_a_pods_cgroup_has_threads_but_no_processes_of_its_own(tree, pod, stepped):
    set_threads(tree, pod.path, 6, most=100)
    found = row(stepped(cadvisor_metrics="all"), pod.path)
    expected = {"processes": 0, "file_descriptors": 0, "sockets": 0, "threads": 6, "threads_max": 100}
    expected |= {"spec_memory_reservation_limit_bytes": 0, "ulimits_soft max_open_files": None}
    assert {name: found.get(name) for name in expected} == expected


def test_a_figure_without_its_file_is_left_out(tree, stepped):
    pod = tree.add_pod("plain")
    found = row(stepped(cadvisor_metrics="all"), pod.path)
    unknown = {"processes", "threads", "threads_max", "file_descriptors", "sockets", "memory_max_usage_bytes"}
    unknown |= {"spec_memory_reservation_limit_bytes", "memory_total_active_file_bytes"}
    assert "memory_rss" in found
    assert not unknown & found.keys()


@pytest.mark.parametrize(("families", "reads_them"), [("common", False), ("all", True)])
def test_only_the_full_set_reads_the_costly_files(families, reads_them, app, opened, stepped):
    stepped(cadvisor_metrics=families).step(IDLE_EVERY_S).get(ROUTE)
    names = {os.path.basename(path) for path in opened if path.endswith(COSTLY_FILES)}
    assert len(names) == (4 if reads_them else 0), names


def test_neither_a_scrape_nor_an_ordinary_pass_reads_the_slow_files(tree, app, opened, stepped):
    agent = stepped(cadvisor_metrics="all").step(IDLE_EVERY_S)
    tree.set_cgroup(app.path, cpu_ns=2 * 10**9)
    opened.clear()
    assert "container_threads" in agent.step().series(ROUTE)
    assert not [path for path in opened if path.endswith(SLOW_FILES + COSTLY_FILES[1:])]


@pytest.mark.parametrize(("cpu_ns", "period_s"), [(2 * 10**9, BUSY_EVERY_S), (10**9, IDLE_EVERY_S)])
def test_threads_are_read_again_after_their_period(cpu_ns, period_s, tree, app, clock, stepped):
    agent = stepped().step(IDLE_EVERY_S)
    read_at_ms = int(clock.wall * 1000)
    tree.set_cgroup(app.path, cpu_ns=cpu_ns)
    set_threads(tree, app.path, 9)
    lines = agent.step(period_s - 1).get(ROUTE).text.splitlines()
    (line,) = [line for line in lines if line.startswith('container_threads{container="app"')]
    assert line.endswith(f" 5 {read_at_ms}")
    assert row(agent.step(1), app.path)["threads"] == 9


def test_an_oom_kill_counts_only_where_its_victim_ran(tree, pod, app, stepped):
    if tree.version == 2:
        for path in (pod.path, app.path):
            tree.cgroup_file(path, "memory.events").write_text("oom 1\noom_kill 3\noom_group_kill 1\n")
    else:
        tree.cgroup_file(app.path, "memory.oom_control").write_text("oom_kill 1\n")
    agent = stepped()
    assert [row(agent, path)["oom_events_total"] for path in (pod.path, app.path)] == [0, 1]


@pytest.mark.parametrize(("mtime_s", "expected_s"), [(1700000178.5, 1700000178), (1700009000, 1700000101)])
def test_the_start_time_is_the_cgroups_unless_that_is_late(mtime_s, expected_s, tree, pod, runtime, stepped):
    runtime.add(pod)
    path = pod.members["app"].path
    os.utime(tree.cgroup_file(path, "memory.stat").parent, (mtime_s, mtime_s))
    assert row(stepped(), path)["start_time_seconds"] == expected_s


def test_a_large_count_of_descriptors_is_spread_over_passes(tree, app, monkeypatch, stepped):
    monkeypatch.setattr(descriptors, "MOST_READS_PER_PASS", 10)
    tree.set_cgroup(app.path, pids=[app.pid, 7, 8])  # the last one has exited
    add_process_files(tree, 7, files=0, sockets=20)
    agent = stepped(cadvisor_metrics="all")
    assert "sockets" not in row(agent.step(0), app.path)
    found = row(agent.step(0), app.path)
    assert (found["processes"], found["file_descriptors"], found["sockets"]) == (3, 23, 21)


def test_descriptors_that_cannot_be_read_are_left_out_and_reported(tree, app, stepped):
    agent = stepped(cadvisor_metrics="all")
    fault = tree.path(f"/proc/{app.pid}/fd/9")
    fault.touch()  # readlink refuses it, as it does every descriptor without CAP_SYS_PTRACE
    assert not {"file_descriptors", "sockets"} & row(agent.step(IDLE_EVERY_S), app.path).keys()
    assert f"/proc/{app.pid}/fd/9" in agent.frame.health.source("cadvisor_metrics").report().detail
    assert agent.state("cadvisor_metrics") == "failing"
    fault.unlink()
    assert row(agent.step(IDLE_EVERY_S), app.path)["sockets"] == 1
    assert agent.state("cadvisor_metrics") == "ok"


def test_processes_outside_the_agents_namespace_have_no_count_of_descriptors(tree, app, stepped):
    tree.set_cgroup(app.path, pids=[0, 0])
    found = row(stepped(cadvisor_metrics="all"), app.path)
    assert (found["processes"], found.get("file_descriptors")) == (2, None)


def test_the_root_has_unlimited_open_files_as_minus_one(tree, stepped):
    add_process_files(tree, 1, soft_limit="unlimited")
    assert row(stepped(cadvisor_metrics="all"), "/")["ulimits_soft max_open_files"] == -1


def test_the_root_has_the_counters_of_disks_with_a_filesystem(tree, pod, stepped):
    tree.write(
        "/proc/diskstats",
        " 254 0 vda 10 3 80 1500 20 4 160 2500 2 500 4000\n 7 0 loop0 1 0 8 1 0 0 0 0 0 1 1\n",
    )
    found = row(stepped().measure_disks(), "/")
    is_v1 = tree.version == 1  # on v2 the root cgroup has counted the same disk
    expected = {
        "reads_total": 10 if is_v1 else 2,
        "writes_total": 20 if is_v1 else 1,
        "reads_merged_total": 3,
        "writes_merged_total": 4,
        "sector_reads_total": 80,
        "sector_writes_total": 160,
        "read_seconds_total": 1.5,
        "write_seconds_total": 2.5,
        "io_current": 2,
        "io_time_seconds_total": 0.5,
        "io_time_weighted_seconds_total": 4,
    }
    assert {name: found.get(f"fs_{name} /dev/vda") for name in expected} == expected
    assert not [name for name in found if "loop0" in name]


def test_the_machine(tree, stepped):
    series = stepped(cadvisor_metrics="all").series(ROUTE)
    identity = {"boot_id": "boot", "machine_id": "machine", "system_uuid": "uuid"}
    assert {name: samples for name, samples in series.items() if name.startswith("machine_")} == {
        "machine_cpu_cores": [(identity, 2)],
        "machine_cpu_physical_cores": [(identity, 2)],
        "machine_cpu_sockets": [(identity, 1)],
        "machine_memory_bytes": [(identity, MEMORY_TOTAL_BYTES)],
        "machine_swap_bytes": [(identity, 4 << 20)],
        "machine_scrape_error": [({}, 0)],
    }
    assert series["container_scrape_error"] == [({}, 0)]
    ((versions, _),) = series["cadvisor_version_info"]
    assert (versions["kernelVersion"], versions["osVersion"]) == ("6.1.0", "Some Linux 1")


def test_an_arm_machine_without_dmi(tree, stepped):
    agent = stepped()
    tree.write("/proc/cpuinfo", "processor\t: 0\nBogoMIPS\t: 50.00\n")
    shutil.rmtree(tree.path("/sys/class/dmi"))
    for cpu, (socket_id, core_id) in enumerate([(0, 0), (0, 0), (0, 1), (1, 0)]):
        tree.write(f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id", f"{socket_id}\n")
        tree.write(f"/sys/devices/system/cpu/cpu{cpu}/topology/core_id", f"{core_id}\n")
    series = agent.step(MACHINE_EVERY_S).series(ROUTE)
    identity = {"boot_id": "boot", "machine_id": "machine", "system_uuid": "machine"}
    assert series["machine_cpu_physical_cores"] == [(identity, 3)]
    assert series["machine_cpu_sockets"] == [(identity, 2)]


def test_the_scrape_errors_say_when_the_node_cannot_be_read(tree, stepped):
    tree.path("/proc/meminfo").unlink()
    tree.cgroup_file("/", "cpu.stat" if tree.version == 2 else "cpuacct.usage").unlink()
    series = stepped().series(ROUTE)
    assert series["machine_scrape_error"] == series["container_scrape_error"] == [({}, 1)]
    assert "machine_memory_bytes" not in series


def test_a_scrape_shows_the_limits_and_containers_that_changed_since_the_last(tree, pod, app, stepped):
    agent = stepped()
    assert row(agent, app.path)["spec_memory_limit_bytes"] == 0
    tree.set_cgroup(app.path, limit=1 << 20)
    assert row(agent.step(FULL_READ_EVERY_S), app.path)["spec_memory_limit_bytes"] == 1 << 20
    tree.add_container(pod, "late")
    rows = agent.step().series(ROUTE)["container_start_time_seconds"]
    assert {labels["container"] for labels, _ in rows} == {"", "app", "late"}
