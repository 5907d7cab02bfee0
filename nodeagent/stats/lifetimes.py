"""Catches each pod's start and its last counters, which may both fall between two samples.

The runtime removes a container's cgroup as soon as it exits, and the kubelet removes the pod's about two
seconds later. The pod's counters, which include those of its ended containers, are read in between.
"""

import os
import select
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from nodeagent.clock import Clock
from nodeagent.errors import describe
from nodeagent.model.cluster import ClusterView
from nodeagent.model.snapshot import MissedPods, Pod, PodTotals
from nodeagent.sources.cgroup.hierarchy import CgroupDir, Hierarchy
from nodeagent.sources.cgroup.layout import PodTree
from nodeagent.stats.inventory import Inventory
from nodeagent.stats.missed_pods import MissedPodCounter
from nodeagent.stats.pod_names import PodNamer
from nodeagent.stats.turns import FULL_READ_EVERY_S
from nodeagent.telemetry.health import Source

# Not every runtime removes a container's cgroup at once, so a new pod is also read on a beat.
_YOUNG_S = 10
_YOUNG_READ_EVERY_S = 0.25
_LEAST_PAUSE_S = 0.02  # under churn, one look takes in several changes
_SANDBOX_EXIT_NS = 10_000_000  # more CPU than a sandbox takes to stop
_MOST_ENDED = 20_000  # while passes fail, and so take none
_REMEDY = "a short pod's CPU may be missed; raise fs.inotify.max_user_watches or max_user_instances"


@dataclass(slots=True)
class _Life:
    uid: str
    young_until_s: float
    totals: PodTotals | None = None  # as last read
    is_final: bool = False  # nothing but the sandbox ran after that reading
    has_had_members: bool = False
    is_leftover: bool = False  # it was there before the agent, and nothing but the sandbox has run since


