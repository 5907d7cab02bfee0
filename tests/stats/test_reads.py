"""Which files a pass reads, and that nothing is missed by leaving the others alone."""

import errno
import os
import resource
from collections import Counter

import pytest

from nodeagent.sources.cgroup.hierarchy import SHORT_BYTES
from nodeagent.sources.cgroup.kept import MOST_KEPT, KeptFile, KeptFiles, descriptor_budget
from nodeagent.stats.turns import ACTIVITY_EVERY_S, FULL_READ_EVERY_S, QUIET_EVERY_S
from tests.support.node_tree import PSI, NodeTree, net_dev
from tests.support.waiting import wait_for

NO_PRESSURE = "some avg10=0.00 avg60=0.00 avg300=0.00 total=5\n"
IO = "254:0 rbytes=8192 wbytes=9999 rios=2 wios=2 dbytes=0\n"


class Reads:
    """Counts what is opened, listed and read below a directory, by path."""

    def __init__(self, monkeypatch, root):
        self.opened, self.read, self._root = Counter(), Counter(), str(root)
        for name in ("open", "scandir"):
            monkeypatch.setattr(os, name, self._counting(getattr(os, name), self.opened, str))
        for name in ("read", "pread"):
            path_of = lambda fd: os.readlink(f"/proc/self/fd/{fd}")  # noqa: E731
            monkeypatch.setattr(os, name, self._counting(getattr(os, name), self.read, path_of))

    def _counting(self, function, counts, path_of):
        def call(target, *arguments, **options):
            if (path := path_of(target)).startswith(self._root):
                counts[path] += 1
            return function(target, *arguments, **options)

        return call

    def names_read(self, cgroup_path):
        return {os.path.basename(path) for path in self.read if os.path.dirname(path).endswith(cgroup_path)}


def open_below(directory):
    """Returns the files below a directory that this process has open."""
    paths = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    return [path for path in paths if path.startswith(str(directory))]


@pytest.fixture
def web(tree, api_server):
    pod = tree.add_pod("web", uid="00000000-0000-0000-0000-000000000002")
    api_server.put("pods", pod.manifest())
    tree.cgroup_file(pod.path, "pids.current").write_text("2\n")
    for path in tree.root.rglob("*.pressure"):
        path.write_text(NO_PRESSURE)
    return pod


@pytest.fixture
def app(web):
    return web.members["app"].path


@pytest.fixture
def agent(web, api_server, stepped):
    """Its pod is idle, and has just been read in full."""
    return stepped(kubeconfig=api_server.kubeconfig).step(20).step(FULL_READ_EVERY_S).step(0.001)


@pytest.fixture
def work(tree, web, app):
    """Moves the CPU counters of the pod and its container."""
    ticks = iter(range(4, 10**6))

    def move():
        cpu_ns = next(ticks) * 10**9
        for path in (web.path, app):
            name, text = ("cpu.stat", f"usage_usec {cpu_ns // 1000}\nuser_usec 1\nsystem_usec 1\n")
            if tree.version == 1:
                name, text = "cpuacct.usage", f"{cpu_ns}\n"
            tree.cgroup_file(path, name).write_text(text)

    return move


@pytest.mark.parametrize(
    ("tree", "counters", "of_work"),
    [
        (2, {"cpu.stat", "memory.current"}, set()),
        (1, {"cpuacct.usage", "memory.usage_in_bytes"}, {"cpuacct.stat"}),
    ],
    indirect=["tree"],
)
def test_a_pass_reads_few_files_of_a_pod_and_opens_none(
    tree, web, app, agent, work, monkeypatch, counters, of_work
):
    work()
    agent.step(0.001)
    work()
    reads = Reads(monkeypatch, tree.path("/sys/fs/cgroup"))
    container = agent.step(0.001).container()
    assert reads.names_read(web.members[""].path) == set()
    assert reads.names_read(app) == counters | of_work
    assert reads.names_read(web.path) == counters | of_work | {"memory.stat"}
    assert [path for path in reads.opened if web.path in path or path.endswith("burstable.slice")] == []
    assert container["cpu"]["usageCoreNanoSeconds"] == 5 * 10**9


