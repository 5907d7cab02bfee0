"""Made-up Snapshots, and a recorder that writes them only when a test says so."""

import hashlib
import random
import uuid

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from nodeagent.features.history.reader import Recording
from nodeagent.features.history.recorder import Recorder
from nodeagent.features.history.storage.store import Store
from nodeagent.model.cgroup import Activity, CgroupSample, DeviceIo, Limits, Memory, Pressure, Psi, Throttling
from nodeagent.model.cluster import ApiPod, ClusterView
from nodeagent.model.network import Interface, Network
from nodeagent.model.snapshot import Container, Node, Pod, Snapshot
from nodeagent.model.storage import DiskOwner, Filesystem, FsStats, PodStorage, Storage
from nodeagent.telemetry.health import HealthBoard

DAY_S, HOUR_S, MIB, PAGE = 86400, 3600, 2**20, 4096
MIDNIGHT_S = 1_750_032_000.0  # 2025-06-16T00:00:00Z
RESOURCES = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
CONTAINER = {"resources": RESOURCES, "args": ["--password=hunter2"]}


class NoisyCgroup:
    """Moves its CPU, memory, throttling, pressure and I/O by random amounts in every sample."""

    def __init__(self, path, chance):
        self.path, self._chance = path, chance
        self._inode, self._created_s = chance.getrandbits(24), None
        self._usual_cores = chance.lognormvariate(-3, 1.2)
        self._counters = [0] * 14
        self._anon, self._cache, self._peak = chance.randrange(5000, 80_000), chance.randrange(20_000), 0

    def sample(self, time_s, monotonic_s):
        chance = self._chance
        self._created_s = self._created_s or time_s
        cores = self._usual_cores * chance.lognormvariate(0, 0.5)
        rises = [cores * 5e9, 50, 2, 4e7, 3000, 2, 1e5, 5e4, 2e4, 1e4, 10, 40, 10, 40]
        self._counters = [
            old + int(rise * 2 * chance.random()) for old, rise in zip(self._counters, rises, strict=True)
        ]
        cpu_ns, periods, held, held_ns, faults, refaults, *stalls_us, read, written, reads, writes = (
            self._counters
        )
        self._anon = abs(self._anon + chance.randint(-200, 200))
        self._cache = abs(self._cache + chance.randint(-50, 50))
        anon, cache, kernel = self._anon * PAGE, self._cache * PAGE, chance.randint(200, 220) * PAGE
        inactive, usage = self._cache // 2 * PAGE, anon + cache + kernel
        self._peak = max(self._peak, usage)
        memory = Memory(
            usage,
            usage - inactive,
            anon,
            cache,
            0,
            MIB,
            kernel,
            0,
            faults,
            7,
            cache - inactive,
            inactive,
            refaults,
        )
        stalls = [Pressure(total_us, chance.randrange(200) / 100, 0.5, 0.5) for total_us in stalls_us]
        quiet = Pressure(0, 0.0, 0.0, 0.0)
        return CgroupSample(
            self.path, self._inode, self._created_s, time_s, monotonic_s, cpu_ns, int(cores * 1e9),
            Throttling(periods, held, held_ns), memory,
            (DeviceIo(254, 0, read * PAGE, written * PAGE, reads, writes),),
            Activity(None, None, None, self._peak, 0, 0), Limits(100, 100_000, 100_000, 512 * MIB),
            Psi(*stalls[:2]), Psi(quiet, quiet), Psi(*stalls[2:]),
        )  # fmt: skip


