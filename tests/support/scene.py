"""A node whose Snapshots a test writes, with the real recording and events behind it."""

import dataclasses
import hashlib

from msgspec.structs import replace

from nodeagent.agent.core import Agent
from nodeagent.agent.settings import load_settings
from nodeagent.features.events import attach as events
from nodeagent.features.history import attach as history
from nodeagent.features.pods.oom import OomCounter
from nodeagent.features.pods.reader import OomCounts
from nodeagent.model.cgroup import Activity, CgroupSample, Limits, Memory
from nodeagent.model.cluster import ApiPod, ClusterView
from nodeagent.model.runtime import RuntimeView
from nodeagent.model.snapshot import Container, Node, Pod, Snapshot
from nodeagent.model.storage import Filesystem, FsStats, PodStorage, Storage
from nodeagent.model.times import format_time
from nodeagent.server.app import create_app
from nodeagent.sources.oom_log import parse_kills
from nodeagent.stats.sampler import Sampler

MIB = 2**20


class ScenePod:
    """A pod with the container `app`. Its attributes are what the next sample shows."""

    def __init__(self, scene, name, limit_mib=512, namespace="shop", **spec):
        self.scene, self.name, self.namespace = scene, name, namespace
        digits = hashlib.md5(name.encode()).hexdigest()
        self.uid = "-".join([digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])
        self.limit_bytes = limit_mib and limit_mib * MIB
        resources = {"limits": {"memory": f"{limit_mib}Mi"}} if limit_mib else {}
        self.spec = {"containers": [{"name": "app", "resources": resources}]} | spec
        self.metadata, self.status = {}, {"phase": "Running"}
        self.restarts, self.started_s, self.is_running = 0, scene.clock.wall_s(), True
        self.rss_bytes, self.kills, self.pod_kills = 10 * MIB, 0, 0
        self.owners, self.kills_as_group = [], False

    @property
    def id(self):
        return hashlib.sha256(f"{self.name}{self.restarts}".encode()).hexdigest()

    @property
    def path(self):
        return f"/kubepods/pod{self.uid}/{self.id}"

    def tell_api(self, **status):
        self.status = self.status | status
        metadata = {"name": self.name, "namespace": self.namespace, "uid": self.uid} | self.metadata
        self.scene.put(ApiPod.from_manifest({"metadata": metadata, "spec": self.spec, "status": self.status}))

    def restart(self, reason="Error", exit_code=1, tells_api=True):
        """Ends the container and starts it again. Returns the status, for a test that delays it."""
        now_s = self.scene.clock.wall_s()
        ended = {"reason": reason, "exitCode": exit_code, "containerID": f"containerd://{self.id}"}
        ended |= {"startedAt": format_time(self.started_s), "finishedAt": format_time(now_s)}
        self.restarts, self.started_s, self.rss_bytes, self.kills = self.restarts + 1, now_s, 10 * MIB, 0
        status = {"name": "app", "restartCount": self.restarts, "containerID": f"containerd://{self.id}"}
        statuses = [status | {"lastState": {"terminated": ended}}]
        if tells_api:
            self.tell_api(containerStatuses=statuses)
        return statuses

    def evict(self, message):
        self.is_running, self.owners = False, []
        now = format_time(self.scene.clock.wall_s())
        conditions = [{"type": "Ready", "status": "False", "lastTransitionTime": now}]
        self.tell_api(phase="Failed", reason="Evicted", message=message, conditions=conditions)

    def log_kill(self, task="python", pid=4711, cause="oom_memcg=/kubepods"):
        microseconds = int(self.scene.clock.monotonic_s() * 1e6)
        text = f"oom-kill:constraint=X,{cause},task_memcg={self.path},task={task},pid={pid},uid=0"
        self.scene.kernel_log.append(f"6,912,{microseconds},-;{text}\n".encode())

    def sample(self, time_s, monotonic_s):
        memory = Memory(self.rss_bytes, self.rss_bytes, self.rss_bytes)
        own = CgroupSample(self.path, self.restarts + 2, self.started_s, time_s, monotonic_s, memory=memory)
        own = replace(
            own,
            activity=Activity(oom_kills=self.kills),
            limits=Limits(memory_bytes=self.limit_bytes, kills_as_group=self.kills_as_group),
        )
        activity = Activity(oom_kills=self.pod_kills, oom_group_kills=0)
        whole = replace(own, path=self.path.rpartition("/")[0], inode=1, activity=activity)
        containers = (Container(self.id, "app", None, self.started_s, own),)
        api = self.scene.api_pods.get(self.uid)
        return Pod(self.uid, self.namespace, self.name, "Burstable", 0, whole, containers, api=api)