@pytest.mark.parametrize("tree", [1], indirect=True)
def test_the_cpu_modes_are_read_after_a_tick_of_work_and_when_it_stops(tree, app, agent):
    def user_ticks_after(cpu_ms, user_ticks):
        tree.cgroup_file(app, "cpuacct.usage").write_text(f"{cpu_ms * 10**6}\n")
        tree.cgroup_file(app, "cpuacct.stat").write_text(f"user {user_ticks}\nsystem 4\n")
        return agent.step(0.001).frame.sampler.latest().cgroups[app].activity.cpu_user_ns // 10**7

    steps = [(5000, 7), (5009, 8), (5010, 9), (5011, 10), (5011, 10)]
    assert [user_ticks_after(*step) for step in steps] == [7, 7, 9, 9, 10]


def test_a_sandbox_that_starts_to_work_is_followed_with_its_true_rate(tree, web, agent):
    def sandbox():
        return agent.step(5).frame.sampler.latest().pods[0].sandbox.cgroup

    before_ns = sandbox().cpu_usage_ns
    tree.set_cgroup(web.members[""].path, cpu_ns=before_ns + 20 * 10**9, pids=[web.members[""].pid])
    assert [sandbox().cpu_nano_cores for _ in range(3)] == [0, 0, pytest.approx(10**9, rel=0.001)]
    tree.set_cgroup(web.members[""].path, cpu_ns=before_ns + 21 * 10**9, pids=[web.members[""].pid])
    assert sandbox().cpu_usage_ns == before_ns + 21 * 10**9


def test_memory_that_is_reclaimed_from_an_idle_sandbox_shows_within_its_period(tree, web, agent):
    tree.cgroup_file(web.members[""].path, "memory.current").write_text("2000\n")
    sandbox = agent.step(ACTIVITY_EVERY_S).frame.sampler.latest().pods[0].sandbox
    assert sandbox.cgroup.memory.usage_bytes == 2000


def test_an_idle_container_is_dated_by_the_read_that_found_it_unchanged(agent):
    assert agent.step().container()["memory"]["time"] == agent.summary()["time"]


