"""Made-up samples of one pod, whose figures are functions of the seconds since it started."""

from msgspec.structs import replace

from nodeagent.features.why.case import Case, samples_of
from nodeagent.features.why.look import Look
from nodeagent.features.why.verdict import judge
from nodeagent.model.cgroup import Activity, CgroupSample, DeviceIo, Limits, Memory, Pressure, Psi, Throttling
from nodeagent.model.cluster import ApiPod
from nodeagent.model.network import Interface, Network
from nodeagent.model.snapshot import Container, DiskCounters, Node, Pod, Snapshot
from nodeagent.model.storage import Filesystem, FsStats, PodStorage, Storage
from nodeagent.sources.socket_counters import SocketCounters

START_S = 1_750_000_000
MIB = 1 << 20


def cgroup(
    t, cores=0.1, throttled=0, cpu_wait=0, memory_stall=0, io_stall=0, anon=lambda t: 10 * MIB,
    cache=lambda t: 0, tmpfs=lambda t: 0, refaults=0, limit=None, io_bytes=0, kills=lambda t: 0, version=2,
):  # fmt: skip
    """Shares and rates are plain numbers, and amounts are functions. `throttled` also sets a quota."""

    def psi(ratio):
        return Psi(Pressure(int(ratio * t * 1e6), 0, 0, 0)) if version == 2 else None

    memory = Memory(
        int(anon(t) + cache(t) + tmpfs(t)), int(anon(t)), int(anon(t)), int(cache(t)), int(tmpfs(t)),
        major_page_faults=0, refaults=int(refaults * t),
    )  # fmt: skip
    return CgroupSample(
        "/", 1, START_S, START_S + t, t, int(cores * t * 1e9), None,
        Throttling(10 * t, int(10 * t * throttled), int(throttled * t * 0.9e9)) if throttled else None,
        memory, (DeviceIo(254, 0, 0, int(io_bytes * t), 0, 0),),
        Activity(oom_kills=kills(t), run_queue_wait_ns=int(cpu_wait * t * 1e9) if version == 1 else None),
        Limits(None, 10_000 if throttled else None, 100_000, limit),
        psi(cpu_wait), psi(memory_stall), psi(io_stall),
    )  # fmt: skip


def api_pod(statuses=(), limits=None, **status):
    spec = {"containers": [{"name": "app", "resources": {"limits": limits or {}}}]}
    statuses = [{"name": "app"} | each for each in statuses]
    manifest = {"spec": spec, "status": {"phase": "Running", "containerStatuses": statuses} | status}
    return ApiPod("web", "web", "shop", "web", manifest)


def look(**fields):
    nothing = Look(0.5, [], {}, {}, 0.0, [], SocketCounters(), SocketCounters(), None)
    return nothing._replace(**fields)


def verdict(
    seconds=120, step_s=5, neighbour=None, owners=lambda t: (), dropped=0, run_id=lambda t: "a",
    api=api_pod(), host_network=False, case=None, **figures,  # noqa: B008
):  # fmt: skip
    """Judges shop/web. `figures` and `neighbour` are arguments of `cgroup`, and `case` has fields of Case."""

    def snapshot(t):
        own, other = cgroup(t, **figures), cgroup(t, **neighbour or {"cores": 0})
        eth0 = Interface("eth0", 0, 100 * t, 0, dropped * t, 0, 0, 0, 0)
        container = Container(run_id(t), "app", None, START_S, own)
        network = Network(own.time_s, (eth0,), eth0)
        pods = (
            Pod("web", "shop", "web", "Burstable", START_S, own, (container,), None, network, host_network),
            Pod("other", "batch", "hog", "Burstable", START_S, other),
        )
        root = cgroup(t, cores=figures.get("cores", 0.1) + (neighbour or {}).get("cores", 0) + 0.05)
        disk = DiskCounters("vda", 254, 0, 0, 100 * t, 0, MIB * t, 900 * t)
        free = Filesystem("254:0", "/dev/vda", "ext4", "/", FsStats(available_bytes=100 << 30), ("kubelet",))
        measured = tuple(each if each.time_s else replace(each, time_s=own.time_s) for each in owners(t))
        storage = Storage(pods={"web": PodStorage(owners=measured)}, filesystems=(free,))
        return Snapshot(
            own.time_s, t, Node("node", 0, 2, 64 << 30, root, disks=(disk,)), pods, storage=storage
        )

    snapshots = [snapshot(t) for t in range(0, seconds + 1, step_s)]
    return judge(
        Case(
            "shop", "web", "web", "running", snapshots[-1], samples_of(snapshots, "web"), api,
            lambda since_s: [snapshot(int(since_s - START_S)), snapshots[-1]], "too few samples",
            **{"why_no_look": "it is the past"} | (case or {}),
        )
    )  # fmt: skip