class PodLifetimes:
    """Keeps the inventory current on a thread of its own, and reads each pod that changes."""

    def __init__(self, hierarchy: Hierarchy, namer: PodNamer, source: Source, clock: Clock) -> None:
        self.inventory = Inventory(hierarchy)
        self.missed = MissedPodCounter(clock)
        self._hierarchy = hierarchy
        self._namer = namer
        self._source = source
        self._clock = clock
        self._lock = threading.Lock()
        self._lives: dict[CgroupDir, _Life] = {}
        self._young: set[CgroupDir] = set()
        self._ended: list[PodTotals] = []
        self._relist_due_s = clock.monotonic_s() + FULL_READ_EVERY_S
        self._has_looked = False
        self._is_stopping = False
        self._wakeup: int | None = None

    def start(self) -> None:
        self._wakeup = os.eventfd(0)
        threading.Thread(target=self._run, args=(self._wakeup,), name="pod-lifetimes", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._is_stopping = True
            self._wake()

    def begin_pass(self) -> PodTree | None:
        """Returns the pods' cgroups as they are now. Raises OSError."""
        with self._lock:
            descriptor, had_young = self.inventory.watch.fileno(), bool(self._young)
            if is_due := (now_s := self._clock.monotonic_s()) >= self._relist_due_s:
                self._relist_due_s = now_s + FULL_READ_EVERY_S
                self.inventory.doubt_all()
            # inotify tells of new pods, but not of a new kubepods cgroup.
            self._look(lists_pods=is_due or not self.inventory.pods)
            if (descriptor, had_young) != (self.inventory.watch.fileno(), bool(self._young)):
                self._wake()
            return self.inventory.tree

    def end_pass(
        self, listed: Collection[Pod], cluster: ClusterView
    ) -> tuple[tuple[PodTotals, ...], MissedPods]:
        """Returns the pods that `listed` leaves out, with those that have ended since the last call.

        It also returns the pods that were missed so far.
        """
        with self._lock:
            self._look(lists_pods=False)
            sampled_ns = {pod.cgroup.path: pod.cgroup.cpu_usage_ns for pod in listed}
            others = []
            for cgroup, life in self._lives.items():
                if cgroup.path not in sampled_ns:
                    if totals := self._read(cgroup, life):
                        others.append(totals)
                elif life.is_final and life.totals:  # it may have worked since
                    since_ns = (sampled_ns[cgroup.path] or 0) - (life.totals.cpu_usage_ns or 0)
                    life.is_final = since_ns <= _SANDBOX_EXIT_NS
            ended, self._ended = self._ended, []
            self.missed.count_unseen(cluster.pods)
            self._report()
            return (*others, *ended), self.missed.total

    def _run(self, wakeup: int) -> None:
        while not self._is_stopping:
            try:
                self._wait(wakeup)
            except OSError:  # out of descriptors or memory, which the sampler reports
                time.sleep(_YOUNG_READ_EVERY_S)
            with self._lock, self._source.guarded():
                self._look(lists_pods=False)
        with self._lock:
            self._wakeup = None
            os.close(wakeup)
            self.inventory.watch.close()

    def _wait(self, wakeup: int) -> None:
        """Waits for a change, or for the young pods' beat."""
        readable = select.poll()
        readable.register(wakeup, select.POLLIN)
        readable.poll(_LEAST_PAUSE_S * 1000)
        if (descriptor := self.inventory.watch.fileno()) is not None:
            readable.register(descriptor, select.POLLIN)
        if wakeup in dict(readable.poll(_YOUNG_READ_EVERY_S * 1000 if self._young else None)):
            os.eventfd_read(wakeup)

    def _wake(self) -> None:
        if self._wakeup is not None:
            os.eventfd_write(self._wakeup, 1)

    def _look(self, *, lists_pods: bool) -> None:
        changed, now_s = self.inventory.refresh(lists_pods=lists_pods), self._clock.monotonic_s()
        pods = self.inventory.pods
        self._namer.begin_look()
        for cgroup in self.inventory.watch.gained & self._lives.keys():
            self._lives[cgroup].is_final = self._lives[cgroup].is_leftover = False
        if changed or len(pods) != len(self._lives):
            for cgroup in self._lives.keys() - pods.keys():
                self._end(self._lives.pop(cgroup))
            for cgroup in pods.keys() - self._lives.keys():
                life = self._lives[cgroup] = _Life(pods[cgroup].uid, now_s + _YOUNG_S * self._has_looked)
                life.is_leftover = not self._has_looked
                self.missed.note_seen(life.uid)
                self._young.add(cgroup)
        self._young = {
            cgroup for cgroup in self._young if cgroup in pods and now_s < self._lives[cgroup].young_until_s
        }
        for cgroup in changed | self._young:
            self._read(cgroup, self._lives[cgroup])
        self._has_looked = True

    def _read(self, cgroup: CgroupDir, life: _Life) -> PodTotals | None:
        """Reads the pod's counters, and returns its last totals, or None while it has no name."""
        # The members are counted first: what they did before they left is then in the counter.
        before, members = life.totals, len(self.inventory.members_of(cgroup))
        life.has_had_members = life.has_had_members or members > 0
        is_emptied = members <= 1
        life.is_leftover = life.is_leftover and is_emptied
        named = before if before and before.api else self._namer.name(life.uid) or before
        if named is None:
            return None
        cpu_usage_ns = self._hierarchy.cpu_usage_ns(cgroup.path)
        if cpu_usage_ns is None:
            return before
        is_unchanged = before is not None and before.cpu_usage_ns == cpu_usage_ns
        # Standing still proves something only if the next reading is sure to follow soon.
        is_young = self._clock.monotonic_s() + 2 * _YOUNG_READ_EVERY_S < life.young_until_s
        life.is_final = is_emptied or (is_unchanged and is_young)
        peak_bytes = before.memory_peak_bytes if before else None
        if is_emptied or not is_unchanged:
            peak_bytes = self._hierarchy.memory_peak_bytes(cgroup.path) or peak_bytes
        life.totals = replace(
            named,
            inode=cgroup.inode,
            created_s=before.created_s if before else self._created_s(cgroup),
            cpu_usage_ns=cpu_usage_ns,
            memory_peak_bytes=peak_bytes,
        )
        return life.totals

    def _created_s(self, cgroup: CgroupDir) -> float:
        return self._hierarchy.created_s(cgroup.path) or self._clock.wall_s()

    def _end(self, life: _Life) -> None:
        if life.totals is None and life.is_leftover:  # a deleted pod's cgroup outlasts its name
            return
        if life.totals is None or len(self._ended) >= _MOST_ENDED:
            self.missed.count_one()
            return
        api = (self._namer.name(life.uid) or life.totals).api or life.totals.api
        self._ended.append(replace(life.totals, api=api, has_ended=True))
        # Under mismatched cgroup drivers its containers ran elsewhere, and its own cgroup counted nothing.
        has_run = api is not None and any(status.get("containerID") for status in api.container_statuses)
        if not life.is_final or (has_run and not life.has_had_members and not life.totals.cpu_usage_ns):
            self.missed.count_one()

    def _report(self) -> None:
        if error := self.inventory.watch.error:
            self._source.failing(f"the pods' cgroups can't be watched: {describe(error)}", _REMEDY)
        elif self.inventory.tree is None:
            self._source.absent("this machine has no pods")
        else:
            self._source.ok(self.missed.total.describe() or "every pod's last counters were read")
