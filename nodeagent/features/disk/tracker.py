"""Keeps the disk figures up to date on a thread of its own, which directs the disk process."""

import threading
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from nodeagent.agent.settings import Settings
from nodeagent.clock import Clock
from nodeagent.features.disk.beat import RoundBeat
from nodeagent.features.disk.finder import Finder
from nodeagent.features.disk.growth import Growth
from nodeagent.features.disk.node import NodeAccount
from nodeagent.features.disk.plan import FinishedPlan, Places, PodPlan
from nodeagent.features.disk.pod import PodAccount
from nodeagent.features.disk.problems import report_problems
from nodeagent.features.disk.readings import Readings
from nodeagent.features.disk.settings import DiskSettings
from nodeagent.file_names import decode_name
from nodeagent.model.cluster import ClusterView
from nodeagent.model.runtime import RuntimeView
from nodeagent.model.snapshot import Pod, Snapshot
from nodeagent.model.storage import Storage
from nodeagent.sources.backoff import Backoff
from nodeagent.sources.disk.child import DiskProcess
from nodeagent.sources.disk.protocol import Report, Request, Setup
from nodeagent.sources.host import HostRoot
from nodeagent.sources.kube.claims import ClaimKey, ClaimSource
from nodeagent.sources.local_disks import LocalDisks
from nodeagent.telemetry.health import HealthBoard

# A container leads to its mounts, they to a directory, and that to a filesystem.
_MOST_EXCHANGES = 6
_STOP_TIMEOUT_S = 1
_SEARCH_EVERY_S = 1.0


