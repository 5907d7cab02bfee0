"""Watches a pod's tasks for a moment, for what no Snapshot holds."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from statistics import mode
from typing import NamedTuple, TypeVar

from nodeagent.clock import Clock
from nodeagent.features.why.model import Process
from nodeagent.model.snapshot import Pod
from nodeagent.sources.cgroup.hierarchy import Hierarchy
from nodeagent.sources.cgroup.processes import own_pids
from nodeagent.sources.host import HostRoot
from nodeagent.sources.socket_counters import SocketCounters, read_socket_counters
from nodeagent.sources.tasks import ProcessCounters, SchedulerTimes, Task, TaskSource

K = TypeVar("K")

LOOK_S = 0.5
MOST_PROCESSES = 500
MOST_THREADS = 2000
_MOST_CGROUPS = 64  # of one container, which may make its own
_MOST_ROUNDS = 25
_UNSEEN = "the agent found none; it needs hostPID, and can't see into gVisor or Kata"
# A task that waits for its child's exec, or that is frozen, has the state of one that waits for a disk.
_NOT_FOR_IO = ("kernel_clone", "_do_fork", "wait_for_vfork_done", "__refrigerator")


class CpuWait(NamedTuple):
    """The time that a container's threads ran and waited to run, for each second."""

    running_cores: float
    waiting_cores: float


class Waiter(NamedTuple):
    pid: int
    name: str  # of the thread that was blocked
    ratio: float  # of the rounds
    place: str | None  # a function of the kernel


class Look(NamedTuple):
    elapsed_s: float
    processes: Sequence[Process]  # busiest first
    anon_growth_bytes: Mapping[int, int]  # by pid
    cpu_waits: Mapping[str, CpuWait]  # by container; missing where the kernel doesn't count
    blocked_ratio: float | None  # of the rounds, those that found any thread blocked
    waiters: Sequence[Waiter]  # longest first
    sockets_before: SocketCounters | None
    sockets_after: SocketCounters | None
    omission: str | None  # why processes or threads are missing


class _Members(NamedTuple):
    containers: Mapping[int, str]  # by pid
    threads: Mapping[int, Sequence[Task]]  # by pid
    is_cut_short: bool


class _Reading(NamedTuple):
    monotonic_s: float
    members: _Members
    processes: Mapping[int, tuple[float, ProcessCounters]]  # by pid, each with the time of its read
    threads: Mapping[Task, SchedulerTimes | None]
    sockets: SocketCounters | None


class _Blocked(NamedTuple):
    pid: int
    name: str
    place: str | None


_Round = Sequence[_Blocked]  # one for each process that had a blocked thread


