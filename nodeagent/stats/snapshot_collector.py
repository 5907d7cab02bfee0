"""One sampling pass: from the node's files, and the last word of the slow sources, to a Snapshot."""

from typing import Any, Protocol

from msgspec.structs import replace

from nodeagent.clock import Clock
from nodeagent.config.node import NodeSettings
from nodeagent.file_names import decode_name
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.snapshot import Node, Pod, Snapshot
from nodeagent.sources.cgroup.hierarchy import Hierarchy
from nodeagent.sources.cgroup.layout import PodTree, detect_hierarchy, scan_pods, service_dirs
from nodeagent.sources.cri.source import RuntimeSource
from nodeagent.sources.host import HostRoot
from nodeagent.sources.kube.cluster import ClusterSource
from nodeagent.sources.log_names import LogNames
from nodeagent.sources.machine import MachineSource
from nodeagent.sources.network import NetworkSource
from nodeagent.stats.cgroups import CgroupSampler
from nodeagent.stats.daemons import DaemonFinder, detect_cri_socket, detect_kubelet_root
from nodeagent.stats.lifetimes import PodLifetimes
from nodeagent.stats.node import NodeCollector
from nodeagent.stats.pod_names import PodNamer
from nodeagent.stats.pods import PodCollector
from nodeagent.stats.run_queues import RunQueues
from nodeagent.stats.sample_health import SampleHealth
from nodeagent.telemetry.health import HealthBoard


class SnapshotPart(Protocol):
    """Figures that a feature adds to every Snapshot. It gathers any that can hang on a thread of its own."""

    def figures_for(self, snapshot: Snapshot) -> Any:
        """Learns from `snapshot` what to gather next, and returns the latest figures without waiting."""

    def wait_until_measured(self, timeout_s: float) -> bool:
        """Waits for the first figures, if the agent's first answer should have them."""