def test_slow_figures_are_read_at_their_periods(tree, web, app, agent, work, monkeypatch):
    sandbox = web.members[""].path
    for path in (app, sandbox):
        tree.cgroup_file(path, "memory.peak").write_text("5000\n")
    reads = Reads(monkeypatch, tree.path("/sys/fs/cgroup"))
    for _ in range(2 * FULL_READ_EVERY_S // 5):
        work()
        agent.step(5)

    def period_s(path, name):
        return 2 * FULL_READ_EVERY_S / reads.read[str(tree.cgroup_file(path, name))]

    expected_s = {
        5: [(app, "cpu.stat"), (web.path, "memory.stat")],
        QUIET_EVERY_S: [(sandbox, "cpu.stat"), (web.path, "io.pressure")],
        ACTIVITY_EVERY_S: [(app, "memory.peak"), (sandbox, "memory.current")],
        FULL_READ_EVERY_S: [(app, "memory.max"), (app, "memory.swap.current"), (sandbox, "memory.peak")],
    }
    for every_s, files in expected_s.items():
        for file in files:  # a full read may take a file twice
            assert 0.85 * every_s <= period_s(*file) <= every_s, file


def test_a_new_container_shows_at_once(tree, web, agent):
    tree.add_container(web, "late")
    assert agent.step().container(name="late")


def test_memory_that_is_reclaimed_from_an_idle_container_shows_at_once(tree, app, agent):
    tree.cgroup_file(app, "memory.current").write_text("2000\n")
    assert agent.step().container()["memory"]["usageBytes"] == 2000


@pytest.mark.parametrize(
    ("name", "text", "figure", "expected"),
    [
        ("memory.stat", "inactive_file 96\n", lambda cgroup: cgroup.memory.inactive_file_bytes, 96),
        ("memory.swap.current", "96\n", lambda cgroup: cgroup.memory.swap_bytes, 96),
        ("memory.pressure", PSI, lambda cgroup: cgroup.memory_psi.some.avg10, 1.5),
        ("memory.events", "oom_kill 3\n", lambda cgroup: cgroup.activity.oom_kills, 3),
    ],
)
def test_what_moves_in_memory_shows_at_once(tree, web, app, agent, name, text, figure, expected):
    for path in (tree.kubepods, web.path, app):
        tree.cgroup_file(path, name).write_text(text)
    cgroups = agent.step(0.001).frame.sampler.latest().cgroups
    assert figure(cgroups[web.path]) == figure(cgroups[app]) == expected


@pytest.mark.parametrize(
    ("name", "form", "figure"),
    [
        ("io.stat", IO.replace("9999", "{}"), lambda cgroup: cgroup.io[0].write_bytes),
        ("io.pressure", NO_PRESSURE.replace("=5", "={}"), lambda cgroup: cgroup.io_psi.some.total_us),
    ],
)
def test_io_shows_within_its_period_and_then_in_every_pass(tree, web, app, agent, name, form, figure):
    for value, after_s in ((70, QUIET_EVERY_S), (80, 0.001), (90, 0.001)):
        for path in (web.path, app):
            tree.cgroup_file(path, name).write_text(form.format(value))
        cgroups = agent.step(after_s).frame.sampler.latest().cgroups
        assert figure(cgroups[web.path]) == figure(cgroups[app]) == value


def test_a_file_that_outgrows_its_buffer_is_read_whole(tree, web, app, agent):
    last_line = "inactive_file {}\n".format
    for size_bytes in (100, SHORT_BYTES - 1, SHORT_BYTES, SHORT_BYTES + 1, 2048, 2049, 9000):
        for path in (web.path, app):
            text = last_line(size_bytes).rjust(size_bytes, "\n")
            tree.cgroup_file(path, "memory.stat").write_text(text)
        cgroups = agent.step(0.001).frame.sampler.latest().cgroups
        assert [cgroups[path].memory.inactive_file_bytes for path in (web.path, app)] == [size_bytes] * 2


@pytest.mark.parametrize("devices", [20, 1000])
def test_every_device_of_a_long_io_stat_is_read(tree, web, app, agent, devices):
    for path in (web.path, app):
        text = "".join(IO.replace("254:0", f"254:{minor}") for minor in range(devices))
        tree.cgroup_file(path, "io.stat").write_text(text)
    assert len(agent.step(QUIET_EVERY_S).frame.sampler.latest().cgroups[app].io) == devices


def test_every_pod_of_several_batches_is_fresh_and_in_order_of_name(tree, stepped):
    pods = [tree.add_pod(f"pod-{number}") for number in range(70)]
    agent = stepped().step(20)
    for step in range(4, 9):
        if step == 6:
            pods.append(tree.add_pod("a-late-one"))
        for pod in pods:
            app = pod.members["app"]
            tree.set_cgroup(app.path, cpu_ns=step * 10**9 + app.pid * 1000, pids=[app.pid])
        found = agent.step().frame.sampler.latest().pods
        assert [(pod.name, pod.containers[0].cgroup.cpu_usage_ns) for pod in found] == sorted(
            (pod.name, step * 10**9 + pod.members["app"].pid * 1000) for pod in pods
        )


def test_cpu_pressure_shows_within_its_period(tree, app, agent, work):
    tree.cgroup_file(app, "cpu.pressure").write_text(PSI)
    work()
    assert agent.step(QUIET_EVERY_S).container()["cpu"]["psi"]["some"]["avg10"] == 1.5


@pytest.mark.parametrize("tree", [1], indirect=True)
def test_an_oom_kill_under_a_limit_shows_at_once_on_v1(tree, app, agent, work):
    tree.set_cgroup(app, limit=1 << 20)
    agent.step(FULL_READ_EVERY_S)
    for kills in (0, 0, 1):
        tree.cgroup_file(app, "memory.oom_control").write_text(f"oom_kill {kills}\n")
        work()
        assert agent.step(1).frame.sampler.latest().cgroups[app].activity.oom_kills == kills


def test_a_container_whose_pressure_is_still_falling_is_read(tree, app, agent):
    tree.cgroup_file(app, "cpu.pressure").write_text(PSI)
    agent.step(FULL_READ_EVERY_S).step().step()
    tree.cgroup_file(app, "cpu.pressure").write_text(PSI.replace("1.50", "1.25"))
    assert agent.step().container()["cpu"]["psi"]["some"]["avg10"] == 1.25


def test_the_peak_is_never_below_the_usage(tree, app, agent):
    tree.cgroup_file(app, "memory.peak").write_text("5000\n")
    agent.step(FULL_READ_EVERY_S)
    tree.cgroup_file(app, "memory.current").write_text("8000\n")
    assert agent.step().frame.sampler.latest().cgroups[app].activity.memory_peak_bytes == 8000


@pytest.mark.parametrize(("pods_tasks", "steps_s"), [("1\n", [QUIET_EVERY_S]), ("2\n", [1, 1])])
def test_a_container_that_exits_and_keeps_its_cgroup_leaves(tree, web, app, agent, work, pods_tasks, steps_s):
    tree.cgroup_file(app, "cgroup.procs").write_text("")
    tree.cgroup_file(web.path, "pids.current").write_text(pods_tasks)
    work()
    for step_s in steps_s:
        agent.step(step_s)
    assert agent.pods()["web"]["containers"] == []


def test_a_pass_that_fails_halfway_costs_the_next_one_nothing(tree, web, app, agent, monkeypatch):
    sidecar = tree.add_container(web, "sidecar")
    agent.step(20).step(20).step(FULL_READ_EVERY_S).step(0.001)
    tree.remove_cgroup(sidecar.path)
    for path in (web.path, app):
        tree.cgroup_file(path, "io.stat").write_text(IO)

    def run_short(path, *arguments, real=os.open, **options):
        if str(path).endswith(f"{app}/io.stat"):
            raise OSError(errno.EMFILE, "Too many open files")
        return real(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", run_short)
        agent.frame.sampler.sample()
    assert agent.state("sampler") == "failing"
    [container] = agent.step(0.001).frame.sampler.latest().pods[0].containers
    assert (container.name, container.cgroup.io[0].write_bytes) == ("app", 9999)


def test_a_resize_shows_as_soon_as_the_api_tells_of_it(tree, web, app, api_server, agent):
    tree.set_cgroup(app, limit=1 << 20)
    api_server.put("pods", web.manifest(status={"observedGeneration": 2}))
    wait_for(lambda: "observedGeneration" in agent.frame.cluster.view().pods[web.uid].status)
    assert agent.step().container()["memory"]["availableBytes"] == (1 << 20) - 3072


def test_a_copy_whose_files_are_replaced_is_followed(tree, app, agent):
    tree.cgroup_file(app, "cpu.stat").unlink()
    tree.set_cgroup(app, cpu_ns=7 * 10**9)
    assert agent.step().container()["cpu"]["usageCoreNanoSeconds"] == 7 * 10**9


def test_no_descriptor_or_watch_outlives_its_pod(tree, web, agent):
    def watches():
        with open(f"/proc/self/fdinfo/{agent.frame.collector.lifetimes.inventory.watch.fileno()}") as info:
            return info.read().count("inotify wd:")

    def kept_open():
        return [path for path in open_below(tree.root) if any(pod.path in path for pod in pods)]

    before = watches()
    pods = [tree.add_pod(f"job-{number}") for number in range(5)]
    agent.step(0.001)
    assert watches() == before + 5 and kept_open()
    for pod in pods:
        tree.remove_cgroup(pod.path)
    agent.step(0.001)
    assert (watches(), kept_open()) == (before, [])


@pytest.fixture
def tree(host_root, request):
    return NodeTree(host_root, getattr(request, "param", 2))


@pytest.fixture
def descriptor_limit():
    """Gives a function that lowers this process's limit until the test ends."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    yield lambda limit: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, before[1]))
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize(("limit", "budget"), [(256, 0), (1024, 0), (2048, 896), (1 << 20, MOST_KEPT)])
def test_seven_eighths_of_the_limit_beyond_1024_may_be_kept(monkeypatch, limit, budget):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limit, limit))
    assert descriptor_budget() == budget


def test_a_file_of_every_pass_takes_the_room_of_one_that_is_seldom_read(tree, agent):
    files = KeptFiles(agent.frame.collector.hierarchy, budget=2)
    for name in ("seldom", "first", "second", "third"):
        tree.write(f"/kept/{name}", name)
    directory = tree.path("/kept")
    seldom = KeptFile(files, f"{directory}/", "seldom", is_seldom_read=True)
    first, second, third = (KeptFile(files, f"{directory}/", name) for name in ("first", "second", "third"))

    def open_after(*to_read):
        assert all(file.read() for file in to_read)
        return {os.path.basename(path) for path in open_below(directory)}

    assert open_after(seldom, first) == {"seldom", "first"}
    assert open_after(second, third, seldom) == {"first", "second"}
    first.close()
    assert open_after(seldom) == {"seldom", "second"}
    seldom.close()
    second.close()
    assert open_after() == set()


# So many pods have more files than that. The largest node takes minutes to make, so `make e2e-slow` runs it.
@pytest.mark.parametrize(
    "count", [150, pytest.param(1100, marks=[pytest.mark.e2e, pytest.mark.slow, pytest.mark.timeout(900)])]
)
def test_the_answers_are_whole_with_a_limit_of_1024_descriptors(tree, stepped, descriptor_limit, count):
    pods = [tree.add_pod(f"pod-{number}") for number in range(count)]
    descriptor_limit(1024)
    agent = stepped().step(20)
    tree.set_cgroup(pods[-1].members["app"].path, cpu_ns=6 * 10**9)
    found = agent.step().pods()
    assert sum(len(pod["containers"]) for pod in found.values() if pod["network"] and pod["memory"]) == count
    assert found[pods[-1].name]["containers"][0]["cpu"]["usageNanoCores"] == 10**9
    assert open_below(tree.path("/sys")) == []


@pytest.fixture
def agent_of_a_kernel(tree, web, api_server, stepped, monkeypatch):
    """Like `agent`, but it takes the tree for the kernel's, in which a pod's memory includes its members'."""
    monkeypatch.setattr(
        os,
        "statvfs",
        lambda path, real=os.statvfs: _without_blocks(real(path), "/sys/fs/cgroup" in str(path)),
    )
    return stepped(kubeconfig=api_server.kubeconfig).step(20).step(FULL_READ_EVERY_S).step(0.001)


def _without_blocks(space, is_cgroup):
    return os.statvfs_result((*space[:2], 0, *space[3:])) if is_cgroup else space


@pytest.mark.parametrize(
    ("tree", "cpu", "usage"),
    [(2, "cpu.stat", "memory.current"), (1, "cpuacct.usage", "memory.usage_in_bytes")],
    indirect=["tree"],
)
def test_a_containers_memory_is_read_only_when_its_pods_has_moved(
    tree, web, app, agent_of_a_kernel, monkeypatch, cpu, usage
):
    reads = Reads(monkeypatch, tree.path("/sys/fs/cgroup"))
    agent_of_a_kernel.step(0.001)
    assert reads.names_read(app) == {cpu}
    assert {count for path, count in reads.read.items() if web.path in path} == {1}
    for path in (web.path, app):
        tree.cgroup_file(path, usage).write_text("2000\n")
    assert agent_of_a_kernel.step(0.001).container()["memory"]["usageBytes"] == 2000
    tree.cgroup_file(app, usage).write_text("1900\n")  # as if that had lasted only while it was read
    assert agent_of_a_kernel.step(0.001).container()["memory"]["usageBytes"] == 1900


@pytest.mark.parametrize("tree", [1], indirect=True)
def test_oom_kills_without_a_limit_are_read_in_turn_after_memory_has_moved(
    tree, web, app, agent_of_a_kernel, work, monkeypatch
):
    def kills_after(seconds):
        work()
        return agent_of_a_kernel.step(seconds).frame.sampler.latest().cgroups[app].activity.oom_kills

    reads = Reads(monkeypatch, tree.path("/sys/fs/cgroup"))
    assert kills_after(ACTIVITY_EVERY_S) == 0
    assert "memory.oom_control" not in reads.names_read(app)
    tree.cgroup_file(app, "memory.oom_control").write_text("oom_kill 1\n")
    for path in (web.path, app):
        tree.cgroup_file(path, "memory.usage_in_bytes").write_text("2000\n")
    kills_after(0.001)
    assert kills_after(ACTIVITY_EVERY_S) == 1


def test_a_pods_network_is_read_once_in_a_pass_and_never_kept_open(tree, web, agent, monkeypatch):
    path = f"/proc/{web.members[''].pid}/net/dev"
    tree.write(path, net_dev(eth0=900))
    reads = Reads(monkeypatch, tree.path("/proc"))
    assert agent.step(0.001).pods()["web"]["network"]["rxBytes"] == 900
    assert (reads.read[str(tree.path(path))], open_below(tree.path("/proc"))) == (1, [])