class Watcher:
    def __init__(
        self, host: HostRoot, hierarchy: Hierarchy, clock: Clock, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._host, self._hierarchy, self._clock, self._sleep = host, hierarchy, clock, sleep
        self._tasks = TaskSource(host)

    def look_at(self, pod: Pod) -> Look:
        """Takes about LOOK_S. It can hang with a task, and raises OSError in a shortage."""
        before = self._read(pod)
        rounds = self._watch_states(pod, before.members, before.monotonic_s + LOOK_S)
        after = self._read(pod)
        waits = _waiters(rounds, lambda each: each.pid)
        processes = [_process(pid, before, after, waits.get(pid)) for pid in after.processes]
        processes.sort(key=lambda each: (-(each.cpu_cores or 0), -each.memory_bytes, each.pid))
        growth_bytes = {
            pid: counters.anonymous_bytes - before.processes[pid][1].anonymous_bytes
            for pid, (_, counters) in after.processes.items()
            if pid in before.processes
        }
        omission = None if processes else _UNSEEN
        if processes and after.members.is_cut_short:
            omission = f"only {MOST_PROCESSES} processes and {MOST_THREADS} threads of a pod are read"
        return Look(
            after.monotonic_s - before.monotonic_s,
            processes,
            growth_bytes,
            _cpu_waits(before, after) if after.monotonic_s > before.monotonic_s else {},
            sum(map(bool, rounds)) / len(rounds) if before.threads else None,
            # By name, because a script's commands come and go faster than the rounds.
            sorted(_waiters(rounds, lambda each: each.name).values(), key=lambda each: -each.ratio),
            before.sockets,
            after.sockets,
            omission,
        )

    def _read(self, pod: Pod) -> _Reading:
        began_s, members = self._clock.monotonic_s(), self._members(pod, {})
        times = {task: self._tasks.scheduler_times(task) for task in chain(*members.threads.values())}
        processes = {
            pid: (self._clock.monotonic_s(), counters)
            for pid in members.containers
            if (counters := self._tasks.counters(pid))
        }
        return _Reading(began_s, members, processes, times, self._sockets(pod, list(processes)))

    def _members(self, pod: Pod, known_threads: Mapping[int, Sequence[Task]]) -> _Members:
        """Lists the processes and threads. Containers share the limits, so that none can hide the others."""
        pids = {each.name: self._pids(each.cgroup.path) for each in pod.containers if each.cgroup}
        containers: dict[int, str] = {}
        threads: dict[int, Sequence[Task]] = {}
        threads_left, is_cut_short = MOST_THREADS, False
        for index, name in enumerate(sorted(pids, key=lambda name: len(pids[name]))):
            chosen = pids[name][: (MOST_PROCESSES - len(containers)) // (len(pids) - index)]
            reserved = threads_left - threads_left // (len(pids) - index)  # for the containers that follow
            for pid in chosen:
                room = threads_left - reserved
                containers[pid] = name
                threads[pid] = (known_threads.get(pid) or self._tasks.threads(pid, room))[:room]
                threads_left -= len(threads[pid])
            is_cut_short = is_cut_short or len(chosen) < len(pids[name]) or threads_left == reserved
        return _Members(containers, threads, is_cut_short)

    def _pids(self, path: str) -> list[int]:
        """Returns the processes of a container's cgroup and of those below it."""
        paths = [path]
        for current in paths:
            room = _MOST_CGROUPS - len(paths)
            paths += [child.path for child in self._hierarchy.readable_children(current)[:room]]
        pids = {pid for each in paths for pid in own_pids(self._hierarchy, each)}
        return sorted(pids - {0})  # one outside the agent's PID namespace is listed as 0

    def _sockets(self, pod: Pod, pids: Sequence[int]) -> SocketCounters | None:
        if pod.host_network:
            return None
        candidates = [*(pod.sandbox.pids[:1] if pod.sandbox else ()), *pids[:2]]
        return next(filter(None, (read_socket_counters(self._host, pid) for pid in candidates)), None)

    def _watch_states(self, pod: Pod, members: _Members, until_s: float) -> list[_Round]:
        rounds: list[_Round] = []
        while not rounds or (len(rounds) < _MOST_ROUNDS and self._clock.monotonic_s() < until_s):
            began_s, members = self._clock.monotonic_s(), self._members(pod, members.threads)
            newest_first = reversed(list(members.threads.values()))  # they are the likeliest to end at once
            rounds.append(list(filter(None, map(self._blocked, newest_first))))
            now_s = self._clock.monotonic_s()
            # With many threads it rests for as long as it worked, to leave the GIL to the scrapes.
            self._sleep(max(0, min(max(LOOK_S / _MOST_ROUNDS, now_s - began_s), until_s - now_s)))
        return rounds

    def _blocked(self, threads: Sequence[Task]) -> _Blocked | None:
        """Returns the first of a process's threads that is blocked."""
        for task in threads:
            state = self._tasks.state(task)
            if state and state.letter == "D" and (place := self._tasks.waits_in(task)) not in _NOT_FOR_IO:
                return _Blocked(task.pid, state.name, place)
        return None


def _waiters(rounds: Sequence[_Round], key: Callable[[_Blocked], K]) -> dict[K, Waiter]:
    """Adds up the rounds for each key, with the pid and the place that they found most often."""
    found: defaultdict[K, list[_Blocked]] = defaultdict(list)
    for blocked in rounds:
        for group, each in {key(each): each for each in blocked}.items():
            found[group].append(each)
    return {
        group: Waiter(
            mode(each.pid for each in seen),
            seen[0].name,
            round(len(seen) / len(rounds), 2),
            mode([each.place for each in seen if each.place] or [None]),
        )
        for group, seen in found.items()
    }


def _process(pid: int, before: _Reading, after: _Reading, waiter: Waiter | None) -> Process:
    now_s, now = after.processes[pid]
    # One that was not there before began during the look, unless a limit had left it out.
    born = None if before.members.is_cut_short else now._replace(cpu_s=0, read_bytes=0, written_bytes=0)
    then_s, then = before.processes.get(pid) or (before.monotonic_s, born)

    def per_s(name: str) -> float | None:
        old, new = getattr(then, name, None), getattr(now, name)
        is_known = old is not None and new is not None and new >= old and now_s > then_s
        return round((new - old) / (now_s - then_s), 3) if is_known else None

    return Process(
        pid,
        now.name,
        after.members.containers[pid],
        now.resident_bytes,
        per_s("cpu_s"),
        now.anonymous_bytes,
        now.state,
        now.threads,
        per_s("read_bytes"),
        per_s("written_bytes"),
        waiter.ratio if waiter else 0.0 if after.members.threads[pid] else None,
        waiter.place if waiter else None,
    )


def _cpu_waits(before: _Reading, after: _Reading) -> dict[str, CpuWait]:
    running_ns, waiting_ns = Counter[str](), Counter[str]()
    for task, now in after.threads.items():
        then = before.threads.get(task, None if before.members.is_cut_short else SchedulerTimes(0, 0))
        if now and then and now.running_ns:  # a kernel that doesn't count gives zeros
            running_ns[after.members.containers[task.pid]] += max(0, now.running_ns - then.running_ns)
            waiting_ns[after.members.containers[task.pid]] += max(0, now.waiting_ns - then.waiting_ns)
    elapsed_ns = (after.monotonic_s - before.monotonic_s) * 1e9
    return {
        name: CpuWait(running_ns[name] / elapsed_ns, waiting_ns[name] / elapsed_ns) for name in running_ns
    }
