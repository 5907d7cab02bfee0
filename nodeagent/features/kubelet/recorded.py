"""Extends the answers to StatsRequests back into the recording, when they give both `start` and `end`."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import chain

from msgspec.structs import replace

from nodeagent.agent.frame import Frame
from nodeagent.features.history.reader import Recording, named
from nodeagent.features.kubelet.owners import OwnedCgroup, owned_cgroups
from nodeagent.features.kubelet.provider import NodeStatsProvider, cgroup_path
from nodeagent.model.container_info import (
    BadCgroupError,
    ContainerInfo,
    Sample,
    StatsRequest,
    UnknownContainerError,
)
from nodeagent.model.snapshot import Pod
from nodeagent.model.units import count_of

MOST_SAMPLES_OF_ONE, MOST_SAMPLES = 20_000, 100_000


class RecordedStatsProvider:
    """A StatsProvider whose samples can be read only once, because the recorded ones are never all held."""

    def __init__(self, live: NodeStatsProvider, frame: Frame, history_s: float) -> None:
        self._live, self._frame, self._history_s = live, frame, history_s
        self._interval_s = frame.settings.node.interval_s

    def get_pod_by_name(self, namespace: str, name: str) -> Pod:
        return self._live.get_pod_by_name(namespace, name)

    def get_container_info(
        self, pod_full_name: str, uid: str | None, container_name: str, request: StatsRequest
    ) -> ContainerInfo:
        """Returns the running container, or if that is gone or too young, the last that ran in the range."""
        reach, live, unknown = self._reach(request, 1), None, None
        try:
            live = self._live.get_container_info(pod_full_name, uid, container_name, request)
        except UnknownContainerError as error:
            unknown = error
        if reach and not (live and live.latest.cgroup.created_s <= reach.until_s):
            live = reach.last_container(pod_full_name, uid, container_name) or live
        if live is None:
            raise unknown or UnknownContainerError(container_name)
        return reach.extended(live) if reach else live

    def get_raw_container_info(
        self, container_name: str, request: StatsRequest, subcontainers: bool
    ) -> Mapping[str, ContainerInfo]:
        return dict(self.iter_raw_container_info(container_name, request, subcontainers))

    def iter_raw_container_info(
        self, container_name: str, request: StatsRequest, subcontainers: bool
    ) -> Iterator[tuple[str, ContainerInfo]]:
        below = cgroup_path(container_name).rstrip("/") + "/"
        count = sum(path.startswith(below) for path in self._frame.sampler.latest().cgroups) * subcontainers
        reach = self._reach(request, max(1, count))
        infos = self._live.iter_raw_container_info(container_name, request, subcontainers)
        return ((path, reach.extended(info)) for path, info in infos) if reach else infos

    def _reach(self, request: StatsRequest, cgroups: int) -> "_Reach | None":
        recording, now_s = self._frame.offered(Recording), self._frame.clock.wall_s()
        if not recording or request.start_s is None or request.end_s is None:
            return None
        longest_s = min(MOST_SAMPLES_OF_ONE, MOST_SAMPLES // cgroups) * self._interval_s
        since_s, until_s = request.start_s, min(request.end_s, now_s)
        if until_s - since_s > longest_s:
            # The first release answers any range up to the present with its newest samples, so that stays.
            if until_s < now_s - self._history_s and any(
                recording.timeline.spans(since_s, until_s - longest_s)
            ):
                raise BadCgroupError(
                    f"start: for {count_of(cgroups, 'cgroup')} the range may be at most {longest_s:.0f} s"
                )
            since_s = until_s - longest_s
        return _Reach(recording, since_s - 1e-6, until_s + 1e-6, self._interval_s)


class _Reach:
    def __init__(self, recording: Recording, since_s: float, until_s: float, interval_s: float) -> None:
        self._recording, self._since_s, self.until_s, self._interval_s = (
            recording,
            since_s,
            until_s,
            interval_s,
        )

    def extended(self, info: ContainerInfo) -> ContainerInfo:
        """Puts the recorded samples of the same cgroup before those that are in memory."""
        recent = iter(info.samples)
        first, until_s = next(recent, None), self.until_s
        if first:  # a recorded sample has its pass's time, which is never before the cgroup's own
            until_s = min(until_s, first.cgroup.time_s - 1e-6)
        return replace(info, samples=chain(self._samples(info, until_s), [first] if first else [], recent))

    def last_container(self, pod_full_name: str, uid: str | None, name: str) -> ContainerInfo | None:
        pod_name, _, namespace = pod_full_name.partition("_")
        found = (
            ContainerInfo(_sample(owned), (), (), owned.pod, owned.member, None, snapshot.node.disks)
            for snapshot in self._recording.snapshots_of(
                self._since_s, self.until_s, named(namespace, pod_name)
            )
            for owned in owned_cgroups(snapshot)
            if owned.pod and owned.member and owned.member.name == name
            if uid in (None, owned.pod.uid, owned.pod.api and owned.pod.api.uid)
        )
        return next(iter(deque(found, maxlen=1)), None)

    def _samples(self, info: ContainerInfo, until_s: float) -> Iterator[Sample]:
        cgroup = info.latest.cgroup
        key = info.pod.uid if info.pod else cgroup.path
        if info.pod and info.member and not info.member.name:
            return  # sandboxes aren't recorded
        for snapshot in self._recording.snapshots_of(
            self._since_s, until_s, lambda subject: subject.key == key
        ):
            for owned in owned_cgroups(snapshot):
                if (owned.cgroup.path, owned.cgroup.inode) == (cgroup.path, cgroup.inode):
                    yield _sample(owned)


def _sample(owned: OwnedCgroup) -> Sample:
    return Sample(owned.cgroup, owned.network, owned.filesystems)
