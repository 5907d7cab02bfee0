"""Processes and their threads, read from /proc when somebody asks. Nothing here reads a command line."""

import os
import re
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, TypeVar

import psutil

from nodeagent.file_names import decode_name
from nodeagent.sources.host import HostRoot, read_bytes
from nodeagent.sources.read_errors import UnreadableFiles, shortage_remedy

T = TypeVar("T")

# A name may hold spaces, brackets and newlines, so it ends at the last bracket.
_STAT = re.compile(rb"\d+ \((.*)\) (\S) ", re.DOTALL)
_SCHEDSTAT = re.compile(rb"(\d{1,20}) (\d{1,20}) \d+\n")
_KERNEL_FUNCTION = re.compile(rb"[A-Za-z_]\w*")


class Task(NamedTuple):
    pid: int
    thread_id: int


class TaskState(NamedTuple):
    name: str
    letter: str  # R runs, S sleeps, D is blocked


class SchedulerTimes(NamedTuple):
    running_ns: int
    waiting_ns: int  # able to run, but not given a CPU


class ProcessCounters(NamedTuple):
    name: str
    state: str
    threads: int
    cpu_s: float
    resident_bytes: int
    anonymous_bytes: int
    read_bytes: int | None  # these two need SYS_PTRACE, and a kernel that counts each task's I/O
    written_bytes: int | None


class TaskSource:
    """Reads tasks. A figure is None if the task has gone, or if its file is garbled or unreadable.

    Every method raises OSError if the agent is out of descriptors or memory. A read can hang for as long as
    the task is stuck in an exec. psutil's root is the one that MachineSource has set.
    """

    def __init__(self, host: HostRoot) -> None:
        self._proc = host.path("/proc")
        self._unreadable = UnreadableFiles()

    def counters(self, pid: int) -> ProcessCounters | None:
        # psutil's name() completes a long name from the command line, where a program may have put a secret.
        state = self.state(Task(pid, pid))
        return _or_none(lambda: _counters(pid, state.name)) if state else None

    def threads(self, pid: int, most: int) -> list[Task]:
        def list_them(path: str) -> list[Task]:
            with os.scandir(path) as entries:
                return [Task(pid, int(entry.name)) for entry in islice(entries, most)]

        return self._unreadable.read(list_them, f"{self._proc}/{pid}/task") or []

    def state(self, task: Task) -> TaskState | None:
        match = _STAT.match(self._read(task, "stat"))
        return TaskState(decode_name(match[1]), match[2].decode("latin-1")) if match else None

    def scheduler_times(self, task: Task) -> SchedulerTimes | None:
        match = _SCHEDSTAT.fullmatch(self._read(task, "schedstat"))
        return SchedulerTimes(int(match[1]), int(match[2])) if match else None

    def waits_in(self, task: Task) -> str | None:
        """Returns the kernel's function in which the task sleeps. It needs SYS_PTRACE."""
        match = _KERNEL_FUNCTION.match(self._read(task, "wchan"))
        return match[0].decode() if match else None

    def _read(self, task: Task, name: str) -> bytes:
        path = f"{self._proc}/{task.pid}/task/{task.thread_id}/{name}"
        return self._unreadable.read(read_bytes, path) or b""


def _counters(pid: int, name: str) -> ProcessCounters:
    process = psutil.Process(pid)
    with process.oneshot():
        cpu, memory, io = process.cpu_times(), process.memory_info(), _or_none(lambda: process.io_counters())
        return ProcessCounters(
            name,
            process.status(),
            process.num_threads(),
            cpu.user + cpu.system,
            memory.rss,
            max(0, memory.rss - memory.shared),
            io.read_bytes if io else None,
            io.write_bytes if io else None,
        )


def _or_none(ask_psutil: Callable[[], T]) -> T | None:
    try:
        return ask_psutil()
    # psutil meets a garbled file with whatever its parsing happens to raise, and a missing feature likewise.
    except (OSError, ValueError, LookupError, RuntimeError, AttributeError, psutil.Error) as error:
        if shortage_remedy(error):
            raise
        return None