class Scene:
    def __init__(self, tree, state_dir, clock):
        self.tree, self.state_dir, self.clock = tree, state_dir, clock
        self.pods, self.api_pods, self.kernel_log = [], {}, []
        self.has_api, self.runtime, self.boot_s, self.filesystems = True, RuntimeView(), 1.0, ()
        self.frame = self.monitor = None

    def add_pod(self, name, **options):
        self.pods.append(ScenePod(self, name, **options))
        self.pods[-1].tell_api()
        return self.pods[-1]

    def put(self, api):
        if self.has_api:
            self.api_pods = self.api_pods | {api.local_uid: api}
            if self.monitor:
                self.monitor.pod_changed(api)

    def delete(self, pod):
        self.pods.remove(pod)
        self.api_pods = {uid: api for uid, api in self.api_pods.items() if uid != pod.uid}

    def fill_disk(self, percent, inodes_percent=1, growth_bytes_per_s=None):
        free_bytes, size_bytes = (100 - percent) * 1024 * MIB, 100 * 1024 * MIB
        stats = FsStats(self.clock.wall_s(), free_bytes, size_bytes, size_bytes - free_bytes)
        stats = replace(stats, inodes=100_000, inodes_free=(100 - inodes_percent) * 1000)
        self.filesystems = (
            Filesystem("8:1", "/dev/sda1", "ext4", "/var", stats, (), None, growth_bytes_per_s),
        )

    def start(self, **flags):
        flags = {"host_root": self.tree.root, "state_dir": self.state_dir, "node_name": "node"} | flags
        settings = load_settings({name.replace("_", "-"): str(value) for name, value in flags.items()}, {})
        core = Agent(settings, (), {}, self.clock).frame
        sampler = Sampler(self._snapshot, core.sampler.latest(), 5, core.health.source("sampler"), self.clock)
        self.frame = dataclasses.replace(core, sampler=sampler, services=[], routes=[])
        self._counts, self._counter, self._logged = OomCounts(), OomCounter(2), 0
        self._is_first_pass = True
        self.frame.offer(self._counts)
        history.attach(self.frame)
        self._recorders = list(self.frame.services)
        events.attach(self.frame)
        self.monitor = self.frame.services[-1]
        self.client = create_app(self.frame.routes).test_client()
        self.monitor.pods_listed(list(self.api_pods.values()))
        if self.has_api:
            self.frame.health.source("api").ok()
        return self.run(0)

    def stop(self):
        for service in (self.monitor, *self._recorders) if self.monitor else ():
            service.start()  # their threads do their last work, and have done none so far
            service.stop()
        self.monitor = None

    def restart(self, down_s=5, **flags):
        self.stop()
        self.clock.advance(down_s)
        return self.start(**flags)

    def run(self, seconds=20, each_step=lambda: None):
        """Takes a sample every 5 s. The default is long enough for whatever waits for a late source."""
        for _ in range(max(1, seconds // 5)):
            self.clock.advance(min(seconds, 5))
            each_step()
            self.frame.sampler.sample()
            self.monitor.step()
            for recorder in self._recorders:
                if len(recorder.unstored()) > 2:
                    recorder.write()
            failing = [source for source in self.frame.health.reports() if source.state == "failing"]
            assert not failing
        return self

    def report(self, **query):
        reply = self.client.get("/api/v1/events", query_string=query)
        assert reply.status_code == 200, reply.text
        return reply.json

    def events(self, **query):
        return self.report(**query)["events"]

    def lines(self, **query):
        return [
            " ".join(filter(None, [event["type"], event["pod"], event["container"]]))
            + f": {event['message']}"
            for event in self.events(**query)
        ]

    def counted(self, event_type):
        return self.frame.registry.get_sample_value("nodeagent_events_total", {"type": event_type})

    def _snapshot(self):
        now = self.clock.wall_s(), self.clock.monotonic_s()
        running = [pod for pod in self.pods if pod.is_running]
        by_uid = {
            pod.uid: PodStorage(owners=tuple(replace(owner, time_s=now[0]) for owner in pod.owners))
            for pod in running
        }
        snapshot = Snapshot(
            *now,
            Node("node", self.boot_s),
            tuple(pod.sample(*now) for pod in running),
            storage=Storage(pods=by_uid, filesystems=self.filesystems),
            runtime=self.runtime,
            cluster=ClusterView(self.has_api, self.api_pods),
        )
        records = b"".join(self.kernel_log[self._logged :])
        self._counts.victims = parse_kills(records, None if self._is_first_pass else now[1] - 1)
        self._counts.latest = self._counter.update(snapshot, self._counts.victims)
        self._logged, self._is_first_pass = len(self.kernel_log), False
        return snapshot
