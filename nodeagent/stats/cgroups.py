"""Samples the cgroups of each pass, and forgets those that a pass leaves out."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import NamedTuple, TypeVar

from nodeagent.clock import Clock
from nodeagent.model.cgroup import CgroupSample
from nodeagent.sources.cgroup.counters import EVERY_KIND, IO, LIMITS, MEMORY_STALLS, OOMS, SWAP
from nodeagent.sources.cgroup.hierarchy import CgroupDir, Hierarchy
from nodeagent.sources.cgroup.kept import KeptFile, KeptFiles, descriptor_budget
from nodeagent.sources.cgroup.layout import container_dirs
from nodeagent.stats.followed import FollowedCgroup
from nodeagent.stats.followed_pod import FollowedPod, PodSamples
from nodeagent.stats.turns import FULL_READ_EVERY_S, Turns

__all__ = ["FULL_READ_EVERY_S", "CgroupSampler", "PodSamples"]

ListMembers = Callable[[CgroupDir], Mapping[str, CgroupDir]]
_SHOWN_BY_KUBEPODS = MEMORY_STALLS | OOMS | SWAP


class _Alone(NamedTuple):
    """A cgroup that no pod speaks for."""

    cgroup: CgroupDir
    followed: FollowedCgroup
    turns: Turns

    def close(self) -> None:
        self.followed.close()


_Followed = TypeVar("_Followed", FollowedPod, _Alone)


class CgroupSampler:
    """Keeps each cgroup's previous sample and open files. One that is not read during a pass is forgotten."""

    def __init__(self, hierarchy: Hierarchy, clock: Clock, list_members: ListMembers | None = None) -> None:
        """Without `list_members`, each pod's directory is listed in every pass."""
        self.hierarchy = hierarchy
        self.clock = clock
        self._list_members = list_members or (lambda pod: container_dirs(hierarchy, pod.path))
        self._files = KeptFiles(hierarchy, descriptor_budget())
        self._pods: dict[str, FollowedPod] = {}  # these three are by path
        self._others: dict[str, _Alone] = {}
        self._samples: dict[str, CgroupSample] = {}
        self._kubepods: CgroupSample | None = None  # as of the last whole pass
        self._kubepods_path = ""
        self._suspected = _SHOWN_BY_KUBEPODS

    def __del__(self) -> None:
        self._samples = {}
        self.end_pass()

    def begin_pass(self, kubepods: CgroupDir | None = None) -> None:
        """Starts a pass, and learns from the parent of all pods which of their files to read."""
        self._samples = {}  # what a failed pass left behind would otherwise be served as fresh
        self._kubepods_path = kubepods.path if kubepods else ""
        old, new = self._kubepods, self.read(kubepods) if kubepods else None
        self._suspected = _moved_below(old, new) if old and new else _SHOWN_BY_KUBEPODS

    def read_ahead(self, cgroups: Iterable[CgroupDir]) -> None:
        """Reads these pods' usual files in one go, which is cheaper, for the `read_pod` of each."""
        pods = filter(None, [self._pods.get(cgroup.path) for cgroup in cgroups])
        KeptFile.read_ahead(chain.from_iterable([pod.files_of_next_pass for pod in pods]), self.clock)

    def end_pass(self) -> dict[str, CgroupSample]:
        """Returns what was read since the last call, by path."""
        samples, self._samples = self._samples, {}
        self._kubepods = samples.get(self._kubepods_path)
        for path in [path for path in self._pods if path not in samples]:
            self._pods.pop(path).close()
        for path in [path for path in self._others if path not in samples]:
            self._others.pop(path).close()
        return samples

    def read(self, cgroup: CgroupDir) -> CgroupSample | None:
        """Samples the cgroup, or returns None if it has gone. It is read only once in a pass."""
        return self._samples.get(cgroup.path) or self._read_alone(cgroup, 0, is_member=False)

    def read_member(self, cgroup: CgroupDir, *, maybe_resized: bool) -> CgroupSample | None:
        """Samples a container that its pod's cgroup doesn't hold, or returns None if it has gone."""
        return self._read_alone(cgroup, LIMITS * maybe_resized, is_member=True)

    def read_pod(self, cgroup: CgroupDir, *, maybe_resized: bool, sandbox_id: str = "") -> PodSamples | None:
        """Samples a pod and its members, or returns None if it has gone."""
        pod = _kept(self._pods, cgroup)
        if pod is None:
            pod = self._pods[cgroup.path] = FollowedPod(self._files, self.clock, cgroup)
        due = LIMITS * maybe_resized | IO * (not self.hierarchy.sums_up_io)
        found = pod.read(self._list_members(cgroup), due, self._suspected, sandbox_id)
        if found:
            self._samples[cgroup.path] = found.pod
            for sample in found.members.values():
                self._samples[sample.path] = sample
        return found

    def _read_alone(self, cgroup: CgroupDir, due: int, *, is_member: bool) -> CgroupSample | None:
        """Samples a cgroup that no pod speaks for, so any of its figures may have moved."""
        alone = _kept(self._others, cgroup)
        if alone is None:
            followed = FollowedCgroup(self._files, self.clock, cgroup, is_pod=False, is_member=is_member)
            alone = self._others[cgroup.path] = _Alone(cgroup, followed, Turns(cgroup.path))
        if sample := alone.followed.read(due | EVERY_KIND | alone.turns.take(self.clock.monotonic_s())):
            self._samples[sample.path] = sample
        return sample


def _kept(by_path: dict[str, _Followed], cgroup: CgroupDir) -> _Followed | None:
    """Returns what follows the cgroup. It closes and forgets what followed an earlier one of that path."""
    known = by_path.get(cgroup.path)
    if known is None or known.cgroup == cgroup:
        return known
    by_path.pop(cgroup.path).close()
    return None


def _moved_below(old: CgroupSample, new: CgroupSample) -> int:
    """Returns which of the kinds that seldom move have done so in any pod."""
    old_swap, new_swap = (sample.memory.swap_bytes if sample.memory else None for sample in (old, new))
    return (
        MEMORY_STALLS * (old.memory_psi != new.memory_psi)
        | OOMS * (old.activity.oom_kills != new.activity.oom_kills)
        | SWAP * (old_swap != new_swap)
    )