class Collector:
    """Makes Snapshots, waiting for nothing but the kernel. The caller starts and stops the slow sources."""

    def __init__(
        self, settings: NodeSettings, cluster: ClusterSource, health: HealthBoard, clock: Clock
    ) -> None:
        self._cluster = cluster
        self._health = health
        self._clock = clock
        self._followed_paths: set[str] = set()
        self._followed_counts = 0, 0
        host = HostRoot(settings.host_root)
        machine = MachineSource(host)
        self._network = NetworkSource(host, clock)
        self.hierarchy = detect_hierarchy(host)
        self._cgroups = self._pods = daemons = kubelet = None
        self.lifetimes: PodLifetimes | None = None
        if self.hierarchy:
            self.lifetimes = self._follow_lifetimes(self.hierarchy, host, settings)
            self._cgroups = CgroupSampler(self.hierarchy, clock, self.lifetimes.inventory.members_of)
            log_names = LogNames(host, settings.pod_logs_dir, health)
            self._pods = PodCollector(self._cgroups, log_names, self._network, machine)
            daemons = DaemonFinder(self.hierarchy, machine)
            kubelet = daemons.find(clock.monotonic_s()).get("kubelet") if scan_pods(self.hierarchy) else None
        self._daemons = daemons
        is_v1 = self.hierarchy is not None and self.hierarchy.version == 1
        self._run_queues = RunQueues(host.path("/proc"), machine.unreadable) if is_v1 else None
        self._node = NodeCollector(settings, machine, self._cgroups, daemons, clock)
        self._sample_health = SampleHealth(settings, self.hierarchy, machine, self._network, health)
        self.kubelet_root = decode_name(settings.kubelet_root or "") or detect_kubelet_root(host, kubelet)
        endpoint = settings.cri_endpoint or detect_cri_socket(kubelet)
        self._cri_socket = None if endpoint == "none" else endpoint
        self.runtime = RuntimeSource(host, endpoint, health.source("cri"), clock)
        self.parts: dict[str, SnapshotPart] = {}  # by the field of Snapshot that each fills

    @property
    def storage(self) -> Any:
        """The part of that name. The first release had it as an attribute."""
        return self.parts["storage"]

    @property
    def user_metrics(self) -> Any:
        """The part of that name. The first release had it as an attribute."""
        return self.parts["user_metrics"]

    def collect(self) -> Snapshot:
        """Makes one pass. Raises OSError if the pods can't be listed, or descriptors or memory run out."""
        runtime, cluster = self.runtime.view(), self._cluster.view()
        if self._daemons:
            self._daemons.expect_runtime(runtime.name, runtime.socket or self._cri_socket)
        with self._health.source("network").timed():
            network = self._network.node()
        with self._health.source("cgroups").timed():
            tree = self.lifetimes.begin_pass() if self.lifetimes else None
            if self._cgroups:
                self._cgroups.begin_pass(tree.kubepods if tree else None)
            directories = tree.pods if tree else []
            pods = self._pods.collect(directories, runtime, cluster, network) if self._pods else ()
            node = self._node.collect(tree, network)
            cgroups = self._finish_cgroups(tree, node.cgroup)
            if self._pods and self._pods.sums:
                cgroups |= {pod.cgroup.path: pod.cgroup for pod in pods}
            pods = self._with_run_queue_waits(pods, node, cgroups)
        self._notice_container_changes(cgroups, pods)
        self._sample_health.report(node, pods, cgroups, tree)
        if self._pods:
            self._sample_health.report_containers(self._pods.unlisted.found, len(self._pods.sums))
        kubelet = (
            self._daemons.find(self._clock.monotonic_s()).get("kubelet") if self._daemons and tree else None
        )
        node = replace(node, kubelet_pid=kubelet.process.pid if kubelet else None)
        now = self._clock.wall_s(), self._clock.monotonic_s()
        snapshot = Snapshot(*now, node, pods, cgroups, runtime=runtime, cluster=cluster)
        figures = {field: part.figures_for(snapshot) for field, part in self.parts.items()}
        if self.lifetimes:  # last, so that a pass that fails loses no pod that has ended
            figures["passing_pods"], figures["missed_pods"] = self.lifetimes.end_pass(pods, cluster)
        return replace(snapshot, **figures)

    def _follow_lifetimes(self, hierarchy: Hierarchy, host: HostRoot, settings: NodeSettings) -> PodLifetimes:
        log_names = LogNames(host, settings.pod_logs_dir, self._health)  # its own, for its own thread
        namer = PodNamer(self._cluster.view, lambda: self.runtime.view(), log_names)
        return PodLifetimes(hierarchy, namer, self._health.source("short_pods"), self._clock)

    def _finish_cgroups(self, tree: PodTree | None, root: CgroupSample | None) -> dict[str, CgroupSample]:
        """Reads the cgroups that no pod or daemon has, and returns all that this pass read, by path."""
        if self._cgroups is None:
            return {}
        # With no pods to show, services take their place.
        for cgroup in tree.qos_classes if tree and tree.pods else service_dirs(self._cgroups.hierarchy):
            self._cgroups.read(cgroup)
        cgroups = self._cgroups.end_pass()
        if root:
            cgroups["/"] = root
        return cgroups

    def _with_run_queue_waits(
        self, pods: tuple[Pod, ...], node: Node, cgroups: dict[str, CgroupSample]
    ) -> tuple[Pod, ...]:
        """Returns the pods with their busy containers' waits, and puts the same samples into `cgroups`."""
        counted = self._run_queues.with_waits(pods, node) if self._run_queues else pods
        if counted is not pods:
            cgroups |= {
                one.cgroup.path: one.cgroup for pod in counted for one in pod.containers if one.cgroup
            }
        return counted

    def _notice_container_changes(self, cgroups: dict[str, CgroupSample], pods: tuple[Pod, ...]) -> None:
        """Has the runtime asked again if a container has started or ended, even between two passes."""
        changes = self.lifetimes.inventory.changes if self.lifetimes else 0
        # Some runtimes keep the cgroup of a container that has exited.
        counts = changes, sum([len(pod.containers) for pod in pods])
        if counts != self._followed_counts or cgroups.keys() != self._followed_paths:
            self._followed_paths, self._followed_counts = set(cgroups), counts
            self.runtime.refresh_soon()
