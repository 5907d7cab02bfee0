"""Samples a pod's cgroup and its members. The pod's files include theirs, so they say what to read below."""

from collections.abc import Mapping

from nodeagent.clock import Clock
from nodeagent.model.cgroup import CgroupSample
from nodeagent.model.value import Value
from nodeagent.sources.cgroup.counters import EVERY_KIND, IO, IO_STALLS, LIMITS, MEMORY, PEAK, QUIET, TASKS
from nodeagent.sources.cgroup.hierarchy import CgroupDir
from nodeagent.sources.cgroup.kept import KeptFile, KeptFiles
from nodeagent.stats.followed import FollowedCgroup
from nodeagent.stats.turns import Turns

# Some pod of a node is always doing these, so the kubepods cgroup can't say when to look at them.
_ASKED_IN_TURN = IO | IO_STALLS | TASKS


class PodSamples(Value, frozen=True):
    pod: CgroupSample
    members: dict[str, CgroupSample]  # containers and sandboxes, by id
    is_routine: bool = False  # the same members run as in the previous pass, and none was read in full


class FollowedPod:
    """Keeps a pod's followed cgroups. Call `close`."""

    __slots__ = (
        "_children", "_clock", "_files", "_files_with_memory", "_members", "_moving", "_own", "_sandbox_id",
        "_turns", "_usual_files", "_witnessed", "cgroup", "files_of_next_pass",
    )  # fmt: skip

    def __init__(self, files: KeptFiles, clock: Clock, cgroup: CgroupDir) -> None:
        self.cgroup = cgroup
        self._files, self._clock = files, clock
        self._own = FollowedCgroup(files, clock, cgroup, is_pod=True, is_member=False)
        self._members: dict[str, FollowedCgroup] = {}  # by id
        self._children: Mapping[str, CgroupDir] | None = None  # as of the last read that didn't fail
        self.files_of_next_pass: tuple[KeptFile, ...] = ()  # those that `read` is sure to read
        self._turns = Turns(cgroup.path)
        self._witnessed = [0] * len(self._own.counters.witnesses)  # each text's hash
        self._usual_files: tuple[KeptFile, ...] = ()
        self._files_with_memory: tuple[KeptFile, ...] = ()
        self._sandbox_id = ""
        self._moving = 0  # the kinds whose witnesses had changed when they were last read

    def close(self) -> None:
        for followed in (self._own, *self._members.values()):
            followed.close()

    def read(
        self, children: Mapping[str, CgroupDir], due: int, suspected: int, sandbox_id: str
    ) -> PodSamples | None:
        """Returns new samples, or None if the pod has gone.

        `due` has the kinds to read in any case, and `suspected` those that have moved in some pod.
        """
        # It is put back at the end, so that after a failure the next pass trusts nothing that this one saw.
        known_children, self._children = self._children, None
        if has_changed := children is not known_children and children != known_children:
            self._follow(children)
            due |= EVERY_KIND
        if (now_s := self._clock.monotonic_s()) >= self._turns.next_s:
            due |= self._turns.take(now_s)
        asked = EVERY_KIND if due & (PEAK | LIMITS) else _ASKED_IN_TURN if due & QUIET else 0
        if asked := asked | suspected | self._moving:
            due |= self._ask_witnesses(asked, asked_again=_ASKED_IN_TURN | suspected)
        own = self._own
        had_memory_moved = own.has_memory_moved
        # The kernel ages an idle cgroup's pages too, which moves its working set. The pod's file shows that.
        pod = own.read(due | MEMORY)
        if pod is None:
            return None
        # Members are read a moment after the pod, and may show a state that the pod's files never do.
        if own.has_memory_moved or had_memory_moved:
            due |= MEMORY
        samples, is_routine = {}, own.is_routine and not has_changed
        for member_id, member in self._members.items():
            if sample := member.read_seldom(due, pod) if member_id == sandbox_id else member.read(due):
                samples[member_id] = sample
            is_routine = is_routine and member.is_routine and sample is not None
        self._children = children
        if has_changed or sandbox_id != self._sandbox_id:
            self._choose_files(sandbox_id)
        self.files_of_next_pass = self._files_with_memory if own.has_memory_moved else self._usual_files
        return PodSamples(pod, samples, is_routine)

    def _choose_files(self, sandbox_id: str) -> None:
        for file in self.files_of_next_pass:
            file.forget_ahead()  # a sandbox may have been left unread
        own = self._own.counters
        containers = [member.counters for key, member in self._members.items() if key != sandbox_id]
        self._usual_files = (own.cpu, own.memory_usage, own.memory_stat, *(each.cpu for each in containers))
        of_memory = (file for each in containers for file in (each.memory_usage, each.memory_stat))
        self._files_with_memory = (*self._usual_files, *of_memory)
        self._sandbox_id = sandbox_id

    def _follow(self, children: Mapping[str, CgroupDir]) -> None:
        for member_id, member in list(self._members.items()):
            if children.get(member_id) != member.cgroup:
                self._members.pop(member_id).close()
        for member_id, child in children.items():
            if member_id not in self._members:
                member = FollowedCgroup(self._files, self._clock, child, is_pod=False, is_member=True)
                self._members[member_id] = member

    def _ask_witnesses(self, asked: int, asked_again: int) -> int:
        """Returns which of the `asked` kinds have moved since they were last asked for.

        A file stays open if it has moved, or if its kind will soon be `asked_again`.
        """
        moving = 0
        for index, (kind, file) in enumerate(self._own.counters.witnesses):
            if not kind & asked:
                continue
            if (text_hash := hash(file.read())) != self._witnessed[index]:
                self._witnessed[index], moving = text_hash, moving | kind
            elif not kind & asked_again:
                file.close()
        self._moving = moving
        return moving
