import pytest
from msgspec.structs import replace

from nodeagent.features.why.case import SocketSpan
from nodeagent.features.why.look import CpuWait, Waiter
from nodeagent.features.why.model import Process
from nodeagent.model.runtime import ContainerState, RuntimeContainer
from nodeagent.model.storage import DiskOwner
from nodeagent.model.times import format_time
from nodeagent.sources.socket_counters import SocketCounters
from tests.support.why_cases import MIB, START_S, api_pod, look, verdict

HOG = {"cores": 1.8, "io_bytes": 50 * MIB}
LIMIT = 512 * MIB


def causes(**pod):
    return [finding.cause for finding in verdict(**pod).findings]


def said(**pod):
    first = verdict(**pod).findings[0]
    return " ".join([f"{first.cause}:", first.summary, *first.evidence, first.remedy])


def unchecked(**pod):
    return {subject: each.reason for each in verdict(**pod).unchecked for subject in each.subjects}


def owner(used_bytes, kind="emptydir", name="data", **fields):
    return DiskOwner(kind, name, int(used_bytes), 1, device="254:0", **fields)


def ended(at_s, code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": format_time(START_S + at_s)}}


HEALTHY = {
    "idle": {"cores": 0},
    "idle on a busy node": {"cores": 0.001, "cpu_wait": 0.01, "neighbour": HOG},
    "waiting only for its own threads": {"cores": 1.9, "cpu_wait": 0.9},
    "throttled now and then": {"throttled": 0.1},
    "steady at 85%": {"anon": lambda t: 0.85 * LIMIT, "limit": LIMIT},
    "just started up": {"seconds": 30, "anon": lambda t: min(t, 12) * 36 * MIB, "limit": LIMIT},
    "grew, and has stopped": {"seconds": 300, "anon": lambda t: min(t, 230) * MIB, "limit": LIMIT},
    "collecting garbage": {"seconds": 595, "anon": lambda t: (100 + t % 100 * 3) * MIB, "limit": LIMIT},
    "creeping, far from its limit": {"anon": lambda t: 100 * MIB + t * 20_000, "limit": 8 << 30},
    "filling its page cache": {"cache": lambda t: min(t * 5 * MIB, 500 * MIB), "limit": LIMIT},
    "rereading a little": {"cache": lambda t: 500 * MIB, "refaults": 300, "limit": LIMIT},
    "logging": {"owners": lambda t: [owner(t * 300_000, "logs", "app")]},
    "with a large, still volume": {"owners": lambda t: [owner(min(t, 10) * 40 * MIB, limit_bytes=LIMIT)]},
    "being measured": {"owners": lambda t: [owner(t * MIB, partial=True, growth_bytes_per_s=MIB)]},
    "filling a roomy claim": {"owners": lambda t: [owner(t * MIB, "pvc")]},
    "mounting the node's logs": {"owners": lambda t: [owner(t * MIB, "hostpath")]},
    "restarted long ago": {"seconds": 900, "api": api_pod([{"restartCount": 4, "lastState": ended(9, 1)}])},
    "past its init container": {"api": api_pod([{"restartCount": 0, "state": ended(100, 0, "Completed")}])},
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_pod_has_no_finding(name, version):
    assert verdict(**HEALTHY[name], version=version).findings == []


@pytest.mark.parametrize("version", [1, 2])
def test_throttling_is_not_blamed_on_a_busy_neighbour(version):
    pod = {"throttled": 1, "cpu_wait": 0.9, "neighbour": HOG, "version": version}
    assert causes(**pod) == ["cpu_throttled"]
    assert (
        "100% of its CPU periods, and lost 54 s in 60 s. It used 100m, against a CPU limit of 100m"
        in said(**pod)
    )


def test_a_container_that_gets_its_whole_limit_has_lost_nothing_to_neighbours():
    assert causes(throttled=0.85, cpu_wait=3, neighbour=HOG, version=1) == ["cpu_throttled"]


@pytest.mark.parametrize("version", [1, 2])
def test_contention_names_the_neighbours(version):
    text = said(cpu_wait=0.9, neighbour=HOG, version=version)
    assert text.startswith("cpu_contention: Container app waits for 90%")
    assert "batch/hog (1800m), processes outside pods (50m). It requests no CPU." in text


def test_old_samples_a_minute_apart_give_rates_but_a_gap_gives_none():
    assert causes(seconds=610, step_s=61, throttled=1) == ["cpu_throttled"]
    assert "only one sample" in unchecked(seconds=600, step_s=300, throttled=1)["cpu_throttled"]


def test_a_leak_has_its_slope_its_deadline_and_its_process():
    processes = [
        Process(7, "big", "app", 0, anon_bytes=200 * MIB),
        Process(8, "leaky", "app", 0, anon_bytes=120 * MIB),
    ]
    seen = look(processes=processes, anon_growth_bytes={8: MIB // 2})
    text = said(anon=lambda t: (200 + t) * MIB, limit=LIMIT, case={"look": seen})
    assert "grows by 1.0 MiB/s, and will reach the limit of 512.0 MiB in about 3 min" in text
    assert "leaky (pid 8) grows" in text


@pytest.mark.parametrize(
    "anon",
    [
        lambda t: (100 + t / 10 + t % 50) * MIB,  # under a garbage collector
        lambda t: (100 + max(0, t - 1730)) * MIB,  # since a minute ago
    ],
)
def test_a_leak_is_found_under_a_sawtooth_and_when_it_is_new(anon):
    assert causes(seconds=1795, anon=anon, limit=LIMIT) == ["memory_growth"]


def test_growing_files_in_memory_are_not_blamed_on_a_process():
    assert "/dev/shm" in said(tmpfs=lambda t: t * MIB, limit=LIMIT)


@pytest.mark.parametrize("version", [1, 2])
def test_thrashing_is_no_leak_and_outranks_the_waits_that_it_causes(version):
    pod = {
        "cache": lambda t: 500 * MIB,
        "limit": LIMIT,
        "refaults": 20_000,
        "memory_stall": 0.4,
        "io_stall": 1,
    }
    assert causes(**pod, version=version) == ["memory_thrash", "io_wait"][:version]
    assert "at the memory limit of 512.0 MiB" in said(**pod, version=version)
    assert "node that is short of memory" in said(**pod | {"limit": None})


def test_io_wait_names_the_device_and_who_else_loads_it():
    text = said(io_stall=0.6, io_bytes=MIB, neighbour=HOG)
    assert "60% of the time" in text
    assert "vda was busy for 90%" in text
    assert "batch/hog (50.0 MiB/s). Move batch/hog" in text


def test_blocked_tasks_show_io_wait_without_pressure_and_the_past_says_that_it_cannot():
    stuck = Waiter(9, "db", 0.9, "jbd2_log_wait_commit")
    text = said(version=1, case={"look": look(waiters=[stuck], blocked_ratio=0.9)})
    assert "db (pid 9) was blocked for 90%, in the kernel's jbd2_log_wait_commit" in text
    assert unchecked(version=1).keys() == {"io_wait", "network_loss", "processes"}
    assert unchecked(version=1, case={"look": look(cpu_waits={"app": CpuWait(0, 0)})}) == {}


@pytest.mark.parametrize(
    ("kind", "name", "size_limit", "limits", "outcome"),
    [
        ("emptydir", "data", 420 * MIB, {}, "5 min, the pod is evicted for its sizeLimit of 420.0 MiB"),
        ("rootfs", "app", None, {"ephemeral-storage": "720Mi"}, "10 min, the pod is evicted for its ephem"),
        ("rootfs", "app", None, {}, "28 h, / is full"),
    ],
)
def test_disk_growth_has_the_path_and_the_nearest_limit(kind, name, size_limit, limits, outcome):
    def owners(t):
        grower = owner(t * MIB, kind, name, limit_bytes=size_limit, culprit_path="/data/dump")
        return [owner(400 * MIB, "pvc", "still"), grower]

    text = said(owners=owners, api=api_pod(limits=limits))
    assert text.startswith("disk_growth: Files grow by 1.0 MiB/s")
    assert outcome in text
    assert "/data/dump" in text


def test_logs_count_only_if_the_limit_comes_before_their_rotation():
    assert causes(**HEALTHY["logging"], api=api_pod(limits={"ephemeral-storage": "40Mi"})) == ["disk_growth"]
    assert causes(**HEALTHY["logging"], api=api_pod(limits={"ephemeral-storage": "100Mi"})) == []


def test_with_few_samples_the_disks_own_rate_serves_and_memory_is_not_checked():
    pod = {"seconds": 5, "owners": lambda t: [owner(t * MIB, growth_bytes_per_s=MIB)]}
    assert causes(**pod) == ["disk_growth"]
    assert unchecked(**pod)["memory_growth"] == "too few samples"


def test_the_files_that_a_young_pod_has_finished_writing_are_no_growth():
    assert (
        causes(seconds=15, owners=lambda t: [owner(min(t, 10) * 6 * MIB, growth_bytes_per_s=3 * MIB)]) == []
    )


def test_a_measurement_that_is_late_does_not_end_a_growth():
    def owners(t):
        return [replace(owner(min(t, 40) * MIB), time_s=START_S + min(t, 40))]

    assert causes(seconds=55, owners=owners) == ["disk_growth"]


def test_an_eviction_is_not_taken_for_a_crash():
    message = 'Usage of EmptyDir volume "data" exceeds the limit "1Mi".'
    api = api_pod([{"state": ended(119, 137)}], phase="Failed", reason="Evicted", message=message)
    assert causes(api=api) == ["disk_growth"]
    assert message in said(api=api)


@pytest.mark.parametrize(
    ("totals", "text"),
    [
        (SocketCounters(listen_overflows=40), "overflowed 40 times"),
        (SocketCounters(900, 100), "100 of its 1,000 TCP segments (10%)"),
        (SocketCounters(udp_overflows=50), "50 datagrams"),
    ],
)
def test_socket_losses_count_only_while_they_are_recent(totals, text):
    seen = {"look": look(sockets_after=totals)}
    assert text in said(case=seen)
    old = {"seconds": 900, "case": seen | {"sockets": SocketSpan(SocketCounters(), 0.5)}}
    assert causes(**old) == []
    assert text in unchecked(**old)["network_loss"]
    assert text in said(seconds=900, case=seen | {"sockets": SocketSpan(totals, 60)})


def test_drops_are_the_pods_unless_it_shares_the_nodes_network():
    assert "lost 300 packets and passed 6,000" in said(dropped=5)
    assert causes(dropped=5, host_network=True) == []
    assert "hostNetwork" in unchecked(host_network=True)["network_loss"]


@pytest.mark.parametrize(
    ("last", "texts"),
    [
        (ended(100, 137, "OOMKilled"), ["was OOM-killed", "Its memory limit is 64.0 MiB"]),
        (ended(100, 139), ["code 139 (SIGSEGV)", "kubectl logs -n shop web -c app --previous"]),
        (ended(100, 143), ["liveness probe"]),
        (ended(100, 0, "Completed"), ["code 0", "as a Job"]),
    ],
)
def test_a_crash_loop_comes_first_with_its_exit_code(last, texts):
    status = {"restartCount": 5, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last}
    text = said(api=api_pod([status], {"memory": "64Mi"}), throttled=1)
    assert all(
        each in text for each in ["restarting:", "CrashLoopBackOff", "20 s ago", "5 restarts", *texts]
    ), text


def test_an_oom_kill_of_a_child_process_counts_for_ten_minutes():
    assert "lost a process" in said(seconds=900, kills=lambda t: int(t > 400))
    assert causes(seconds=900, kills=lambda t: int(t > 100)) == []


def test_without_the_api_server_restarts_come_from_the_samples_and_the_runtime():
    assert "ended, and was restarted" in said(api=None, run_id=lambda t: str(t > 50))
    killed = RuntimeContainer(
        "x", "", "app", "", ContainerState.EXITED, 0, 0, (START_S + 50) * 10**9, "OOMKilled"
    )
    assert "was OOM-killed" in said(api=None, case={"runtime_runs": [killed]})
    assert "exit codes" in unchecked(api=None)["restarting"]