class NoisyPod:
    def __init__(self, name, chance):
        self.name, self._chance, self.uid = name, chance, str(uuid.UUID(int=chance.getrandbits(128)))
        self.cgroup = NoisyCgroup(f"/kubepods/burstable/pod{self.uid}", chance)
        self.ids = {name: hashlib.sha256(chance.randbytes(8)).hexdigest() for name in ("app", "sidecar")}
        self.members = {
            name: NoisyCgroup(f"{self.cgroup.path}/{id}", chance) for name, id in self.ids.items()
        }
        self._packets = self._log_bytes = 0
        statuses = [
            {"name": name, "restartCount": 0, "containerID": f"containerd://{id}"}
            for name, id in self.ids.items()
        ]
        self.api = ApiPod.from_manifest({
            "metadata": {"uid": self.uid, "namespace": "shop", "name": name, "labels": {"app": "web"},
                         "ownerReferences": [{"kind": "StatefulSet", "name": "web", "controller": True}]},
            "spec": {"containers": [{"name": name} | CONTAINER for name in self.ids]},
            "status": {"phase": "Running", "containerStatuses": statuses},
        })  # fmt: skip

    def sample(self, time_s, monotonic_s):
        chance, samples = (
            self._chance,
            {name: each.sample(time_s, monotonic_s) for name, each in self.members.items()},
        )
        containers = tuple(
            Container(self.ids[name], name, "web:1", each.created_s, each) for name, each in samples.items()
        )
        self._packets += chance.randrange(2000)
        self._log_bytes += chance.randrange(4) * PAGE
        received, sent = (self._packets * size + chance.randrange(size) for size in (700, 900))
        link = Interface(
            "eth0", received, self._packets, 0, 0, sent, self._packets + chance.randrange(9), 0, 0
        )
        cgroup = self.cgroup.sample(time_s, monotonic_s)
        pod = Pod(self.uid, "shop", self.name, "Burstable", cgroup.created_s, cgroup, containers, None,
                  Network(time_s, (link,), link), False, self.api)  # fmt: skip
        owners = tuple(
            DiskOwner(kind, name, used_bytes, 2, time_s - 4, "254:0", f"/var/{kind}/{self.ids[name]}")
            for name in self.ids
            for kind, used_bytes in (("rootfs", 10 * PAGE), ("logs", self._log_bytes))
        )
        return pod, PodStorage(
            ephemeral=FsStats(used_bytes=sum(each.used_bytes for each in owners)), owners=owners
        )


class NoisyNode:
    """A cgroup v2 node whose pods are all as restless as busy servers. It is the same in every run."""

    def __init__(self, pods):
        self._chance = chance = random.Random(1)
        self.pods = [NoisyPod(f"web-{number:04d}", chance) for number in range(pods)]
        self._root = NoisyCgroup("/", chance)

    def snapshot(self, time_s, monotonic_s):
        sampled = [pod.sample(time_s, monotonic_s) for pod in self.pods]
        pods, root = tuple(pod for pod, _ in sampled), self._root.sample(time_s, monotonic_s)
        cgroups = [
            root,
            *(pod.cgroup for pod in pods),
            *(each.cgroup for pod in pods for each in pod.containers),
        ]
        stats = FsStats(time_s, 60 << 30, 100 << 30, 40 << 30, 900, 1000, 100)
        disk = Filesystem(
            "254:0", "/dev/vda", "ext4", "/", stats, ("kubelet",), None, self._chance.uniform(-9, 9)
        )
        storage = Storage(stats, pods={pod.uid: found for pod, found in sampled}, filesystems=(disk,))
        snapshot = Snapshot(time_s, monotonic_s, Node("node", 1.0, 4, 16 << 30, root), pods)
        cluster = ClusterView(True, {pod.uid: pod.api for pod in pods})
        return replace(
            snapshot, cgroups={each.path: each for each in cgroups}, storage=storage, cluster=cluster
        )


class Recorded:
    """A recorder of a NoisyNode, with no thread of its own."""

    def __init__(self, state_dir, clock, node, interval_s=5, cap_bytes=256 * MIB, retention_s=14 * DAY_S):
        self.clock, self.node, self.interval_s, self.path = clock, node, interval_s, state_dir / "recording"
        self.source = HealthBoard(CollectorRegistry(), clock).source("recording")
        self.store = Store(self.path, cap_bytes, retention_s, clock)
        self.recorder = Recorder(self.store, interval_s, self.source, clock)
        self.recording = Recording(self.store, "node", self.recorder)

    def step(self):
        self.clock.advance(self.interval_s)
        snapshot = self.node.snapshot(self.clock.wall_s(), self.clock.monotonic_s())
        self.recorder.record(snapshot, {})
        if (snapshot.time_s + self.interval_s) // 60 != snapshot.time_s // 60:
            self.recorder.write()
        return snapshot

    def run(self, seconds):
        """Returns the Snapshots of so many seconds."""
        return [self.step() for _ in range(round(seconds / self.interval_s))]

    def stop(self):
        self.recorder.stop()
        self.recorder.write()
        self.store.close()

    def files(self, kind="*"):
        return sorted(self.path.glob(f"*-*.{kind}"))


def write_recording(agent):
    """Writes what a SteppedAgent has gathered, whose clock outruns the recorder's thread."""
    [recorder] = [service for service in agent.frame.services if isinstance(service, Recorder)]
    if len(recorder.unstored()) > 1:
        recorder.write()