class StorageTracker:
    def __init__(
        self, host: HostRoot, kubelet_root: str, settings: Settings, health: HealthBoard, clock: Clock
    ) -> None:
        self.claims: ClaimSource | None = None  # may be set before `start`
        self.kubelet_pid: int | None = None  # its mount namespace may not be the host's
        interval_s = settings.node.interval_s
        self._beat = RoundBeat(interval_s)
        self._setup = Setup(
            host.prefix, kubelet_root, settings.of(DiskSettings).budget_millicores / 1000, interval_s
        )
        self._places = Places(kubelet_root, decode_name(settings.node.pod_logs_dir))
        self._health = health
        self._source = health.source("disk")
        self._clock = clock
        self._readings = Readings()
        self._node = NodeAccount(self._readings, self._places)
        self._accounts: dict[str, PodAccount] = {}
        self._local_disks = LocalDisks(host, kubelet_root, clock)
        self._growth = Growth()
        self._wake = threading.Event()
        self._finder = Finder(self._readings, self._places, clock, self._wake.set)
        self.searches = self._finder.searches
        self._process: DiskProcess | None = None
        self._sent_pids: dict[str, tuple[int, ...]] = {}
        self._earlier_cpu_s = 0.0  # of disk processes that have ended
        self._observed: tuple[Sequence[Pod], RuntimeView] = ((), RuntimeView())
        self._cluster = ClusterView()
        self._finished: dict[str, FinishedPlan] = {}
        self._storage = Storage()
        self._has_observed = threading.Event()
        self._measured = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="disk", daemon=True)

    def start(self) -> None:
        self._local_disks.start()
        self._thread.start()

    def stop(self) -> None:
        self._local_disks.stop()
        self._stopping.set()
        self._wake.set()
        self._has_observed.set()
        if process := self._process:
            process.interrupt()
        if self._thread.is_alive():
            self._thread.join(_STOP_TIMEOUT_S)

    def observe(
        self, pods: Sequence[Pod], runtime: RuntimeView, cluster: ClusterView | None = None
    ) -> Storage:
        """Says what is to be measured, and returns what has been. It never waits."""
        self._cluster = cluster or ClusterView()
        self._observed = (pods, runtime)
        self._beat.note_sample()
        self._has_observed.set()
        return self._storage

    def figures_for(self, snapshot: Snapshot) -> Storage:
        """Observes the Snapshot's pods."""
        self.kubelet_pid = snapshot.node.kubelet_pid
        return self.observe(snapshot.pods, snapshot.runtime, snapshot.cluster)

    def wait_until_measured(self, timeout_s: float) -> bool:
        """Waits until the pods of the first `observe` have their figures, or the attempt has failed."""
        return self._measured.wait(timeout_s)

    def _run(self) -> None:
        backoff = Backoff()
        self._has_observed.wait()
        while not self._stopping.is_set():
            self._beat.note_round()
            succeeded = self._succeeds(lambda: self._measure(*self._observed))
            self._measured.set()
            if succeeded:
                backoff.reset()
                self._beat.wait_for_round(self._search_for)
            else:
                self._stopping.wait(backoff.next_delay_s())
        self._end_process()

    def _succeeds(self, work: Callable[[], None]) -> bool:
        with self._source.guarded("the disk process is started again"):
            try:
                work()
                return True
            except ChildProcessError:
                if not self._stopping.is_set():
                    raise
        self._end_process()
        return False

    def _measure(self, pods: Sequence[Pod], runtime: RuntimeView) -> None:
        plans = self._update_accounts(pods, runtime)
        for exchange in range(_MOST_EXCHANGES):
            report = self._exchange(pods, measure_all=exchange == 0, hurries=exchange == 0)
            if self._readings.has_outdated_users:
                plans = self._update_accounts(pods, runtime)
            self._node.update(runtime, list(plans.values()))
            # Nobody has seen a figure yet, so the first round is worth finishing on a slow machine.
            is_unfinished = report.is_busy and not self._measured.is_set()
            if not (self._readings.has_additions or is_unfinished):
                break
        every_plan = self._finished | plans
        self._finder.follow(every_plan)
        by_uid = {uid: plan.storage() for uid, plan in every_plan.items()}
        storage = self._node.storage(plans.values(), by_uid)
        in_use = {name for found in storage.filesystems for name in (found.source, found.mount_point)}
        others = [
            disk for disk in self._local_disks.filesystems if not {disk.source, disk.mount_point} & in_use
        ]
        filesystems = self._growth.with_rates([*storage.filesystems, *others], self._clock.monotonic_s())
        storage = replace(storage, filesystems=filesystems, cpu_s=self._earlier_cpu_s + report.cpu_s)
        self._finder.note_round(storage, pods, self._cluster, self._node.owned_dirs)
        self._search(pods, hurries=False)
        self._storage = replace(storage, pods=self._finder.pods())
        stuck = filter(None, map(self._readings.by_id.get, report.stuck))
        running = [plans[pod.uid] for pod in pods if pod.containers]
        report_problems(
            self._health,
            stuck,
            self._readings.failing,
            self._places,
            running,
            self._local_disks.problem,
            report.has_seen_kubelet,
        )

    def _search_for(self, span_s: float) -> None:
        """Waits between two rounds, and meanwhile works on the searches that somebody waits for."""
        until_s = time.monotonic() + span_s
        while (left_s := until_s - time.monotonic()) > 0 and not self._stopping.is_set():
            is_due = left_s > _SEARCH_EVERY_S and bool(self.searches.awaited_probes())
            if self._wake.wait(_SEARCH_EVERY_S if is_due else left_s) or is_due:
                self._wake.clear()
                if self._process and not self._stopping.is_set():
                    self._succeeds(lambda: self._search(self._observed[0], hurries=True))

    def _search(self, pods: Sequence[Pod], *, hurries: bool) -> None:
        self._finder.gather()
        if hurries or self._readings.has_additions:
            self._exchange(pods, measure_all=False, hurries=hurries)
            self._finder.gather()
        self.searches.announce()

    def _update_accounts(self, pods: Sequence[Pod], runtime: RuntimeView) -> dict[str, PodPlan]:
        claims = self.claims.claims if self.claims else {}
        wanted: set[ClaimKey] = set()
        plans = {}
        for pod in pods:
            account = self._account(pod.uid)
            plans[pod.uid] = account.update(pod, claims, runtime.name == "cri-o")
            wanted.update(account.claim_keys)
        known = self._cluster.pods
        self._finished = {
            uid: self._account(uid).update_finished(api)
            for uid, api in known.items()
            # A pod's cgroup may go before the API says that the pod has finished.
            if uid not in plans and (api.is_terminal or uid in self._accounts)
        }
        for uid in self._accounts.keys() - plans.keys() - self._finished.keys():
            self._accounts.pop(uid).close()
        if self.claims:
            self.claims.want(frozenset(wanted))
        return plans

    def _account(self, uid: str) -> PodAccount:
        if uid not in self._accounts:
            self._accounts[uid] = PodAccount(self._readings, self._places)
        return self._accounts[uid]

    def _exchange(self, pods: Sequence[Pod], *, measure_all: bool, hurries: bool) -> Report:
        if self._process is None:
            self._process = DiskProcess(self._setup)
        pids = {container.id: container.pids for pod in pods for container in pod.containers}
        sent, self._sent_pids = self._sent_pids, pids
        changed: dict[str, tuple[int, ...] | None] = {}
        if pids != sent:
            changed = dict.fromkeys(sent.keys() - pids.keys()) | dict(pids.items() - sent.items())
        asked_s = self._clock.wall_s()
        request = Request(
            *self._readings.take_changes(),
            changed,
            self._node.owned_dirs,
            measure_all,
            self.kubelet_pid,
            self.searches.awaited_probes() if hurries else frozenset(),
            self._finder.explained_paths,
        )
        report = self._process.ask(request)
        self._readings.apply(report, asked_s)
        return report

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process:
            process.close()
        self._readings.resend_all()
        self._sent_pids = {}
        self._earlier_cpu_s = self._storage.cpu_s or 0.0
